""" "Are we using these?", for a group's members and admins."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_safe

from apps.accounts.models import Group, User
from apps.audit.access import get_visible_or_404
from apps.core.charts import units
from apps.core.charts.chart import COLOURS, Chart, Line
from apps.core.charts.time_axis import Column, TimeAxis
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.paging import paginate
from apps.monitoring.tenants import team_usage
from apps.monitoring.tenants.questions import Measure
from apps.monitoring.tenants.team_usage import DEFAULT_PERIOD, PERIODS, Finding, IdlePod, Place, Report
from apps.reports.spending import idle_cost
from apps.reports.spending.idle_cost import GpuTime
from apps.runtimes.usage import PodName
from apps.sessions.idle.verdicts import IDLE_PERCENT
from apps.sessions.models import Run, Session

MOST_ROWS = 10
_PERIOD_NAMES = dict(zip(PERIODS, ["hour", "24 hours", "7 days", "28 days"], strict=True))
_UNITS = {
    Measure.PERCENT: units.PERCENT,
    Measure.WATTS: units.WATTS,
    Measure.GPUS: units.COUNT,
    Measure.REQUESTS_PER_SECOND: units.Unit((units.Multiple(1, " requests/s"),)),
}


class Spending(NamedTuple):
    total: GpuTime
    sessions: list[tuple[Session, GpuTime]]  # Those whose idle time cost most, of the ones that the caller may see.


def spending_of(group: Group, period: timedelta, viewer: User) -> Spending:
    times = idle_cost.of_sessions(group, since=timezone.now() - period)
    visible = set(Session.objects.visible_to(viewer).filter(group=group).values_list("pk", flat=True))
    idle = [pk for pk, time in times.items() if time.idle_hours and pk in visible]
    worst = sorted(idle, key=lambda pk: (times[pk].idle_micros, times[pk].idle_hours, pk), reverse=True)[:MOST_ROWS]
    sessions = Session.objects.select_related("owner").in_bulk(worst)
    return Spending(idle_cost.total(times.values()), [(sessions[pk], times[pk]) for pk in worst])


@signed_in
@require_safe
def teams(request: SignedInRequest) -> HttpResponse:
    groups = Group.objects.visible_to(request.user).select_related("organization").order_by("name", "pk")
    listing = paginate(request, groups)
    if listing.page.paginator.count == 1:
        return redirect("team_usage", listing.page[0].pk)
    return render(request, "teams/list.html", {"teams": listing})


@signed_in
@require_safe
def usage(request: SignedInRequest, pk: str) -> HttpResponse:
    group = get_visible_or_404(request, Group.objects.visible_to(request.user), pk)
    period = chosen if (chosen := request.GET.get("period", "")) in PERIODS else DEFAULT_PERIOD
    report = team_usage.report_on(group, PERIODS[period])
    context = {
        "group": group,
        "period": period,
        "periods": _PERIOD_NAMES,
        "idle_percent": IDLE_PERCENT,
        "spending": spending_of(group, PERIODS[period], request.user),
        "report": report,
        "panels": [_panel(finding, report) for finding in report.findings],
        "idle_pods": _with_sessions(report.idle_pods[:MOST_ROWS], group, request.user),
    }
    return render(request, "teams/usage.html", context)


def _panel(finding: Finding, report: Report) -> dict[str, object]:
    def name_of(place: Place) -> str:
        return f"{place.namespace} on {place.cluster}" if report.has_several_clusters else place.namespace

    unit = _UNITS[finding.question.unit]
    histories = zip(sorted(finding.history.items()), COLOURS, strict=False)
    lines = [Line(name_of(place), colour, values) for (place, values), colour in histories]
    return {
        "question": finding.question,
        "state": finding.state,
        "figures": [(name_of(place), unit.spell(value)) for place, value in finding.now.items()],
        "chart": Chart(finding.question.title, unit, _axis(report.times), lines) if lines else None,
        "uncharted": len(finding.history) - len(lines),
    }


def _axis(times: Sequence[datetime]) -> TimeAxis:
    return TimeAxis([Column(end - (times[1] - times[0]), end) for end in times])


def _with_sessions(pods: Sequence[IdlePod], group: Group, viewer: User) -> list[tuple[IdlePod, Session | None]]:
    runs = Run.objects.visible_to(viewer).filter(session__group=group).live().select_related("session")
    sessions = {run.ref.pod: run.session for run in runs.defer("log_tail")} if pods else {}
    return [(pod, sessions.get(PodName(pod.place.namespace, pod.name))) for pod in pods]
