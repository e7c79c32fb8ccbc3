"""Telling a workload its maximum runtime, so that it stops itself if gShare is not there to stop it."""

from datetime import timedelta

from django.utils import timezone

from apps.catalog.policies import Rulebook, limits_for
from apps.core.tasks import nudge
from apps.fleet import runtimes
from apps.sessions.allowances import runtime_left
from apps.sessions.models import Run
from apps.sessions.services.planned_stops import SHORTEST_NOTICE, runtime_deadline
from apps.sessions.states import RunPhase

NO_LIMIT = timedelta()
HEAD_START = timedelta(seconds=30)  # For gShare's own stop, which is announced and can be called off.


def at_start(run: Run) -> timedelta:
    left = runtime_left(run.session, limits_for(run.session.owner, run.session.group))
    return NO_LIMIT if left is None else max(left, SHORTEST_NOTICE)


def in_seconds(time_limit: timedelta) -> int | None:
    """As a runtime takes it."""
    return int((time_limit + HEAD_START).total_seconds()) if time_limit else None


def nudge_if_outdated(run: Run, rules: Rulebook) -> None:
    if run.time_limit is not None and abs(_wanted(run, rules) - run.time_limit) > HEAD_START / 2:
        nudge("renew_time_limit", run.pk)


def renew(run_id: str) -> None:
    running = Run.objects.filter(pk=run_id, phase=RunPhase.RUNNING, node__cluster__last_error="")
    if (run := running.select_related("node__cluster", "session__owner", "session__group").first()) is None:
        return
    wanted = _wanted(run, Rulebook.for_one(run.session.owner, run.session.group))
    # A limit that was lowered to less than it has run must still leave time to save.
    soonest = timezone.now() + SHORTEST_NOTICE - run.workload_began_at
    runtimes.runtime_for(run.node.cluster).set_time_limit(run.ref, in_seconds(wanted and max(wanted, soonest)))
    running.update(time_limit=wanted)


def _wanted(run: Run, rules: Rulebook) -> timedelta:
    deadline = runtime_deadline(run, rules)
    return max(deadline - run.workload_began_at, SHORTEST_NOTICE) if deadline else NO_LIMIT
