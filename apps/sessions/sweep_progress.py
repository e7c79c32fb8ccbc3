"""How far sweeps have come and what they have cost, in three queries for any number of them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from django.db.models import Count, F, Sum

from apps.sessions.models import Job, Run
from apps.sessions.states import UNFINISHED_JOB_STATES, JobState, RunPhase

_SETTLED = [RunPhase.LOST, RunPhase.ENDED]
_ORDER = [
    *(JobState.SUCCEEDED, JobState.FAILED, JobState.INTERRUPTED),
    *(JobState.CANCELLED, JobState.RUNNING, JobState.QUEUED),
]


@dataclass
class Progress:
    counts: Counter[str] = field(default_factory=Counter)  # Of its jobs, by state.
    cost_micros: int = 0

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def unfinished(self) -> int:
        return sum(self.counts[state] for state in UNFINISHED_JOB_STATES)

    @property
    def finished(self) -> int:
        return self.total - self.unfinished

    @property
    def failures(self) -> int:
        return self.counts[JobState.FAILED] + self.counts[JobState.INTERRUPTED]

    @property
    def has_begun(self) -> bool:
        return bool(self.counts[JobState.RUNNING] or self.counts[JobState.SUCCEEDED] or self.failures)

    @property
    def by_state(self) -> dict[str, int]:
        return {state.value: self.counts[state] for state in _ORDER}

    @property
    def summary(self) -> str:
        return ", ".join(f"{count:,} {state}" for state, count in self.by_state.items() if count)


def counts_of(sweep_ids: Collection[str]) -> dict[str, Progress]:
    """Without the cost, in one query."""
    found = {sweep_id: Progress() for sweep_id in sweep_ids}
    jobs = Job.objects.filter(sweep__in=sweep_ids).order_by().values_list("sweep", "state")
    for sweep_id, state, count in jobs.annotate(Count("pk")):
        found[sweep_id].counts[state] = count
    return found


def progress_of(sweep_ids: Collection[str]) -> dict[str, Progress]:
    found, runs = counts_of(sweep_ids), Run.objects.filter(job__sweep__in=sweep_ids).order_by()
    open_bills = runs.exclude(phase__in=_SETTLED).annotate(of_sweep=F("job__sweep")).defer("log_tail")
    for run in open_bills:
        found[run.of_sweep].cost_micros += run.cost_micros  # type: ignore[attr-defined]  # Annotated above.
    # By id and not by phase, so that one that ends between the two queries counts once.
    closed_bills = runs.exclude(pk__in=[run.pk for run in open_bills]).values_list("job__sweep")
    for sweep_id, micros in closed_bills.annotate(paid=Sum(F("charged_micros") - F("refunded_micros"))):
        found[sweep_id].cost_micros += micros
    return found
