"""Making a run give way: parked where that works, or else told to save, stopped, and queued again.

Spot work yields at once, to whomever a queue pass names. Other work yields only at a time that it was told beforehand.
The caller holds the run's lock, and needs no other.
"""

from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from apps.core.tasks import for_each
from apps.core.wording import format_moment
from apps.scheduling.loans import Yielding
from apps.scheduling.victims import to_free_memory
from apps.sessions.capacity import Fleet
from apps.sessions.models import Run
from apps.sessions.parking import eligibility
from apps.sessions.parking.services import steps
from apps.sessions.services import billing, planned_stops, runs, timeline
from apps.sessions.states import ParkCause, RunPhase, StopCause

HOST_NOTICE = timedelta(minutes=5)
_TIME_TO_PARK = timedelta(seconds=90)  # The driver moves about a GiB in a second, and a large card has 80.
_UNDER_WAY = (RunPhase.STARTING, RunPhase.RUNNING)
_TOLD = ["yield_at", "yield_cause", "yield_may_park"]


def lead() -> timedelta:
    """How long before its cards are needed a run begins to yield: time to try parking, and then to save."""
    return _TIME_TO_PARK + timedelta(seconds=settings.STOP_GRACE_SECONDS)


def ask(run: Run, *, by: datetime, cause: StopCause, reason: str = "", may_park: bool = True) -> None:
    """Tell its owner that it must be off its cards by then, and see to that. Asking the same again changes nothing.

    Without `may_park` it is stopped, even if it is parked: its CPUs or its memory are needed too.
    """
    told = by - lead(), cause, may_park
    if run.phase not in _UNDER_WAY or (run.yield_at, run.yield_cause, run.yield_may_park) == told:
        return
    if may_park and not run.has_cards and by - lead() <= timezone.now():
        _forget(run)
        return
    run.yield_at, run.yield_cause, run.yield_may_park = told
    run.save(update_fields=_TOLD)
    notice = f"{planned_stops.describe(run.yield_at, cause, run)} {reason}".strip()
    timeline.note(run.session, notice)
    when = format_moment(run.yield_at, run.session.owner.zone)
    timeline.tell_owner(run.session, f"must give way at {when}", notice)


def call_off(run: Run, cause: StopCause) -> None:
    if run.yield_cause != cause:
        return
    was_ahead = run.phase in _UNDER_WAY and run.yield_at is not None and run.yield_at > timezone.now()
    _forget(run)
    if was_ahead:
        news = "It no longer has to give way."
        (timeline.note if run.parking or run.phase == RunPhase.STARTING else timeline.explain)(run.session, news)
        timeline.tell_owner(run.session, "need not give way", news)


def carry_out_due() -> None:
    """Again each second until the run is off its cards, so that a park that is refused ends in a stop."""
    due = Run.objects.filter(phase__in=_UNDER_WAY, yield_at__lte=timezone.now())
    for_each(due.values_list("pk", flat=True), _carry_out_if_due)


def carry_out(run: Run) -> None:
    """What it was asked."""
    if run.yield_may_park and not run.has_cards:
        _forget(run)
        return
    cause = StopCause(run.yield_cause)
    _drop_announcement(run, cause)
    yield_run(run, cause, planned_stops.afterwards(cause, run), may_park=run.yield_may_park)


def give_way(run: Run, how: Yielding) -> None:
    """For a victim of a queue pass. The caller may go on to lock wallets, but no other session."""
    if run.spot:
        needed = "cards" if how is Yielding.PARK or (run.gpu_count and run.has_cards) else "CPUs or memory"
        yield_run(run, StopCause.PREEMPTED, _why_spot_yields(needed), may_park=how is Yielding.PARK)
    elif run.phase == RunPhase.RUNNING and not (run.has_cards or run.host_needed_at):
        _note_host_needed(run, timezone.now() + HOST_NOTICE)


def free_memory_for(run: Run, memory_mib: int) -> bool:
    """Stop spot work, if that leaves a firm run this much more host memory. The caller also holds the fleet lock."""
    if run.spot or (machine := (fleet := Fleet.load()).machines.get(run.node_id)) is None:
        return False
    victims = to_free_memory(machine, fleet.loans.borrowers, memory_mib) or []
    for victim in Run.objects.unsettled().filter(session__in=[victim.borrower.id for victim in victims]):
        with timeline.locked_run(victim) as locked:
            yield_run(locked, StopCause.PREEMPTED, _why_spot_yields("host memory"), may_park=False)
    return bool(victims)


def spare(run: Run) -> None:
    """Nobody needs this parked run's part of the host any longer."""
    if run.host_needed_at:
        _note_host_needed(run, None)


def note_return(run: Run) -> None:
    """It has been given its cards again, so whatever it left them for is over."""
    if run.yield_may_park and run.yield_at and run.yield_at <= timezone.now():
        _forget(run)
    spare(run)


def yield_run(run: Run, cause: StopCause, reason: str, *, may_park: bool = True) -> None:
    """Begin now. It is safe to repeat, and has to be for a run that is being restored or whose park is refused."""
    if run.phase not in _UNDER_WAY:
        return
    if run.parking and run.has_cards and timezone.now() - _moving_since(run) > _TIME_TO_PARK:
        may_park, reason = False, f"{reason} Parking it took too long."  # What is in a run can hold that up at will.
    if may_park and (run.parking or not eligibility.why_not(run)):
        steps.begin(run, ParkCause.YIELD, reason, come_back=True)
    else:
        is_requeued = not (run.job_id or run.stays_put)
        runs.interrupt(run, cause, f"{reason} It resumes by itself when there is room." if is_requeued else reason)


def _moving_since(run: Run) -> datetime:
    """Off its cards or back onto them. A resume may have waited for hours before it was given them."""
    return max(filter(None, [run.session.state_changed_at, run.cards_given_at]))


def _why_spot_yields(needed: str) -> str:
    return f"It is spot work, and other work has the right to its {needed}."


def _carry_out_if_due(run_id: str) -> None:
    with timeline.locked_run(Run.objects.only("session").get(pk=run_id)) as run:
        if run.phase in _UNDER_WAY and run.yield_at and run.yield_at <= timezone.now():
            carry_out(run)


def _note_host_needed(run: Run, at: datetime | None) -> None:
    run.host_needed_at = at
    run.save(update_fields=["host_needed_at"])
    billing.tick(run.pk)  # Which announces the stop, or calls it off.


def _forget(run: Run) -> None:
    if run.yield_cause:
        _drop_announcement(run, StopCause(run.yield_cause))
        run.yield_at, run.yield_cause, run.yield_may_park = None, "", True
        run.save(update_fields=_TOLD)


def _drop_announcement(run: Run, cause: StopCause) -> None:
    """Or the billing tick would tell its owner that the stop is called off."""
    if run.planned_stop_at and run.stop_cause == cause:
        run.planned_stop_at, run.stop_cause = None, ""
        run.save(update_fields=["planned_stop_at", "stop_cause"])
