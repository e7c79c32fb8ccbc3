import json
from dataclasses import dataclass
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from apps.audit.access import get_visible_or_404
from apps.core.csv_export import CsvResponse
from apps.core.plans import obstacle
from apps.core.views.guards import SignedInRequest, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_message
from apps.sessions import readiness
from apps.sessions.job_places import places_of
from apps.sessions.models import Job, Sweep
from apps.sessions.result_files import FILE_NAME, Value
from apps.sessions.services import sweeps
from apps.sessions.states import JobState
from apps.sessions.stop_plans import plan_cancellation
from apps.sessions.sweep_progress import progress_of
from apps.sessions.sweep_tables import Table

ROWS_PER_PAGE = 100


@dataclass(frozen=True)
class Heading:
    name: str
    url: str  # Sorts by it, or the other way round if the table is sorted by it.
    order: str  # As `aria-sort` has it.


@signed_in
@require_safe
def detail(request: SignedInRequest, pk: str) -> HttpResponse:
    sweep = _find(request, pk)
    table, sort, descending = Table.of(sweep), request.GET.get("sort"), "descending" in request.GET
    if sort is not None and sort in table.names:
        table = table.sorted_by(sort, descending=descending)
    listing = paginate(request, table.rows, size=ROWS_PER_PAGE)
    first, places = sweep.jobs.order_by("turn").first(), places_of(row.job for row in listing.page)
    is_changing = not sweep.is_finished or any(row.job.results_due_at for row in table.rows)
    context = {
        "sweep": sweep,
        "progress": (progress := progress_of([sweep.pk])[sweep.pk]),
        "table": table,
        "headings": [_heading(name, is_sorted=name == sort, descending=descending) for name in table.names],
        "listing": listing,
        "rows": [(row.job, places.get(row.job.pk), _cells(table, table.values_of(row))) for row in listing.page],
        "first": first,
        "variables": _shared_variables(first, sweep),
        "dependencies": readiness.dependencies_of(first) if first else [],
        "result_file": FILE_NAME,
        "refresh_seconds": (3 if len(table.rows) <= ROWS_PER_PAGE else 10) if is_changing else None,
    }
    if sweep.session.owner_id == request.user.pk and (progress.failures or progress.counts[JobState.CANCELLED]):
        context["why_not_retry"] = obstacle(lambda: sweeps.plan_retry(sweep, sweep.session, cancelled=True))
    return render(request, "sweeps/detail.html", context)


@signed_in
@require_safe
def download_table(request: SignedInRequest, pk: str) -> CsvResponse:
    table = Table.of(sweep := _find(request, pk))
    return CsvResponse(sweep.pk, table.csv_header, table.csv_rows())


@signed_in
@require_safe_or_post
def cancel(request: SignedInRequest, pk: str) -> HttpResponse:
    sweep = _find(request, pk)
    if request.method != "POST":
        context = {"sweep": sweep, "plan": plan_cancellation(sweep, request.user), "way_back": sweep.get_absolute_url()}
        return render(request, "sweeps/cancel.html", context)
    sweeps.cancel(sweep, actor=request.user)
    return redirect(sweep)


@signed_in
@require_POST
def retry(request: SignedInRequest, pk: str) -> HttpResponse:
    sweep = _find(request, pk)
    with refusal_as_message(request):
        sweeps.retry(sweep, actor=request.user, cancelled="cancelled" in request.POST)
    return redirect(sweep)


def _heading(name: str, *, is_sorted: bool, descending: bool) -> Heading:
    query = {"sort": name} | ({"descending": "1"} if is_sorted and not descending else {})
    return Heading(name, f"?{urlencode(query)}", ("descending" if descending else "ascending") if is_sorted else "")


def _cells(table: Table, values: list[Value]) -> list[tuple[str, str]]:
    def shown(value: Value) -> str:
        if isinstance(value, float):
            return f"{value:.6g}"
        return "" if value is None else value if isinstance(value, str) else json.dumps(value)

    return list(zip(table.names, map(shown, values), strict=True))


def _shared_variables(job: Job | None, sweep: Sweep) -> list[tuple[str, str]]:
    return sorted(each for each in job.variables.items() if each[0] not in sweep.setting_names) if job else []


def _find(request: SignedInRequest, pk: str) -> Sweep:
    return get_visible_or_404(request, Sweep.objects.visible_to(request.user).select_related("session"), pk)
