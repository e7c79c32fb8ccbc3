"""What placement has learned from past requests: how often each shape is asked for."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from apps.scheduling.snapshot import Request

FORMAT_VERSION = 1
MAX_SHAPES = 384
MAX_BATCH = 512
HALF_LIFE_REQUESTS = 8192
SHARE_STEP_MILLI = 10
SIGNIFICANT_BITS = 6
REQUEST_WEIGHT = 4096  # Weights are whole numbers, which every platform stores and sums alike.


class Shape(NamedTuple):
    """A GPU request, rounded so that near misses count as one."""

    gpu_milli: int
    cpu_millis: int
    memory_mib: int
    models: tuple[str, ...]


Profile = tuple[tuple[Shape, int], ...]


class Demand:
    """Requests gather in a batch, which is then folded into the profile that placement reads.

    A new profile makes placement score the whole fleet again, so batches grow as one request comes to matter less.
    """

    def __init__(self) -> None:
        self.profile: Profile = ()
        self._batch: Counter[Shape] = Counter()
        self._learned = 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Demand) and self.to_json() == other.to_json()

    def learn(self, request: Request) -> None:
        """Count a request once, when it arrives, whether or not it is placed."""
        if (gpu := request.gpu) is None:
            return
        share_milli = -(-gpu.share_milli // SHARE_STEP_MILLI) * SHARE_STEP_MILLI
        cpu_millis, memory_mib = _rounded_down(request.cpu_millis), _rounded_down(request.memory_mib)
        self._batch[Shape(max(1, gpu.count * share_milli), cpu_millis, memory_mib, tuple(sorted(gpu.models)))] += 1
        self._learned += 1
        if self._batch.total() >= min(MAX_BATCH, self._learned // 3):
            self._fold_batch()

    def to_json(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "learned": self._learned,
            "profile": _to_rows(self.profile),
            "batch": _to_rows(sorted(self._batch.items())),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Any other format, `{}` included, starts afresh: relearning is cheap, and placement must go on."""
        demand = cls()
        if data.get("version") == FORMAT_VERSION:
            demand._learned = data["learned"]
            demand.profile = _from_rows(data["profile"])
            demand._batch = Counter(dict(_from_rows(data["batch"])))
        return demand

    def _fold_batch(self) -> None:
        kept = 0.5 ** (self._batch.total() / HALF_LIFE_REQUESTS)
        weights = Counter({shape: int(weight * kept) for shape, weight in self.profile})
        weights.update({shape: count * REQUEST_WEIGHT for shape, count in self._batch.items()})
        # Among equals a checksum chooses, since dropping by size would skew what is left.
        ranked = sorted((+weights).items(), key=lambda entry: (-entry[1], zlib.crc32(repr(entry[0]).encode()), entry))
        self.profile = tuple(sorted(ranked[:MAX_SHAPES]))
        self._batch.clear()


def _rounded_down(amount: int) -> int:
    """Down, so that a shape still fits every machine that the request fits."""
    dropped_bits = max(0, amount.bit_length() - SIGNIFICANT_BITS)
    return amount >> dropped_bits << dropped_bits


def _to_rows(entries: Iterable[tuple[Shape, int]]) -> list[list[Any]]:
    return [[gpu, cpu, memory, list(models), weight] for (gpu, cpu, memory, models), weight in entries]


def _from_rows(rows: Iterable[list[Any]]) -> Profile:
    return tuple((Shape(gpu, cpu, memory, tuple(models)), weight) for gpu, cpu, memory, models, weight in rows)
