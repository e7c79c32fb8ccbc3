"""Use over stretches of time, which can be cut along other lines without inventing or losing any."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

Seconds = NDArray[np.int64]  # Whole ones since the epoch, so that neighbours never overlap by a rounding error.
Amounts = NDArray[np.float64]


class Measure(IntEnum):
    """A column of each table below. Stored histories rely on these numbers."""

    GPU_PERCENT = 0  # Of a whole card, and the mean of the run's cards.
    GPU_MEMORY_BYTES = 1
    CPU_CORES = 2
    MEMORY_BYTES = 3

    @property
    def key(self) -> str:
        """Its name in a reading, and in the API."""
        return self.name.lower()


@dataclass(frozen=True)
class Stretches:
    """A row for each stretch. Where `measured_seconds` is 0 nothing is known, which is not the same as no use."""

    starts: Seconds
    ends: Seconds
    measured_seconds: Amounts
    totals: Amounts  # Each reading times the seconds that it stands for.
    peaks: Amounts

    @classmethod
    def of_readings(cls, readings: Sequence[tuple[int, int, Sequence[float | None]]]) -> Self:
        """Each is a start, an end, and a value or None for each measure."""
        starts = np.array([start for start, _, _ in readings], np.int64)
        ends = np.array([end for _, end, _ in readings], np.int64)
        values = np.array([values for _, _, values in readings], np.float64).reshape(-1, len(Measure))
        seconds = np.isfinite(values) * (ends - starts)[:, None].astype(np.float64)
        values = np.where(seconds > 0, values, 0)
        return cls(starts, ends, seconds, values * seconds, values)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        listed = [cls.of_readings([]), *parts]
        return cls(
            np.concatenate([part.starts for part in listed]),
            np.concatenate([part.ends for part in listed]),
            np.concatenate([part.measured_seconds for part in listed]),
            np.concatenate([part.totals for part in listed]),
            np.concatenate([part.peaks for part in listed]),
        )

    def __len__(self) -> int:
        return len(self.starts)

    def cut_at(self, edges: Seconds) -> "Stretches":
        """One stretch between each two edges. An old one is shared among the new ones that it overlaps."""
        starts, ends = edges[:-1], edges[1:]
        overlaps = (np.minimum(ends[:, None], self.ends) - np.maximum(starts[:, None], self.starts)).clip(min=0)
        parts = overlaps / (self.ends - self.starts).clip(min=1)
        peaks = np.zeros((len(starts), len(Measure)))
        new, old = overlaps.nonzero()
        np.maximum.at(peaks, new, self.peaks[old])
        return Stretches(starts, ends, parts @ self.measured_seconds, parts @ self.totals, peaks)

    def means_of(self, measure: Measure) -> list[float | None]:
        columns = zip(self.totals[:, measure].tolist(), self.measured_seconds[:, measure].tolist(), strict=True)
        return [total / seconds if seconds else None for total, seconds in columns]

    def peaks_of(self, measure: Measure) -> list[float | None]:
        columns = zip(self.peaks[:, measure].tolist(), self.measured_seconds[:, measure].tolist(), strict=True)
        return [peak if seconds else None for peak, seconds in columns]


def even_edges(start: int, end: int, count: int) -> Seconds:
    return start + np.arange(count + 1, dtype=np.int64) * (end - start) // count
