"""A run's use, second by second, as a node's agent and the local runtime both give it. None is no data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

WINDOW_SECONDS = 60  # How far back the live panel looks.
MAX_SAMPLES_PER_POST = 1000


@dataclass(frozen=True)
class CardSample:
    """A run's own part of one card, and the card's temperature."""

    uuid: str
    percent: float | None = None  # Of the whole card.
    memory_bytes: int | None = None
    temperature_celsius: int | None = None


@dataclass(frozen=True)
class Sample:
    run_id: str
    at: datetime
    cpu_cores: float | None = None
    cpu_limit_cores: float | None = None
    throttled_percent: float | None = None  # Of the scheduler's periods in which it wanted to run.
    memory_bytes: int | None = None
    memory_limit_bytes: int | None = None
    read_bytes_per_second: int | None = None
    written_bytes_per_second: int | None = None
    cards: tuple[CardSample, ...] = ()


class Periods(NamedTuple):
    elapsed: int
    throttled: int


@dataclass(frozen=True)
class Counters:
    """Totals since a run began, and its levels now. Two of these make a `Sample`."""

    clock_seconds: float  # When they were read. Only the difference between two means anything.
    cpu_seconds: float | None = None
    cpu_limit_cores: float | None = None
    periods: Mapping[str, Periods] = field(default_factory=dict)  # Of each cgroup that a CPU limit can throttle.
    memory_bytes: int | None = None
    memory_limit_bytes: int | None = None
    read_bytes: int | None = None
    written_bytes: int | None = None


def sample_between(
    before: Counters, after: Counters, *, run_id: str, at: datetime, cards: tuple[CardSample, ...]
) -> Sample:
    seconds = after.clock_seconds - before.clock_seconds
    cores = _rate(before.cpu_seconds, after.cpu_seconds, seconds)
    read = _rate(before.read_bytes, after.read_bytes, seconds)
    written = _rate(before.written_bytes, after.written_bytes, seconds)
    return Sample(
        run_id,
        at,
        cpu_cores=None if cores is None else round(cores, 3),
        cpu_limit_cores=after.cpu_limit_cores,
        throttled_percent=_throttled_percent(before.periods, after.periods),
        memory_bytes=after.memory_bytes,
        memory_limit_bytes=after.memory_limit_bytes,
        read_bytes_per_second=None if read is None else round(read),
        written_bytes_per_second=None if written is None else round(written),
        cards=cards,
    )


def _rate(before: float | None, after: float | None, seconds: float) -> float | None:
    """A total that has fallen has started again, and says nothing of the time in between."""
    if before is None or after is None or after < before or seconds <= 0:
        return None
    return (after - before) / seconds


def _throttled_percent(before: Mapping[str, Periods], after: Mapping[str, Periods]) -> float | None:
    """The worst of them: the kernel counts a throttling only in the cgroup whose own quota ran out."""
    parts = [
        (now.throttled - then.throttled) / max(now.elapsed - then.elapsed, 1)
        for name, now in after.items()
        if (then := before.get(name)) and now.throttled >= then.throttled
    ]
    return round(100 * min(max(parts), 1), 1) if parts else None
