"""Each run has a ring of cache keys, one for each second of the window, so that a write never has to read."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta

from django.core.cache import cache
from django.utils import timezone

from apps.runtimes.live import WINDOW_SECONDS, Sample

WINDOW = timedelta(seconds=WINDOW_SECONDS)
STALE_AFTER = timedelta(seconds=5)
_KEPT_SECONDS = 3600  # How long the panel says that it is stale, before it goes.


@dataclass(frozen=True)
class Recent:
    samples: tuple[Sample, ...] = ()  # Oldest first, over the window that ends with the newest.

    @property
    def age(self) -> timedelta | None:
        return timezone.now() - self.samples[-1].at if self.samples else None

    @property
    def is_stale(self) -> bool:
        return self.age is not None and self.age > STALE_AFTER


def put(samples: Iterable[Sample], *, clock_offset: timedelta = timedelta()) -> None:
    """`clock_offset` turns the sender's times into ours. Raises `RedisError`."""
    now, entries = timezone.now(), {}
    for sample in samples:
        if timedelta() <= now - sample.at - clock_offset < WINDOW:
            # By the sender's clock, on which samples are evenly spaced however long each request took.
            key = _key(sample.run_id, int(sample.at.timestamp()) % WINDOW_SECONDS)
            entries[key] = replace(sample, at=sample.at + clock_offset)
    if entries:
        cache.set_many(entries, _KEPT_SECONDS)


def recent(run_id: str) -> Recent:
    """Raises `RedisError`."""
    found = cache.get_many([_key(run_id, slot) for slot in range(WINDOW_SECONDS)])
    samples = sorted(found.values(), key=lambda sample: sample.at)
    return Recent(tuple(sample for sample in samples if samples[-1].at - sample.at < WINDOW))


def _key(run_id: str, slot: int) -> str:
    return f"live:{run_id}:{slot}"
