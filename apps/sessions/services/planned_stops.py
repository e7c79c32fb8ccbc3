"""Stops that are known ahead: announcing them, calling them off and carrying them out.

The caller holds the run's lock.
"""

from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from apps.catalog.policies import Rulebook, limits_for
from apps.core.wording import format_duration, format_moment
from apps.sessions.allowances import runtime_left
from apps.sessions.models import Run, UpcomingStop
from apps.sessions.services import lifecycle, runs, timeline, yielding
from apps.sessions.states import StopCause
from apps.sessions.stop_conditions import Circumstances

NOTICE = timedelta(minutes=15)
# Even a stop that is overdue, after an outage or a change of policy, gives this long to save.
SHORTEST_NOTICE = timedelta(minutes=1)
PARKED_NOTICE = timedelta(hours=1)  # Its owner is unlikely to be looking.

# What will happen, why, and what the timeline says afterwards.
_WORDS = {
    StopCause.CREDIT: ("pause", "your credit runs out", "Its owner's credit ran out."),
    StopCause.BUDGET: ("pause", "this month's budget runs out", "This month's budget ran out."),
    StopCause.MAX_RUNTIME: ("pause", "it reaches its maximum runtime", "It reached its maximum runtime."),
    StopCause.ADMIN: ("pause", "an admin needs its hardware", "An admin needed its hardware."),
    StopCause.NO_ACCESS: ("pause", "your access to it ends", "Its owner may no longer use its group or cluster."),
    StopCause.VOLUME_LOST: ("pause", "your access to one of its volumes ends", "Its owner's access to a volume ended."),
    StopCause.PARKED_TOO_LONG: ("pause", "it has been parked for as long as it may be", "It was parked for too long."),
    StopCause.HOST_NEEDED: (
        "pause",
        "other work needs its node's memory or CPUs",
        "Its node needed the room.",
    ),
    StopCause.PREEMPTED: ("begin its job again", "it has waited too long for its cards", "Its cards stayed in use."),
    StopCause.BOOKING: ("give way", "a booking needs its place", "A booking needed its place."),
    StopCause.DRAIN: ("move", "its node is drained", "Its node was drained. It resumes by itself when there is room."),
    StopCause.DRAIN_TERMINATE: ("be terminated", "its node is drained", "Terminated, because its node was drained."),
}


def review(run: Run, limit: UpcomingStop | None, *, funded_until: datetime | None) -> None:
    now, out_of_credit = timezone.now(), UpcomingStop(funded_until, StopCause.CREDIT) if funded_until else None
    stop = min(filter(None, [limit, out_of_credit]), default=None)
    if stop is None or not is_near(stop, now):
        _call_off(run)
        return
    deadline, cause = stop
    announced = run.planned_stop_at if cause == run.stop_cause else None
    fair_warning = now + SHORTEST_NOTICE
    stop_at = max(deadline, min(announced or fair_warning, fair_warning))
    if stop_at <= now:
        carry_out(run, cause)
    elif announced is None or abs(stop_at - announced) >= SHORTEST_NOTICE:
        _announce(run, stop_at, cause)


def first_limit(run: Run, circumstances: Circumstances, now: datetime) -> UpcomingStop | None:
    """What will end it first, however far off, credit aside. This writes nothing, and needs no lock."""
    deadlines = {
        StopCause.BUDGET: circumstances.budget_end(run),
        StopCause.MAX_RUNTIME: runtime_deadline(run, circumstances.rules),
        StopCause.PARKED_TOO_LONG: parked_deadline(run, circumstances.rules),
        StopCause.ADMIN: run.admin_deadline,
        StopCause.NO_ACCESS: circumstances.access_end(run, now),
        StopCause.VOLUME_LOST: None if circumstances.keeps_its_volumes(run) else now,
        StopCause.HOST_NEEDED: None if run.has_cards else run.host_needed_at,
        StopCause.PREEMPTED: _spot_deadline(run, circumstances.rules),
        run.drain_cause: run.node.drain_at,
    }
    if told := run.upcoming_yield:
        deadlines[told.cause] = told.at
    return min((UpcomingStop(moment, cause) for cause, moment in deadlines.items() if moment), default=None)


def is_near(stop: UpcomingStop | None, now: datetime) -> bool:
    """Near enough to announce."""
    return stop is not None and stop.at <= now + (PARKED_NOTICE if stop.cause == StopCause.PARKED_TOO_LONG else NOTICE)


def carry_out(run: Run, cause: StopCause) -> None:
    reason = afterwards(cause, run)
    if cause == run.yield_cause:
        yielding.carry_out(run)
    elif cause == StopCause.DRAIN_TERMINATE:
        lifecycle.terminate(run.session, actor=None, reason=reason)
    else:
        runs.interrupt(run, cause, reason)


def describe(stop_at: datetime, cause: StopCause, run: Run) -> str:
    what, why, _ = _words(cause, run)
    when = format_moment(stop_at, run.session.owner.zone)
    if cause == run.yield_cause:
        return f"It will {what} at {when}, when {why}. {_how_it_yields(run)}"
    files = "will be deleted, so copy them out" if cause == StopCause.DRAIN_TERMINATE else "are kept"
    return (
        f"It will {what} at {when}, when {why}. "
        f"What is in memory will be lost; your files {files}. "
        f"Its processes get SIGTERM and {settings.STOP_GRACE_SECONDS} seconds to save."
    )


def afterwards(cause: StopCause, run: Run) -> str:
    return _words(cause, run)[2]


def _how_it_yields(run: Run) -> str:
    stopped = (
        f"processes get SIGTERM and {settings.STOP_GRACE_SECONDS} seconds to save, and what is in memory is lost. "
        "Your files are kept."
    )
    if not run.may_yield_by_parking:
        return f"Its {stopped}"
    return f"It will be parked, and go on by itself once its cards are free. If it cannot be parked, its {stopped}"


def _words(cause: StopCause, run: Run | None) -> tuple[str, str, str]:
    what, why, afterwards = _WORDS[cause]
    if run and run.job and cause == StopCause.DRAIN:
        return "begin its job again" if run.job.requeue else "stop its job", why, "Its node was drained."
    if run and run.stays_put and cause == StopCause.DRAIN:
        return "pause", why, "Its node was drained."
    if run and cause == StopCause.DRAIN and run.is_tied_to_node:
        return "stop", f"{why}, and wait until that node is open again", afterwards
    if run and _is_chosen_limit(cause, run) and (limit := run.session.job_time_limit):
        return "stop its job", "it reaches its time limit", f"It reached its time limit of {format_duration(limit)}."
    return what, why, afterwards


def _is_chosen_limit(cause: str, run: Run) -> bool:
    """The job's own `time_limit`, and not a shorter one that a policy has set since."""
    session = run.session
    if not (cause == StopCause.MAX_RUNTIME and run.job_id and session.job_time_limit):
        return False
    return runtime_left(session, limits_for(session.owner, session.group)) == session.job_time_limit


def _is_news(cause: str, run: Run) -> bool:
    """A sweep gives one notice for all its jobs, and nobody needs a warning of a limit that they chose."""
    return not ((run.job and run.job.sweep_id) or _is_chosen_limit(cause, run))


def runtime_deadline(run: Run, rules: Rulebook | None = None) -> datetime | None:
    """Time that it is parked does not count."""
    session = run.session
    rules = rules or Rulebook.for_one(session.owner, session.group)
    left = runtime_left(session, rules.limits_for(session.owner, session.group))
    if left is None or run.ready_at is None or run.parked_at:
        return None
    return run.ready_at + left + run.parked_between(run.ready_at, timezone.now())


def parked_deadline(run: Run, rules: Rulebook) -> datetime | None:
    """One that waits for its cards is not there by neglect, and has none."""
    if run.parked_at is None or run.cards_wanted_at:
        return None
    if not (timeout := rules.limits_for(run.session.owner, run.session.group).parked_timeout):
        return None
    # One that has only just stopped waiting is still owed its notice.
    return max(run.parked_at + timeout, run.session.state_changed_at + min(timeout, PARKED_NOTICE))


def _spot_deadline(run: Run, rules: Rulebook) -> datetime | None:
    """A spot job may never get its cards back, and nobody sits in front of it to give up."""
    if not (run.spot and run.job_id and run.cards_wanted_at and run.parked_at and not run.has_cards):
        return None
    timeout = rules.limits_for(run.session.owner, run.session.group).parked_timeout
    return run.parked_at + timeout if timeout else None


def _announce(run: Run, stop_at: datetime, cause: StopCause) -> None:
    run.planned_stop_at, run.stop_cause = stop_at, cause
    run.save(update_fields=["planned_stop_at", "stop_cause"])
    what, _, _ = _words(cause, run)
    note = run.node.drain_note if cause == run.drain_cause else ""
    is_avoidable = cause in (StopCause.PARKED_TOO_LONG, StopCause.HOST_NEEDED) and not run.cards_wanted_at
    note = "Resume it to keep it." if is_avoidable else note
    notice = f"{describe(stop_at, cause, run)} {note}".strip()
    timeline.explain(run.session, notice)
    if _is_news(cause, run):
        timeline.tell_owner(run.session, f"will {what} at {format_moment(stop_at, run.session.owner.zone)}", notice)


def _call_off(run: Run) -> None:
    if run.planned_stop_at:
        was_news = _is_news(run.stop_cause, run)
        run.planned_stop_at, run.stop_cause = None, ""
        run.save(update_fields=["planned_stop_at", "stop_cause"])
        news = "The announced stop is called off."
        timeline.explain(run.session, news)
        if was_news:
            timeline.tell_owner(run.session, "will not pause" if run.parked_at else "will keep running", news)
