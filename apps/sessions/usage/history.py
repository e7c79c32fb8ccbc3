"""Reading a session's use, in two queries however long it has lived."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.models import Run, Session
from apps.sessions.usage.models import UsageHistory, UsageReading, epoch_seconds
from apps.sessions.usage.stretches import Measure, Stretches, even_edges

MIB = 2**20
LEAST_COVERAGE = 0.8


def reserved_by(run: Run, measure: Measure) -> float:
    card_bytes = run.offering.memory_mib * MIB if run.offering else 0
    return {
        Measure.GPU_PERCENT: 100 * run.gpu_cores_milli / WHOLE_CARD,
        Measure.GPU_MEMORY_BYTES: run.gpu_count * card_bytes * run.gpu_memory_milli / WHOLE_CARD,
        Measure.CPU_CORES: run.cpu_millis / 1000,
        Measure.MEMORY_BYTES: run.memory_mib * MIB,
    }[measure]


@dataclass(frozen=True)
class RunUsage:
    run: Run
    stretches: Stretches
    start: int
    end: int

    @property
    def seconds(self) -> int:
        return self.end - self.start

    @property
    def seconds_on_cards(self) -> int:
        """It is not measured while it is parked."""
        return self.seconds - round(self.run.parked_time.total_seconds())

    def cut_into(self, count: int) -> Stretches:
        return self.stretches.cut_at(even_edges(self.start, self.end, count))

    def reserved(self, measure: Measure) -> float:
        return reserved_by(self.run, measure)


@dataclass(frozen=True)
class Summary:
    """One measure, over the time in which it was measured."""

    mean: float
    peak: float
    reserved: float  # The mean, if runs differed.
    was_resized: bool
    measured_time: timedelta
    reserved_time: timedelta

    @property
    def used_fraction(self) -> float:
        return self.mean / self.reserved

    @property
    def coverage(self) -> float:
        return self.measured_time / self.reserved_time

    @property
    def is_patchy(self) -> bool:
        """What is missing may be the busy part: on a shared card, dcgm-exporter can attribute only idle time."""
        return self.coverage < LEAST_COVERAGE


def usage_of(session: Session) -> list[RunUsage]:
    """Each run that became ready, oldest first. The session is to come from `with_runs`."""
    # Readings first: one that is folded in between is then found twice, and counts once, rather than not at all.
    readings = defaultdict(list)
    for reading in UsageReading.objects.filter(run__session=session):
        readings[reading.run_id].append(reading)
    histories = UsageHistory.objects.filter(run__session=session).in_bulk()
    found = []
    for run in session.runs.all():
        if run.ready_at:
            history = histories.get(run.pk, UsageHistory())
            history.add(readings[run.pk])
            end = max(run.ready_at + run.billable_time, history.until or run.ready_at)
            found.append(RunUsage(run, history.stretches, epoch_seconds(run.ready_at), epoch_seconds(end)))
    return sorted((usage for usage in found if usage.seconds), key=lambda usage: usage.start)


def summarize(runs: Sequence[RunUsage], measure: Measure) -> Summary | None:
    """None if it was never measured."""
    runs = [usage for usage in runs if usage.reserved(measure)]
    seconds = [float(usage.stretches.measured_seconds[:, measure].sum()) for usage in runs]
    if not (measured := sum(seconds)):
        return None
    whole = Stretches.joined(usage.stretches for usage in runs)
    return Summary(
        mean=float(whole.totals[:, measure].sum()) / measured,
        peak=float(whole.peaks[:, measure].max()),
        reserved=sum(usage.reserved(measure) * part for usage, part in zip(runs, seconds, strict=True)) / measured,
        was_resized=len({usage.reserved(measure) for usage in runs}) > 1,
        measured_time=timedelta(seconds=round(measured)),
        reserved_time=timedelta(seconds=max(sum(usage.seconds_on_cards for usage in runs), 1)),
    )
