"""Stretches of time on a grid that all replicas share, so that they end up alike however they were batched."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Self

LONGEST_STEP = timedelta(seconds=30)
STEPS_PER_BATCH = 10

_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Window:
    """From just after `start` up to and including `end`, which is on the grid."""

    start: datetime
    end: datetime
    step: timedelta

    @classmethod
    def after(cls, start: datetime, *, limit: datetime, step: timedelta, steps: int = STEPS_PER_BATCH) -> Self:
        return cls(start, min(floor(start, step) + steps * step, limit), step)

    @classmethod
    def ending(cls, end: datetime, step: timedelta) -> Self:
        return cls(end - step, end, step)

    def steps(self) -> Iterator[Self]:
        start = self.start
        while start < self.end:
            end = floor(start, self.step) + self.step
            yield replace(self, start=start, end=end)
            start = end


def floor(moment: datetime, step: timedelta) -> datetime:
    return moment - (moment - _EPOCH) % step


def milliseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(milliseconds=1)
