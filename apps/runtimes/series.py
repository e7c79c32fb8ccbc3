"""Time series, and which of their samples speak for a stretch of time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

# A sample vouches for this long, which allows a scrape every minute. Prometheus's own lookback is five.
MAX_SAMPLE_AGE = timedelta(seconds=90)
# A sample is stored a little after the time that it bears, so the previous reader may just have missed it.
_STORAGE_LAG = timedelta(seconds=10)


class Sample(NamedTuple):
    at: datetime
    value: float


@dataclass(frozen=True)
class Series:
    labels: Mapping[str, str]
    samples: Sequence[Sample]  # Oldest first.

    @property
    def name(self) -> str:
        return self.labels.get("__name__", "")

    def values_at(self, times: Sequence[datetime]) -> list[float | None]:
        by_time = dict(self.samples)
        return [by_time.get(time) for time in times]


@dataclass(frozen=True)
class Window:
    since: datetime
    until: datetime

    def current(self, samples: Sequence[Sample]) -> Sequence[Sample]:
        """Those within the window or, if it fell between two scrapes, the one before it."""
        within = [sample for sample in samples if sample.at > self.since - _STORAGE_LAG]
        return within or [sample for sample in samples[-1:] if self.until - sample.at <= MAX_SAMPLE_AGE]

    def peak(self, series: Iterable[Sequence[Sample]]) -> float | None:
        return max((sample.value for samples in series for sample in self.current(samples)), default=None)

    def is_covered_by(self, series: Iterable[Sequence[Sample]]) -> bool:
        """Whether these series, between them, leave no gap in the window."""
        earliest = self.since - MAX_SAMPLE_AGE
        times = sorted(sample.at for samples in series for sample in samples if sample.at >= earliest)
        moments = [min([self.since, *times]), *times, self.until]
        return bool(times) and all(later - earlier <= MAX_SAMPLE_AGE for earlier, later in pairwise(moments))
