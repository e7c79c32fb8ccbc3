"""The bill, with a line for each posting, and a breakdown's summary. Neither has a total line to be summed twice."""

from collections.abc import Iterator
from decimal import Decimal
from operator import attrgetter
from typing import Any

from django.db.models import F

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.amounts import credits_decimal
from apps.core.csv_export import CsvResponse, in_batches
from apps.credits.models import Transfer
from apps.reports.spending.breakdown import By, Report, Row
from apps.reports.spending.question import Period, Question, zone_of

_BILL_HEADER = [
    *("month", "kind", "item", "credits", "email", "name", "group", "organization", "gpu_model", "description"),
    *("period_start", "period_end", "posted_at", "reference", "transfer_id", "group_id", "reimbursed_credits"),
]
_SUMMARY_HEADER = [
    *("detail", "credits", "session_credits", "storage_credits", "refunded_credits", "reimbursed_credits"),
    *("unposted_credits", "gpu_hours", "unmeasured_gpu_hours", "utilization_percent", "idle_gpu_hours"),
    *("idle_credits", "key", "booking_credits"),
]
_POSTING_COLUMNS = {
    "email": F("wallet__owner__email"),
    "name": F("wallet__owner__name"),
    "posted_at": F("transfer__created_at"),
    **{
        name: F(f"transfer__{name}") for name in ("kind", "group_id", "reference", "note", "period_start", "period_end")
    },
}


def bill(question: Question, *, actor: User) -> CsvResponse:
    return CsvResponse(_record(question, "bill", actor), _BILL_HEADER, _bill_lines(question))


def summary(report: Report, by: By, *, actor: User) -> CsvResponse:
    rows = report.rows(by)
    lines = (_summary_line(row, row.label, row.key) for row in rows)
    if by == By.MONTH:  # As in the bill. Given as text, a month would get an apostrophe.
        months = report.question.months
        lines = (_summary_line(row, month, month) for month, row in zip(months, rows, strict=True))
    return CsvResponse(_record(report.question, f"usage by {by}", actor), [by.value, *_SUMMARY_HEADER], lines)


def _record(question: Question, what: str, actor: User) -> str:
    """Audit the export, and return its name."""
    first, last = str(question.first), str(question.last)
    details = {"file": what, "of": getattr(question.subject, "pk", "site"), "first": first, "last": last}
    audit.record("report.export", question.subject or actor, actor=actor, after=details)
    whose = "my" if isinstance(question.subject, User) else question.subject or "site"
    return f"{whose} {what} {first if first == last else f'{first} to {last}'}"


def _bill_lines(question: Question) -> Iterator[list[object]]:
    postings: Any = question.postings().annotate(**_POSTING_COLUMNS)
    columns = ["id", "transfer_id", "amount_micros", "moment", "item", "gpu_model", *_POSTING_COLUMNS]
    for batch in in_batches(postings.values_list(*columns, named=True), attrgetter("id")):
        for posting in batch:
            if period := question.period_of(posting.moment, posting.group_id):
                yield [period.month, *_bill_line(question, period, posting)]


def _bill_line(question: Question, period: Period, posting: Any) -> list[object]:
    group, organization = question.groups.get(posting.group_id), period.organization
    zone = zone_of(organization)
    reimbursed = posting.amount_micros if posting.kind == Transfer.Kind.REIMBURSEMENT else 0
    return [
        posting.kind,
        posting.item,
        _credits(reimbursed - posting.amount_micros),
        posting.email,
        posting.name,
        group and group.name,
        organization and organization.name,
        posting.gpu_model,
        posting.note,
        *(
            moment and moment.astimezone(zone)
            for moment in (posting.period_start, posting.period_end, posting.posted_at)
        ),
        posting.reference,
        posting.transfer_id,
        posting.group_id,
        _credits(reimbursed),
    ]


def _summary_line(row: Row, label: object, key: object) -> list[object]:
    figures, gpu = row.figures, row.figures.gpu
    return [
        label,
        row.detail,
        *map(_credits, [figures.micros, figures.session_micros, figures.storage_micros]),
        *map(_credits, [figures.refunded_micros, figures.reimbursed_micros, figures.unposted_micros]),
        *map(_rounded, [gpu.hours, gpu.unmeasured_hours, gpu.utilization_percent, figures.idle_hours]),
        _credits(figures.idle_micros),
        key,
        _credits(figures.booking_micros),
    ]


def _credits(micros: int | None) -> Decimal | None:
    return None if micros is None else Decimal(credits_decimal(micros))


def _rounded(number: float | None) -> Decimal | None:
    return None if number is None else Decimal(f"{number:.4f}")
