"""How fast runs use credit, and how much they have used that the ledger does not show yet."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from django.utils import timezone

from apps.sessions.models import Run
from apps.sessions.pricing import HOUR
from apps.sessions.states import RunPhase

_LONGEST_FORECAST_HOURS = 366 * 24


@dataclass(frozen=True)
class Burn:
    unposted_micros: int
    hourly_micros: int

    @classmethod
    def of(cls, unsettled: Iterable[Run], *, since: datetime | None = None) -> Self:
        """Counts what runs up to now, not to its last sign of life, so that a forecast stays put between reports."""
        now, unposted, hourly = timezone.now(), 0, 0
        for run in unsettled:
            until = now if run.phase == RunPhase.RUNNING else run.billable_until
            if run.ready_at and until:
                start = max(filter(None, [run.ready_at, run.posted_until, since]))
                unposted += max(0, run.price.cost_of(until - start))
            if run.phase == RunPhase.RUNNING:
                hourly += run.price.hourly_micros
        return cls(unposted, hourly)

    def time_left(self, balance_micros: int) -> timedelta | None:
        """None if nothing is being spent, or if it lasts over a year."""
        left = max(0, balance_micros - self.unposted_micros)
        return HOUR * (left / self.hourly_micros) if left < self.hourly_micros * _LONGEST_FORECAST_HOURS else None
