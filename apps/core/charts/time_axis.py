"""A chart's horizontal axis: columns of equal width, each a stretch of time, part of a pause, or a month."""

import calendar
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from django.utils import timezone

from apps.core.months import Month

_DAY = timedelta(days=1)
_TICK_STEPS = [
    *(timedelta(minutes=minutes) for minutes in (1, 2, 5, 10, 15, 30)),
    *(timedelta(hours=hours) for hours in (1, 2, 3, 6, 12)),
    *(days * _DAY for days in (1, 2, 7, 14, 28, 91, 364)),
]
# In percent of the width. Labels this far apart do not touch on a phone.
_LEAST_TICK_DISTANCE = 20
_LEAST_TICK_MARGIN = 4

_MOST_MONTH_TICKS = 4


class Column(NamedTuple):
    start: datetime
    end: datetime
    is_pause: bool = False


class Tick(NamedTuple):
    percent: float
    label: str


class Band(NamedTuple):
    percent: float
    width: float


@dataclass(frozen=True)
class TimeAxis:
    columns: Sequence[Column]

    @cached_property
    def titles(self) -> list[str]:
        return [
            f"Paused from {_moment(column.start)} to {_moment(column.end)}" if column.is_pause else _period(column)
            for column in self.columns
        ]

    @cached_property
    def pauses(self) -> list[Band]:
        bands, index = [], 0
        for is_pause, columns in groupby(self.columns, key=lambda column: column.is_pause):
            count = len(list(columns))
            if is_pause:
                bands.append(Band(self._percent(index), self._percent(count)))
            index += count
        return bands

    @cached_property
    def ticks(self) -> list[Tick]:
        """At round times. The first of each day names it, since a pause may have skipped any number."""
        ticks: list[Tick] = []
        day = None
        for percent, moment in self._round_times():
            is_clear = not ticks or percent - ticks[-1].percent >= _LEAST_TICK_DISTANCE - 1
            if is_clear and _LEAST_TICK_MARGIN <= percent <= 100 - _LEAST_TICK_MARGIN:
                ticks.append(Tick(percent, _tick_label(moment, is_new_day=day not in (None, moment.date()))))
                day = moment.date()
        return ticks

    def _round_times(self) -> Iterator[tuple[float, datetime]]:
        shown = [(index, column) for index, column in enumerate(self.columns) if not column.is_pause]
        whole = sum((column.end - column.start for _, column in shown), timedelta()) * len(self.columns) / len(shown)
        step = next((step for step in _TICK_STEPS if step >= whole * _LEAST_TICK_DISTANCE / 100), _TICK_STEPS[-1])
        for index, column in shown:
            start = timezone.localtime(column.start)
            until_round = (datetime.min - start.replace(tzinfo=None)) % step  # noqa: DTZ901  # A Monday's midnight.
            if until_round < column.end - column.start:
                yield self._percent(index + until_round / (column.end - column.start)), start + until_round

    def _percent(self, columns: float) -> float:
        return round(100 * columns / len(self.columns), 2)


def _tick_label(moment: datetime, *, is_new_day: bool) -> str:
    if (moment.hour, moment.minute) == (0, 0):
        return f"{moment.day} {moment:%b}"
    return f"{moment:%a %H:%M}" if is_new_day else f"{moment:%H:%M}"


def _moment(moment: datetime) -> str:
    local = timezone.localtime(moment)
    return f"{local.day} {local:%b, %H:%M}"


def _period(column: Column) -> str:
    end = timezone.localtime(column.end)
    if column.end - column.start <= timedelta(minutes=1):
        return f"{_moment(end)}:{end:%S %Z}"
    is_one_day = timezone.localdate(column.start) == end.date()
    return f"{_moment(column.start)} to {f'{end:%H:%M}' if is_one_day else _moment(end)} {end:%Z}"


@dataclass(frozen=True)
class MonthAxis:
    columns: Sequence[Month]

    @property
    def titles(self) -> list[str]:
        return [f"{calendar.month_abbr[month.number]} {month.year}" for month in self.columns]

    @property
    def ticks(self) -> list[Tick]:
        count = len(self.columns)
        step = math.ceil(count / _MOST_MONTH_TICKS)
        return [
            Tick(round(100 * (index + 0.5) / count, 2), self.titles[index]) for index in range(step // 2, count, step)
        ]
