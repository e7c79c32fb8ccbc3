"""Calendar months, which begin at different moments in different time zones."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import Self
from zoneinfo import available_timezones

from django.core.exceptions import ValidationError

_known_zones = cache(available_timezones)


@dataclass(frozen=True, order=True)
class Month:
    year: int
    number: int

    @classmethod
    def of(cls, moment: datetime, zone: tzinfo) -> Self:
        local = moment.astimezone(zone)
        month = cls(local.year, local.month)
        # Where clocks go back across midnight, the calendar shows the old month again after the new one began.
        return month + 1 if moment >= month.end(zone) else month

    def __add__(self, months: int) -> Self:
        year, index = divmod(self.year * 12 + self.number - 1 + months, 12)
        return type(self)(year, index + 1)

    def __str__(self) -> str:
        return f"{self.year:04}-{self.number:02}"

    def start(self, zone: tzinfo) -> datetime:
        """Of two midnights the first, and if clocks skip it, the moment that they do."""
        return datetime(self.year, self.number, 1, tzinfo=zone).astimezone(UTC)

    def end(self, zone: tzinfo) -> datetime:
        return (self + 1).start(zone)


def validate_time_zone(name: str) -> None:
    if name not in _known_zones():
        raise ValidationError("Give a time zone such as Europe/Berlin.")
