"""What a group paid for GPUs that did next to nothing. It rests on the runs' own histories, and needs no Prometheus."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from operator import add
from typing import Self

import numpy as np

from apps.accounts.models import Group
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.idle.verdicts import IDLE_PERCENT
from apps.sessions.models import Run
from apps.sessions.usage.models import UsageHistory, UsageReading, epoch_seconds
from apps.sessions.usage.stretches import Measure

_HOUR = timedelta(hours=1)
_NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class GpuTime:
    """GPU-hours, in which a quarter card counts a quarter, and the GPU's part of their price."""

    hours: float = 0
    micros: int = 0
    idle_hours: float = 0
    idle_micros: int = 0
    unmeasured_hours: float = 0
    unmeasured_micros: int = 0
    used_hours: float = 0  # Each measured hour, times how much of its share it used.

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(add, vars(self).values(), vars(other).values()))

    @property
    def is_measured(self) -> bool:
        return self.unmeasured_hours < self.hours

    @property
    def measured_hours(self) -> float:
        return self.hours - self.unmeasured_hours

    @property
    def utilization_percent(self) -> float | None:
        """Of what was reserved, while it was measured."""
        return 100 * self.used_hours / self.measured_hours if self.is_measured else None


def total(times: Iterable[GpuTime]) -> GpuTime:
    return sum(times, GpuTime())


def of_sessions(group: Group, *, since: datetime) -> dict[str, GpuTime]:
    """By session id, in three queries. Time is idle while the mean use is under `IDLE_PERCENT` of the run's share."""
    runs = Run.objects.filter(session__group=group, gpu_count__gt=0, ready_at__isnull=False).order_by()
    runs = runs.exclude(stopped_at__lt=since)
    # Readings first: one that is folded in between is then found twice, and counts once, rather than not at all.
    readings = defaultdict(list)
    for reading in UsageReading.objects.filter(run__in=runs):
        readings[reading.run_id].append(reading)
    histories = UsageHistory.objects.filter(run__in=runs).in_bulk()
    times = defaultdict(list)
    for run in runs.defer("log_tail"):
        history = histories.get(run.pk, UsageHistory())
        history.add(readings[run.pk])
        if (time := of_run(run, history, since, _NEVER)).hours:
            times[run.session_id].append(time)
    return {session_id: total(parts) for session_id, parts in times.items()}


def of_run(run: Run, history: UsageHistory, since: datetime, until: datetime) -> GpuTime:
    """The part of its billable time that lies between the two, and in which it was not parked."""
    since, until = max(since, run.ready_at or since), min(until, run.billable_until or since)
    start, end = epoch_seconds(since), epoch_seconds(until)
    on_cards = end - start - round(run.parked_between(since, until).total_seconds())
    if on_cards <= 0 or not run.gpu_count:
        return GpuTime()
    points = history.stretches
    measured, used = points.measured_seconds[:, Measure.GPU_PERCENT], points.totals[:, Measure.GPU_PERCENT]
    billed_seconds = (np.minimum(points.ends, end) - np.maximum(points.starts, start)).clip(min=0)
    billed_part = billed_seconds / (points.ends - points.starts).clip(min=1)
    # A wide point's measured time is not spread evenly, if the run was parked for a part of it.
    billed_part = billed_part * min(1, on_cards / max(float(measured @ billed_part), 1))
    counted = measured * billed_part
    share = (run.gpu_cores_milli or run.gpu_memory_milli) / WHOLE_CARD
    is_idle = used < IDLE_PERCENT * share * measured
    gpu_price = replace(run.price, preset_rate_micros=0)
    # Nobody paid for what was written off, or refunded for a fault.
    paid, full = run.cost_micros, run.cost_by(run.billable_until)

    def hours(seconds: float) -> float:
        return run.gpu_milli / WHOLE_CARD * (timedelta(seconds=seconds) / _HOUR)

    def hours_and_micros(seconds: float) -> tuple[float, int]:
        return hours(round(seconds)), gpu_price.cost_of(timedelta(seconds=round(seconds))) * paid // max(full, 1)

    return GpuTime(
        *hours_and_micros(on_cards),
        *hours_and_micros(counted[is_idle].sum()),
        *hours_and_micros(max(on_cards - counted.sum(), 0)),
        hours(float(used @ billed_part) / (100 * share)),
    )
