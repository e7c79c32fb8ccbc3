"""Adding up the ledger and the runs into cells, in three queries, and those along one dimension into rows.

Every cell lands in exactly one row, so all breakdowns have one total.
"""

import calendar
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from operator import add
from typing import Any, NamedTuple, Self

from django.db import models
from django.db.models import Case, F, Q, Sum, When

from apps.accounts.models import Organization, User
from apps.core.months import Month
from apps.credits.models import Transfer
from apps.reports.spending import idle_cost
from apps.reports.spending.idle_cost import GpuTime
from apps.reports.spending.question import BOOKING, IS_REIMBURSEMENT, SESSION, STORAGE, Question
from apps.sessions.usage.models import UsageHistory, UsageReading

_RUNS_AT_ONCE = 500
_UNREAD_RUN_COLUMNS = [
    *("created_at", "node", "wallet", "resources", "namespace", "image_reference", "pod_uid", "relay_address"),
    *("lease_until", "seen_at", "posted_until", "admin_deadline", "planned_stop_at", "log_tail"),
]


NONE = "none"  # The key of the row for what has no person, group, organization or GPU.


class Cell(NamedTuple):
    person_id: str  # Empty where a group paid.
    group_id: str
    gpu_model: str  # Empty without a GPU.
    is_storage: bool
    month: Month
    organization: Organization | None  # The one that the group was in at the time.


@dataclass(frozen=True)
class Figures:
    session_micros: int = 0  # These three are charges less refunds.
    storage_micros: int = 0
    booking_micros: int = 0  # For booked time that was not used.
    refunded_micros: int = 0
    reimbursed_micros: int = 0  # Given back by a group or an organization, which lowers no bill.
    unposted_micros: int = 0  # Run up by sessions that are running, and in none of the others.
    gpu: GpuTime = field(default_factory=GpuTime)

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(add, vars(self).values(), vars(other).values()))

    @property
    def micros(self) -> int:
        return self.session_micros + self.storage_micros + self.booking_micros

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
        "item",
        person_id=F("wallet__owner"),
        group_id=F("transfer__group_id"),
        span=span,
    ).annotate(
        paid=-Sum("amount_micros", filter=~IS_REIMBURSEMENT, default=0),
        refunded=Sum("amount_micros", filter=Q(transfer__kind=Transfer.Kind.REFUND), default=0),
        reimbursed=Sum("amount_micros", filter=IS_REIMBURSEMENT, default=0),
    )
    for row in sums:
        if period := question.period_of(question.boundaries[row["span"]], row["group_id"]):
            what = row["person_id"] or "", row["group_id"], row["gpu_model"] or "", row["item"] == STORAGE
            cell = Cell(*what, period.month, period.organization)
            sessions, storage, bookings = (row["paid"] * (row["item"] == item) for item in (SESSION, STORAGE, BOOKING))
            yield cell, Figures(sessions, storage, bookings, row["refunded"], row["reimbursed"])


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
            unposted = run.unposted_micros if until < end else 0
            if time.hours or unposted > 0:
                cell = Cell(run.person_id, run.group_id, run.gpu_model or "", False, month, organization)
                yield cell, Figures(unposted_micros=max(0, unposted), gpu=time)


class By(models.TextChoices):
    PERSON = "person"
    GROUP = "group"
    ORGANIZATION = "organization"
    MODEL = "model", "GPU model"
    MONTH = "month"


class Row(NamedTuple):
    key: str
    label: str
    detail: str
    figures: Figures


@dataclass(frozen=True)
class Report:
    question: Question
    cells: Mapping[Cell, Figures]

    @property
    def total(self) -> Figures:
        return sum(self.cells.values(), Figures())

    def rows(self, by: By) -> list[Row]:
        """Every month in its order, and anything else with the dearest first."""
        sums: dict[str, Figures] = defaultdict(Figures)
        key_of = self._key_functions[by]
        for cell, figures in self.cells.items():
            sums[key_of(cell) or NONE] += figures
        if by == By.MONTH:
            return [Row(str(month), name_of(month), "", sums[str(month)]) for month in self.question.months]
        names = self._names(by, sums.keys())
        rows = [Row(key, *names.get(key, (key, "")), figures) for key, figures in sums.items()]
        return sorted(rows, key=lambda row: (-row.figures.micros, -row.figures.gpu.hours, row.label, row.key))

    @property
    def _key_functions(self) -> dict[By, Callable[[Cell], str | None]]:
        return {
            By.PERSON: lambda cell: cell.person_id,
            By.GROUP: lambda cell: cell.group_id,
            By.ORGANIZATION: lambda cell: cell.organization.pk if cell.organization else None,
            By.MODEL: lambda cell: STORAGE if cell.is_storage else cell.gpu_model,
            By.MONTH: lambda cell: str(cell.month),
        }

    def _names(self, by: By, keys: Collection[str]) -> dict[str, tuple[str, str]]:
        groups = self.question.groups.values()
        if by == By.PERSON:
            people = User.objects.filter(pk__in=keys).values_list("pk", "email", "name")
            return {NONE: ("Group volumes", "")} | {pk: (email, name) for pk, email, name in people}
        if by == By.GROUP:
            latest = {pk: periods[-1].organization for pk, periods in self.question.periods.items() if periods}
            return {NONE: ("No group", "")} | {
                group.pk: (group.name, str(latest.get(group.pk) or "")) for group in groups
            }
        if by == By.ORGANIZATION:
            organizations = (cell.organization for cell in self.cells if cell.organization)
            return {NONE: ("No organization", "")} | {each.pk: (each.name, "") for each in organizations}
        return {NONE: ("CPU only", ""), STORAGE: ("Storage", "")}


def name_of(month: Month) -> str:
    return f"{calendar.month_name[month.number]} {month.year}"
