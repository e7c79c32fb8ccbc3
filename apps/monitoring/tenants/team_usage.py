"""Putting the six questions to a group's own series, by the same confined path as its other queries."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone

from apps.accounts.models import Group
from apps.core import parallel
from apps.core.database import release_connection
from apps.metrics.errors import QueryError
from apps.metrics.prometheus import finite
from apps.monitoring.tenants import answers, series
from apps.monitoring.tenants.cache import Cache
from apps.monitoring.tenants.questions import IDLE_PODS, QUESTIONS, Question
from apps.monitoring.tenants.scopes import Scope, scope_of_group
from apps.monitoring.tenants.throttle import throttle
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS
from apps.runtimes.series import Series
from apps.sessions.models import Run
from apps.sessions.states import RunPhase

PERIODS = {"1h": timedelta(hours=1), "24h": timedelta(days=1), "7d": timedelta(days=7), "28d": timedelta(days=28)}
DEFAULT_PERIOD = "24h"
COLUMNS = 60
_SAMPLES_PER_COLUMN = 12  # Or a month would be evaluated for each of its minutes.
_RULES_DELAY = timedelta(minutes=5)  # By then a new session has been scraped, and the rules have run.
_HELD = f"group by (cluster) ({series.SHARE} or {series.CARD_UTILIZATION})"


class Place(NamedTuple):
    cluster: str
    namespace: str


class IdlePod(NamedTuple):
    place: Place
    name: str
    card: str
    percent: float


@dataclass(frozen=True)
class Finding:
    question: Question
    has_failed: bool
    has_data: bool
    now: Mapping[Place, float]
    history: Mapping[Place, Sequence[float | None]]  # A value for each of the report's times.

    @property
    def state(self) -> str:
        return "failed" if self.has_failed else "found" if self.now else "none" if self.has_data else "no_data"


@dataclass(frozen=True)
class Report:
    times: Sequence[datetime]
    findings: Sequence[Finding]
    idle_pods: Sequence[IdlePod]
    notices: Sequence[str]  # What is missing or went wrong.
    has_prometheus: bool
    has_several_clusters: bool


class _Request(NamedTuple):
    promql: str
    is_range: bool = False


_reports: Cache[Report] = Cache(seconds=30)


def report_on(group: Group, period: timedelta) -> Report:
    scope = scope_of_group(group)
    readable = tuple((each.cluster.pk, each.cluster.prometheus_url, *each.namespaces) for each in scope.clusters)
    release_connection()
    try:
        return _reports.get_or_set((group.pk, period, readable), lambda: _report(group, scope, period))
    except QueryError as error:
        return Report([], [], [], [str(error)], has_prometheus=True, has_several_clusters=False)


def _report(group: Group, scope: Scope, period: timedelta) -> Report:
    now, step = timezone.now().replace(microsecond=0), period / COLUMNS
    times = [now - step * steps_back for steps_back in reversed(range(COLUMNS))]
    replies, problems = _ask(scope, times) if scope.measured else ({}, [])

    def cluster_of(each: Series) -> str:
        # Only with several is the label gShare's name for the cluster.
        return each.labels.get("cluster", "") if len(scope.measured) > 1 else scope.measured[0].cluster.name

    def place_of(each: Series) -> Place:
        return Place(cluster_of(each), each.labels.get("namespace", ""))

    def finding(question: Question) -> Finding:
        present, context = _requests_of(question, step)
        needed = {present, context} if question.judged else {present}
        return Finding(
            question,
            has_failed=bool(scope.measured and needed - replies.keys()),
            has_data=bool(question.judged and replies.get(context)),
            now=dict(sorted((place_of(each), each.samples[0].value) for each in replies.get(present, ()))),
            history={place_of(each): each.values_at(times) for each in replies.get(context, ()) if context.is_range},
        )

    idle_pods = [
        IdlePod(place_of(each), each.labels.get("pod", ""), each.labels.get("UUID", ""), each.samples[0].value)
        for each in replies.get(_Request(IDLE_PODS), ())
    ]
    recorded = None if problems else set(map(cluster_of, replies.get(_Request(_HELD), ())))
    return Report(
        times,
        findings=list(map(finding, QUESTIONS)),
        idle_pods=sorted(idle_pods),
        notices=[*problems, *_gaps(group, scope, recorded)],
        has_prometheus=bool(scope.measured),
        has_several_clusters=len(scope.measured) > 1,
    )


def _requests_of(question: Question, step: timedelta) -> tuple[_Request, _Request]:
    """Its answer now, and either whether it could be judged or its history."""
    if question.judged:
        return _Request(question.promql), _Request(question.judged)
    seconds = round(step.total_seconds())
    mean = f"avg_over_time(({question.promql})[{seconds}s:{max(seconds // _SAMPLES_PER_COLUMN, 60)}s])"
    return _Request(question.promql), _Request(mean, is_range=True)


def _ask(scope: Scope, times: Sequence[datetime]) -> tuple[dict[_Request, list[Series]], list[str]]:
    """Return the answers, and what was wrong with any."""
    step = times[1] - times[0]

    def ask(request: _Request) -> answers.Answer:
        try:
            with throttle().turn_of(scope.tenant, seconds=REQUEST_TIMEOUT_SECONDS / 2):
                if request.is_range:
                    return answers.over_range(scope, request.promql, start=times[0], end=times[-1], step=step)
                return answers.instant(scope, request.promql, at=times[-1])
        except QueryError as error:
            raise parallel.CallFailed(str(error)) from None

    of_questions = (request for question in QUESTIONS for request in _requests_of(question, step))
    requests = dict.fromkeys([*of_questions, _Request(IDLE_PODS), _Request(_HELD)])
    at_once = math.ceil(settings.TENANT_QUERIES_AT_ONCE / 2)  # The team's dashboards keep the other places.
    replies, failures = parallel.ask_all(ask, requests, seconds=REQUEST_TIMEOUT_SECONDS + 1, at_once=at_once)
    problems = [*map(str, failures.values()), *(warning for answer in replies.values() for warning in answer.warnings)]
    return {request: finite(answer.series) for request, answer in replies.items()}, list(dict.fromkeys(problems))


def _gaps(group: Group, scope: Scope, recorded: set[str] | None) -> list[str]:
    """`recorded` names the clusters that have series of the group's GPUs now. It is None if that is not known."""
    if not scope.measured:
        return []
    running = Run.objects.filter(session__group=group, phase=RunPhase.RUNNING, gpu_count__gt=0, parking="")
    settled = running.filter(ready_at__lte=timezone.now() - _RULES_DELAY)
    in_use = set(settled.values_list("node__cluster__name", flat=True))
    measured = {each.cluster.name for each in scope.measured}
    gaps = [
        f"The cluster {name} has no Prometheus, so the team's GPUs there are left out." for name in in_use - measured
    ]
    if recorded is None:
        return sorted(gaps)
    gaps += [
        f"The team holds GPUs on {name}, but its Prometheus has no series for them. An admin has to load gShare's "
        "recording rules there, and have it scrape gShare and HAMi's monitor or dcgm-exporter."
        for name in (in_use & measured) - recorded
    ]
    if not (gaps or recorded):
        return ["No GPU is recorded for the team just now. If it holds one, gShare's recording rules may be missing."]
    return sorted(gaps)
