"""A report's page, with bars for its largest rows and lines over its months, and its exports."""

from collections.abc import Callable, Sequence
from typing import Any, cast
from urllib.parse import urlencode

from django.core.exceptions import BadRequest
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_safe

from apps.core.amounts import MICROS_PER_CREDIT
from apps.core.charts import units
from apps.core.charts.chart import Bars, Chart, Line
from apps.core.charts.time_axis import MonthAxis
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.paging import paginate
from apps.reports.spending import exports
from apps.reports.spending.breakdown import By, Figures, Report, Row, name_of
from apps.reports.spending.question import zone_of
from apps.reports.views.question import ME, SITE, QuestionForm, get_subject
from apps.sessions.idle.verdicts import IDLE_PERCENT

_TEMPLATES = {ME: "reports/mine.html", SITE: "reports/site.html"}

MOST_BARS = 8


@signed_in
@require_safe
def report(request: SignedInRequest, pk: str) -> HttpResponse:
    form = QuestionForm(get_subject(request, request.user, pk), request.GET)
    context = {"pk": pk, "form": form, "shortcuts": _shortcuts(form)}
    if pk not in _TEMPLATES:
        context |= {"scope": form.subject, "zone": zone_of(form.subject)}
    if form.is_valid():
        context |= _answer(request, form)
    return render(request, _TEMPLATES.get(pk, "reports/scope.html"), context)


@signed_in
@require_GET
def bill(request: SignedInRequest, pk: str) -> HttpResponseBase:
    return exports.bill(_valid_form(request, pk).question(), actor=request.user)


@signed_in
@require_GET
def summary(request: SignedInRequest, pk: str) -> HttpResponseBase:
    form = _valid_form(request, pk)
    return exports.summary(form.report(), form.by_chosen, actor=request.user)


def _valid_form(request: SignedInRequest, pk: str) -> QuestionForm:
    form = QuestionForm(get_subject(request, request.user, pk), request.GET)
    if not form.is_valid():
        raise BadRequest
    return form


def _answer(request: SignedInRequest, form: QuestionForm) -> dict[str, object]:
    report, by = form.report(), form.by_chosen
    first, last, rows = report.question.first, report.question.last, report.rows(by)
    return {
        "period": name_of(first) if first == last else f"{name_of(first)} to {name_of(last)}",
        "is_one_month": first == last,
        "query": urlencode(form.data),
        "by": by,
        "has_use": bool(report.cells),
        "total": report.total,
        "listing": paginate(request, cast(Any, rows)),
        "bars": _bars_of(rows) if by != By.MONTH else [],
        "has_more_than_bars": len(rows) > MOST_BARS,
        "trends": _trends_of(report),
        "idle_percent": IDLE_PERCENT,
    }


def _shortcuts(form: QuestionForm) -> dict[str, str]:
    now = form.this_month
    periods = {"This month": (now, now), "Last month": (now + -1, now + -1), "Last 12 months": (now + -11, now)}
    return {
        label: urlencode({"first": first, "last": last, "by": form.data["by"]})
        for label, (first, last) in periods.items()
    }


def _bars_of(rows: Sequence[Row]) -> list[Bars]:
    credits = _bars(
        "Credits",
        rows,
        ("Sessions", "colour-3", lambda figures: figures.session_micros / MICROS_PER_CREDIT),
        ("Storage", "colour-5", lambda figures: figures.storage_micros / MICROS_PER_CREDIT),
        ("Unused bookings", "colour-6", lambda figures: figures.booking_micros / MICROS_PER_CREDIT),
    )
    hours = _bars(
        "GPU-hours",
        rows,
        ("Busy", "colour-1", lambda figures: figures.gpu.measured_hours - figures.gpu.idle_hours),
        ("Idle", "colour-2", lambda figures: figures.gpu.idle_hours),
        ("Not measured", "colour-8", lambda figures: figures.gpu.unmeasured_hours),
    )
    return [bars for bars in (credits, hours) if bars.labels]


def _trends_of(report: Report) -> list[Chart]:
    if len(report.question.months) < 2:
        return []
    axis, months = MonthAxis(report.question.months), [row.figures for row in report.rows(By.MONTH)]
    credits = [
        Line("Paid", "colour-3", [_credits(each.micros) for each in months]),
        Line("Idle cost", "colour-2", [_credits(each.idle_micros) for each in months]),
    ]
    hours = [
        Line("Held", "colour-1", [each.gpu.hours for each in months]),
        Line("Idle", "colour-2", [each.idle_hours for each in months]),
    ]
    use = [Line("Of what was reserved", "colour-1", [each.gpu.utilization_percent for each in months])]
    return [
        Chart("Credits", units.AMOUNT, axis, credits),
        Chart("GPU-hours", units.AMOUNT, axis, hours),
        *([Chart("Utilization", units.PERCENT, axis, use)] if report.total.gpu.is_measured else []),
    ]


def _bars(title: str, rows: Sequence[Row], *parts: tuple[str, str, Callable[[Figures], float]]) -> Bars:
    def size(row: Row) -> float:
        return sum(value_of(row.figures) for _, _, value_of in parts)

    largest = sorted((row for row in rows if size(row) > 0), key=size, reverse=True)[:MOST_BARS]
    lines = [Line(label, style, [value_of(row.figures) for row in largest]) for label, style, value_of in parts]
    return Bars(title, units.AMOUNT, [row.label for row in largest], lines)


def _credits(micros: int | None) -> float | None:
    return None if micros is None else micros / MICROS_PER_CREDIT
