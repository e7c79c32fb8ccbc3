"""What a group paid for GPUs that did next to nothing. It rests on the runs' own histories, and needs no Prometheus."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from apps.accounts.models import Group
from apps.reports.models import UsageHistory, UsageReading, epoch_seconds
from apps.reports.usage.stretches import Measure
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.models import Run

_HOUR = timedelta(hours=1)


@dataclass(frozen=True)
class GpuTime:
    """GPU-hours, in which a quarter card counts a quarter, and the GPU's part of their price."""

    hours: float = 0
    micros: int = 0
    idle_hours: float = 0
    idle_micros: int = 0
    unmeasured_hours: float = 0
    unmeasured_micros: int = 0

    @property
    def is_measured(self) -> bool:
        return self.unmeasured_hours < self.hours


def total(times: Iterable[GpuTime]) -> GpuTime:
    return GpuTime(*map(sum, zip(*map(astuple, times), strict=True)))


def of_sessions(group: Group, *, since: datetime, idle_percent: float) -> dict[str, GpuTime]:
    """By session id, in three queries. Time is idle while the mean use is under `idle_percent` of the run's share."""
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
        if (time := _of_run(run, history, since, idle_percent)).hours:
            times[run.session_id].append(time)
    return {session_id: total(parts) for session_id, parts in times.items()}


def _of_run(run: Run, history: UsageHistory, since: datetime, idle_percent: float) -> GpuTime:
    start = epoch_seconds(max(since, run.ready_at or since))
    end = max(start, epoch_seconds(run.billable_until or since))
    points = history.stretches
    measured, used = points.measured_seconds[:, Measure.GPU_PERCENT], points.totals[:, Measure.GPU_PERCENT]
    billed_seconds = (np.minimum(points.ends, end) - np.maximum(points.starts, start)).clip(min=0)
    counted = measured * billed_seconds / (points.ends - points.starts).clip(min=1)
    share = (run.gpu_cores_milli or run.gpu_memory_milli) / WHOLE_CARD
    is_idle = used < idle_percent * share * measured

    def hours_and_micros(seconds: float) -> tuple[float, int]:
        duration = timedelta(seconds=round(seconds))
        micros = replace(run.price, preset_rate_micros=0).cost_of(duration)
        if run.written_off_micros:  # Nobody paid for that part.
            micros = micros * run.cost_micros // (run.cost_micros + run.written_off_micros)
        return run.gpu_milli / WHOLE_CARD * (duration / _HOUR), micros

    return GpuTime(
        *hours_and_micros(end - start),
        *hours_and_micros(counted[is_idle].sum()),
        *hours_and_micros(max(end - start - counted.sum(), 0)),
    )
