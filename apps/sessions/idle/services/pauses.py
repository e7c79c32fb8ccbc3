"""Warning an owner, pausing their session, and putting that off."""

from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.catalog.policies import Limits, limits_for
from apps.core.errors import Refusal
from apps.core.wording import format_duration, format_moment
from apps.sessions.idle.countdown import LONGEST_NOTICE, Cause, Deadline, Step
from apps.sessions.idle.examination import Case, timeouts_of
from apps.sessions.idle.models import Reclamation, Watch
from apps.sessions.idle.verdicts import Verdict
from apps.sessions.models import Run, Session
from apps.sessions.services import lifecycle, planned_stops, runs, timeline
from apps.sessions.states import RunPhase, StopCause

_DECIDED = ["pause_at", "cause", "kept_at", "kept_until", "kept_for"]


class CannotKeepRunning(Refusal):
    code = "cannot_keep_running"


def take_step(case: Case, now: datetime) -> None:
    with timeline.locked_run(case.run) as run:
        measured_at = case.watch.measured_at
        # The owner may have pressed "keep running" since the sweep began, or a later sweep may know better.
        case.watch = Watch.objects.get(pk=run.pk)
        if run.phase != RunPhase.RUNNING or case.watch.measured_at != measured_at:
            return
        match case.step(now), case.deadline:
            case Step.WARN, Deadline() as deadline:
                _warn(run, case.watch, deadline)
            case Step.PAUSE, Deadline() as deadline:
                _pause(run, deadline, now)
            case Step.CALL_OFF, _:
                _call_off(run, case.watch, _why_called_off(case))


def rehearse(case: Case, now: datetime) -> None:
    """In a dry run: note a pause that would have happened, and trouble nobody."""
    if case.watch.pause_at:
        with timeline.locked_run(case.run) as run:
            _call_off(run, Watch.objects.get(pk=run.pk), "Idle sessions are not being paused just now")
    if (deadline := case.deadline) and case.is_overdue(now):
        Reclamation.objects.get_or_create(
            run=case.run, quiet_since=deadline.since, is_dry_run=True, defaults={"cause": deadline.cause}
        )


@transaction.atomic
def keep_running(session: Session, *, actor: User) -> None:
    """Put an announced pause off. Without one, as after a double click, nothing changes."""
    lifecycle.require_owner(session, actor, "extend")
    session = timeline.lock_session(session.pk)
    if (run := session.runs.locked().filter(phase=RunPhase.RUNNING).first()) is None:
        raise lifecycle.WrongState(session, "kept running")
    watch = Watch.objects.filter(run=run).first()
    if watch is None or watch.pause_at is None:
        return
    if not (extra := extension(watch, limits_for(session.owner, session.group))):
        raise CannotKeepRunning("It has been kept running for as long as your policy allows. Use it, or it will pause.")
    now, before = timezone.now(), {"pause_at": watch.pause_at}
    watch.kept_for = watch.kept_since_last_work + extra
    watch.kept_at, watch.kept_until = now, max(watch.pause_at, now) + extra
    audit.record("session.keep_running", session, actor=actor, before=before, after={"pause_at": watch.kept_until})
    _call_off(run, watch, f"Its owner asked to keep it running until {format_moment(watch.kept_until)}")


def extension(watch: Watch, limits: Limits) -> timedelta:
    """What "keep running" would add: one more idle timeout, or what is left of the cap."""
    timeouts = timeouts_of(limits)
    step = max(timeouts.idle or timeouts.gpu_unused, 2 * LONGEST_NOTICE)  # Or the next warning would come at once.
    if limits.max_keep_running_seconds is None:
        return step
    left = timedelta(seconds=limits.max_keep_running_seconds) - watch.kept_since_last_work
    return max(min(step, left), timedelta())


def describe(deadline: Deadline, now: datetime) -> str:
    duration = now - deadline.since
    rounded = format_duration(timedelta(minutes=duration // timedelta(minutes=1)) or duration)
    return (
        f"It has been idle for {rounded}."
        if deadline.cause is Cause.IDLE
        else f"It has not used its GPU for {rounded}."
    )


def _warn(run: Run, watch: Watch, deadline: Deadline) -> None:
    now, session = timezone.now(), run.session
    watch.pause_at, watch.cause = max(deadline.at, now + deadline.notice), deadline.cause  # Late, it still gets it all.
    watch.save(update_fields=_DECIDED)
    remedy = "use it" if deadline.cause is Cause.IDLE else "use the GPU"
    if extension(watch, limits_for(session.owner, session.group)):
        remedy += " or press “Keep running”"
    moment = format_moment(watch.pause_at)
    notice = f"{describe(deadline, now)} It will pause at {moment}, unless you {remedy}."
    timeline.explain(session, notice)
    timeline.tell_owner(
        session, f"will pause at {moment}", f"{notice} What is in memory will be lost; your files are kept."
    )


def _pause(run: Run, deadline: Deadline, now: datetime) -> None:
    last_moment = planned_stops.runtime_deadline(run)
    runtime_left = max(last_moment - now, timedelta()) if last_moment else None
    Reclamation.objects.create(run=run, cause=deadline.cause, quiet_since=deadline.since, runtime_left=runtime_left)
    runs.interrupt(run, StopCause(deadline.cause), describe(deadline, now))


def _why_called_off(case: Case) -> str:
    if case.watch.trail.verdict is Verdict.UNKNOWN:
        return "Its use cannot be measured just now"
    is_exempt = case.watch.trail.verdict is Verdict.IDLE and case.deadline is None
    return "Its policy has changed" if is_exempt else "It is in use again"


def _call_off(run: Run, watch: Watch, why: str) -> None:
    watch.pause_at, watch.cause = None, ""
    watch.save(update_fields=_DECIDED)
    if run.phase == RunPhase.RUNNING:
        timeline.explain(run.session, f"{why}, so the pause is called off.")
