from typing import Any, cast
from urllib.parse import urlencode

from django.core.exceptions import BadRequest
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_safe

from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.paging import paginate
from apps.reports.spending import charts, exports
from apps.reports.spending.breakdown import By, name_of
from apps.reports.spending.question import zone_of
from apps.reports.views.question import ME, SITE, QuestionForm, get_subject
from apps.sessions.idle.verdicts import IDLE_PERCENT

_TEMPLATES = {ME: "reports/mine.html", SITE: "reports/site.html"}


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
        "bars": charts.bars_of(rows) if by != By.MONTH else [],
        "has_more_than_bars": len(rows) > charts.MOST_BARS,
        "trends": charts.trends_of(report),
        "idle_percent": IDLE_PERCENT,
    }


def _shortcuts(form: QuestionForm) -> dict[str, str]:
    now = form.this_month
    periods = {"This month": (now, now), "Last month": (now + -1, now + -1), "Last 12 months": (now + -11, now)}
    return {
        label: urlencode({"first": first, "last": last, "by": form.data["by"]})
        for label, (first, last) in periods.items()
    }
