"""A chart's horizontal axis, with a column for each month."""

import calendar
import math
from collections.abc import Sequence
from dataclasses import dataclass

from apps.core.charts.time_axis import Tick
from apps.core.months import Month

_MOST_TICKS = 4


@dataclass(frozen=True)
class MonthAxis:
    columns: Sequence[Month]

    @property
    def titles(self) -> list[str]:
        return [f"{calendar.month_abbr[month.number]} {month.year}" for month in self.columns]

    @property
    def ticks(self) -> list[Tick]:
        count = len(self.columns)
        step = math.ceil(count / _MOST_TICKS)
        return [
            Tick(round(100 * (index + 0.5) / count, 2), self.titles[index]) for index in range(step // 2, count, step)
        ]
