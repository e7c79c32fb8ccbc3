"""Adding up the ledger and the runs, in three queries, into cells from which every breakdown is made."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import add
from typing import Any, NamedTuple, Self

from django.db.models import Case, F, Q, Sum, When

from apps.accounts.models import Organization
from apps.core.months import Month
from apps.credits.models import Transfer
from apps.reports.spending import idle_cost
from apps.reports.spending.idle_cost import GpuTime
from apps.reports.spending.question import IS_REIMBURSEMENT, RUN_PREFIX, Question
from apps.sessions.usage.models import UsageHistory, UsageReading

_RUNS_AT_ONCE = 500
_UNREAD_RUN_COLUMNS = [
    *("created_at", "node", "wallet", "resources", "namespace", "image_reference", "pod_uid", "url", "gate"),
    *("lease_until", "seen_at", "posted_until", "admin_deadline", "planned_stop_at", "log_tail"),
]


class Cell(NamedTuple):
    person_id: str  # Empty where a group paid.
    group_id: str
    gpu_model: str  # Empty without a GPU.
    is_storage: bool
    month: Month
    organization: Organization | None  # The one that the group was in at the time.


@dataclass(frozen=True)
class Figures:
    session_micros: int = 0  # These two are charges less refunds.
    storage_micros: int = 0
    refunded_micros: int = 0
    reimbursed_micros: int = 0  # Given back by a group or an organization, which lowers no bill.
    unposted_micros: int = 0  # Run up by sessions that are running, and in none of the others.
    gpu: GpuTime = field(default_factory=GpuTime)

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(add, vars(self).values(), vars(other).values()))

    @property
    def micros(self) -> int:
        return self.session_micros + self.storage_micros

    @property
    def idle_hours(self) -> float | None:
        return None if self._is_unknown else self.gpu.idle_hours

    @property
    def idle_micros(self) -> int | None:
        return None if self._is_unknown else self.gpu.idle_micros

    @property
    def _is_unknown(self) -> bool:
        return bool(self.gpu.hours) and not self.gpu.is_measured


def tally(question: Question) -> dict[Cell, Figures]:
    cells: dict[Cell, Figures] = defaultdict(Figures)
    for source in (_paid(question), _used(question)):
        for cell, figures in source:
            cells[cell] += figures
    return cells


def _paid(question: Question) -> Iterator[tuple[Cell, Figures]]:
    """The database sums between each two boundaries. No group's period begins in there, whatever its zone."""
    span = Case(*(When(moment__lt=end, then=index) for index, end in enumerate(question.boundaries[1:])))
    postings: Any = question.postings().order_by()
    sums = postings.values(
        "gpu_model",
        person_id=F("wallet__owner"),
        group_id=F("transfer__group_id"),
        is_storage=~Q(transfer__reference__startswith=RUN_PREFIX),
        span=span,
    ).annotate(
        paid=-Sum("amount_micros", filter=~IS_REIMBURSEMENT, default=0),
        refunded=Sum("amount_micros", filter=Q(transfer__kind=Transfer.Kind.REFUND), default=0),
        reimbursed=Sum("amount_micros", filter=IS_REIMBURSEMENT, default=0),
    )
    for row in sums:
        if period := question.period_of(question.boundaries[row["span"]], row["group_id"]):
            what = row["person_id"] or "", row["group_id"], row["gpu_model"] or "", row["is_storage"]
            cell = Cell(*what, period.month, period.organization)
            sessions, storage = (0, row["paid"]) if cell.is_storage else (row["paid"], 0)
            yield cell, Figures(sessions, storage, row["refunded"], row["reimbursed"])


def _used(question: Question) -> Iterator[tuple[Cell, Figures]]:
    """Time comes from the runs, since time that was free or written off is not in the ledger."""
    # Readings first: one that is folded in between is then found twice, and counts once, rather than not at all.
    readings = defaultdict(list)
    for reading in UsageReading.objects.filter(run__in=question.runs()):
        readings[reading.run_id].append(reading)
    runs = question.runs().select_related("usage_history").defer(*_UNREAD_RUN_COLUMNS).order_by()
    labelled = runs.annotate(
        person_id=F("session__owner"), group_id=F("session__group"), gpu_model=F("offering__gpu_model")
    )
    for run in labelled.iterator(_RUNS_AT_ONCE):
        if not (run.ready_at and (until := run.billable_until)):
            continue
        history = getattr(run, "usage_history", None) or UsageHistory()
        if run.pk in readings:
            history.add(readings[run.pk])
        for month, start, end, organization in question.periods.get(run.group_id, ()):
            if until < start or end <= run.ready_at:
                continue
            time = idle_cost.of_run(run, history, start, end)
            unposted = run.price.cost_of(run.billable_time) - run.posted_micros if until < end else 0
            if time.hours or unposted > 0:
                cell = Cell(run.person_id, run.group_id, run.gpu_model or "", False, month, organization)
                yield cell, Figures(unposted_micros=max(0, unposted), gpu=time)
