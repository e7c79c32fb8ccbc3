"""Warning an owner, parking or pausing their session, and putting that off."""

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
from apps.sessions.parking.services import steps
from apps.sessions.services import lifecycle, planned_stops, runs, timeline
from apps.sessions.states import ParkCause, RunPhase, StopCause

_DECIDED = ["pause_at", "cause", "parks", "kept_at", "kept_until", "kept_for"]


class CannotKeepRunning(Refusal):
    code = "cannot_keep_running"


def take_step(case: Case, now: datetime) -> None:
    with timeline.locked_run(case.run) as run:
        measured_at = case.watch.measured_at
        # The owner may have pressed "keep running" since the sweep began, or a later sweep may know better.
        case.watch = Watch.objects.get(pk=run.pk)
        if run.phase != RunPhase.RUNNING or run.parking or case.watch.measured_at != measured_at:
            return
        match case.step(now), case.deadline:
            case Step.WARN, Deadline() as deadline:
                _warn(run, case.watch, deadline)
            case Step.PARK, Deadline() as deadline:
                _park(run, deadline, now)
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
        facts = {"cause": deadline.cause, "parked": deadline.parks}
        Reclamation.objects.get_or_create(run=case.run, quiet_since=deadline.since, is_dry_run=True, defaults=facts)


@transaction.atomic
def keep_running(session: Session, *, actor: User) -> None:
    """Put an announced pause off. Without one, as after a double click, nothing changes."""
    lifecycle.require_owner(session, actor, "extend")
    session = timeline.lock_session(session.pk)
    if (run := session.runs.locked().filter(phase=RunPhase.RUNNING, parking="").first()) is None:
        raise lifecycle.WrongState(session, "kept running")
    watch = Watch.objects.filter(run=run).first()
    if watch is None or watch.pause_at is None:
        return
    if not (extra := extension(watch, limits_for(session.owner, session.group))):
        fate = _fate(parks=watch.parks)
        raise CannotKeepRunning(f"It has been kept running for as long as your policy allows. Use it, or it {fate}.")
    now, before = timezone.now(), {"pause_at": watch.pause_at}
    watch.kept_for = watch.kept_since_last_work + extra
    watch.kept_at, watch.kept_until = now, max(watch.pause_at, now) + extra
    audit.record("session.keep_running", session, actor=actor, before=before, after={"pause_at": watch.kept_until})
    until = format_moment(watch.kept_until, session.owner.zone)
    _call_off(run, watch, f"Its owner asked to keep it running until {until}")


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
    watch.parks, limits = deadline.parks, limits_for(session.owner, session.group)
    watch.save(update_fields=_DECIDED)
    remedy = "use it" if deadline.cause is Cause.IDLE else "use the GPU"
    if extension(watch, limits):
        remedy += " or press “Keep running”"
    news = f"{_fate(parks=deadline.parks)} at {format_moment(watch.pause_at, session.owner.zone)}"
    notice = f"{describe(deadline, now)} It {news}, unless you {remedy}."
    timeline.explain(session, notice)
    timeline.tell_owner(session, news, f"{notice} {_consequences(limits, parks=deadline.parks)}")


def _fate(*, parks: bool) -> str:
    return "will be parked" if parks else "will pause"


def _consequences(limits: Limits, *, parks: bool) -> str:
    if not parks:
        return "What is in memory will be lost; your files are kept."
    kept = "What is in memory is kept, and its GPU is not billed. Running a cell or pressing “Resume” brings it back."
    timeout = limits.parked_timeout
    return f"{kept} After {format_duration(timeout)} parked, it pauses." if timeout else kept


def _park(run: Run, deadline: Deadline, now: datetime) -> None:
    _note_reclaimed(run, deadline, now)
    steps.begin(run, ParkCause(deadline.cause), describe(deadline, now))


def _pause(run: Run, deadline: Deadline, now: datetime) -> None:
    _note_reclaimed(run, deadline, now)
    runs.interrupt(run, StopCause(deadline.cause), describe(deadline, now))


def _note_reclaimed(run: Run, deadline: Deadline, now: datetime) -> None:
    last_moment = planned_stops.runtime_deadline(run)
    runtime_left = max(last_moment - now, timedelta()) if last_moment else None
    facts = {"cause": deadline.cause, "runtime_left": runtime_left, "parked": deadline.parks}
    Reclamation.objects.create(run=run, quiet_since=deadline.since, **facts)


def _why_called_off(case: Case) -> str:
    if case.watch.trail.verdict is Verdict.UNKNOWN:
        return "Its use cannot be measured just now"
    is_exempt = case.watch.trail.verdict is Verdict.IDLE and case.deadline is None
    return "Its policy has changed" if is_exempt else "It is in use again"


def _call_off(run: Run, watch: Watch, why: str) -> None:
    what = "parking it" if watch.parks else "the pause"
    watch.pause_at, watch.cause, watch.parks = None, "", False
    watch.save(update_fields=_DECIDED)
    if run.phase == RunPhase.RUNNING and not run.parking:
        timeline.explain(run.session, f"{why}, so {what} is called off.")
