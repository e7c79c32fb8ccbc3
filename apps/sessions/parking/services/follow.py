"""Making the runtime match a run's step of parking, and the row match what the runtime finds.

As in `reconcile`, no transaction is open while the runtime is asked, and any number of these can run side by side. An
answer counts only if the run is still at the step and turn at which it was asked. So whatever step gShare crashes in,
the next look finishes it or undoes it.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.core.errors import Refusal
from apps.core.tasks import nudge
from apps.core.wording import format_duration
from apps.fleet import runtimes
from apps.fleet.services import inventory
from apps.runtimes.parking.protocol import Parking, ParkStatus, Stage
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, NoAnswer, Rejected, RuntimeFailure
from apps.sessions.models import Allocation, Run, RunQuerySet
from apps.sessions.parking import cards
from apps.sessions.parking.services import returns, steps
from apps.sessions.services import lifecycle, timeline
from apps.sessions.states import ParkCause, ParkingStep, RunPhase, StopCause

logger = logging.getLogger(__name__)

SHORT_PATIENCE = timedelta(minutes=1)  # For what can be called off with no harm done.
EMPTYING_PATIENCE = timedelta(minutes=3)
TIME_TO_DECLINE = timedelta(seconds=2)  # A restore that is declined sooner than this is not billed.
BETWEEN_RESTORES = timedelta(seconds=15)
AFTER_GIVING_UP = timedelta(minutes=15)  # Others get their turn on the cards before it asks again by itself.
RESIZE_LEASE = timedelta(seconds=3 * REQUEST_TIMEOUT_SECONDS)
MOST_STEPS = 8  # In one task. A whole round trip has fewer.
HIGHEST_TURN = 2**30
_UNDER_WAY = (ParkingStep.PREPARING, ParkingStep.PARKING, ParkingStep.RESTORING)


def nudge_changing() -> None:
    for run_id in _reachable().filter(parking__in=_UNDER_WAY).values_list("pk", flat=True):
        nudge("follow_parking", run_id)


def nudge_resting() -> None:
    """For a cell whose wish got lost on the way, and for a limit that has yet to come down."""
    resting = _reachable().filter(Q(parking=ParkingStep.PARKED) | Q(parking="", parked_memory_mib__gt=0))
    for run_id in resting.values_list("pk", flat=True):
        nudge("follow_parking", run_id)


def follow(run_id: str) -> None:
    """Take as many steps as can be taken without waiting."""
    seen = None
    for _ in range(MOST_STEPS):
        run = _reachable().select_related("node__cluster", "session").defer("log_tail").filter(pk=run_id).first()
        if run is None or seen == (run.parking, run.parking_turn):
            return
        seen = run.parking, run.parking_turn
        if run.parking in _UNDER_WAY and run.parking_tried_at is None:
            _restart_patience(run)
        try:
            _take_step(run, runtimes.runtime_for(run.node.cluster).parking)
        except RuntimeFailure as error:
            logger.warning("Could not follow the parking of %s: %s", run.pk, error)
            _give_up_if_overdue(run, error)
            return


def _take_step(run: Run, parking: Parking) -> None:
    status = parking.status(run.ref)
    if status.stage is Stage.FAILED or status.turn > HIGHEST_TURN:
        _apply(run, steps.fail, status.reason)
    elif status.turn > run.parking_turn:  # The database was restored from a backup.
        _row(run).update(parking_turn=status.turn + 1)
    elif run.parking == ParkingStep.PREPARING:
        _prepare(run, parking, status)
    elif run.parking == ParkingStep.PARKING:
        _park(run, parking, status)
    elif run.parking == ParkingStep.PARKED:
        _attend(run, parking, status)
    elif run.parking == ParkingStep.RESTORING:
        _restore(run, parking, status)
    elif status.stage is Stage.PARKED:  # Likewise after a backup.
        _apply(run, steps.adopt)
    elif run.parked_memory_mib:
        with suppress(Rejected):  # Before Kubernetes 1.34 a limit cannot come down, so the memory stays reserved.
            _set_limit(run, parking, extra_mib=0)


def _prepare(run: Run, parking: Parking, status: ParkStatus) -> None:
    if status.reason and status.stage is Stage.RESIDENT:
        _apply(run, steps.call_off, status.reason)
        return
    try:
        cards.measure(run, parking)  # A park that nobody could confirm would only have to be undone.
        if (needed_mib := cards.host_mib(run, status)) > run.parked_memory_mib:
            _apply(run, steps.reserve_memory, needed_mib)
            run.refresh_from_db(fields=["parked_memory_mib"])
        if steps.waits_for_memory(run):
            if _has_taken(run, SHORT_PATIENCE + timedelta(seconds=settings.STOP_GRACE_SECONDS)):
                _apply(run, steps.call_off, "The spot work whose host memory it needs did not stop in time.")
            return
        is_raised = _set_limit(run, parking, extra_mib=run.parked_memory_mib)
    except Rejected as error:
        _apply(run, steps.call_off, str(error))
        return
    if is_raised:
        _apply(run, steps.commit)
    elif _has_taken(run, SHORT_PATIENCE):
        _apply(run, steps.call_off, f"{run.node} did not raise its memory limit in {format_duration(SHORT_PATIENCE)}.")


def _park(run: Run, parking: Parking, status: ParkStatus) -> None:
    if status.turn < run.parking_turn and _has_taken(run, SHORT_PATIENCE):
        _apply(run, steps.undo, "The order did not reach it in time.")
        return
    if status.turn < run.parking_turn or status.stage is Stage.RESIDENT:  # A repeat says again why it was declined.
        status = parking.park(run.ref, turn=run.parking_turn, host_mib=run.parked_memory_mib)
    if status.turn != run.parking_turn:
        return
    if status.stage is Stage.RESIDENT:
        _apply(run, steps.call_off, status.reason)
    elif status.stage is Stage.FAILED:
        _apply(run, steps.fail, status.reason)
    elif status.stage is not Stage.PARKED:
        _fail_if_stuck(run)
    elif cards.are_vacated(run, parking):
        _apply(run, steps.free_cards)
    elif _has_taken(run, EMPTYING_PATIENCE):
        _apply(run, steps.undo, "Its cards were not seen to be empty.")


def _attend(run: Run, parking: Parking, status: ParkStatus) -> None:
    """Hear a cell that waits for the cards, and tell it why it does."""
    is_back = status.stage is not Stage.PARKED  # After a backup, or by a program of its own.
    if not run.cards_wanted_at and (is_back or _asks_by_itself(run, parking, status)):
        _apply(run, _ask_for_cards)
    if (still_parked := _row(run).select_related("session").first()) is None:
        return
    if is_back and not _is_behind_stopping_work(run):
        _apply(run, steps.fail, "It went back onto cards that it had given up.")
    elif status.is_wanted:
        parking.explain_wait(run.ref, still_parked.session.reason)


def _asks_by_itself(run: Run, parking: Parking, status: ParkStatus) -> bool:
    if not run.restore_given_up_at:
        return status.is_wanted or _has_busy_kernel(run, status)
    # Each try puts its pause off, so one that can never come back must stop trying.
    if run.stop_cause == StopCause.PARKED_TOO_LONG or timezone.now() - run.restore_given_up_at < AFTER_GIVING_UP:
        return False
    is_unattended = run.job_id or run.park_cause == ParkCause.YIELD
    is_needed = is_unattended or status.is_wanted or _has_busy_kernel(run, status)
    return bool(is_needed) and not cards.why_no_room(run, parking, status)


def _has_busy_kernel(run: Run, status: ParkStatus) -> bool:
    """With work that slipped in ahead of the park. Older work would undo every park that was meant for it."""
    if run.cells_ask_since is None or run.job_id:
        return False
    age = status.cell_age_seconds
    is_new = age is not None and timezone.now() - timedelta(seconds=age) > run.cells_ask_since
    if not (is_new or run.park_cause == ParkCause.IDLE):  # An idle one had no busy kernel.
        return False
    try:
        return runtimes.runtime_for(run.node.cluster).activity(run.ref, secret=run.secret).busy_kernels > 0
    except RuntimeFailure:
        return False


def _is_behind_stopping_work(run: Run) -> bool:
    """A backup still has whoever had borrowed its cards on them, until that run has been found to be gone."""
    return Allocation.objects.held().filter(device__in=run.devices.all(), run__phase=RunPhase.STOPPING).exists()


def _ask_for_cards(run: Run) -> None:
    try:
        with transaction.atomic():
            lifecycle.ask_for_cards(run, "A cell or a program waits for its GPU.")
    except Refusal as refusal:
        timeline.explain(run.session, returns.why_refused(refusal))


def _restore(run: Run, parking: Parking, status: ParkStatus) -> None:
    """The GPU is billed from the order on, since from then on only the run itself says that it is not using it."""
    if status.stage is Stage.PARKED and not (run.cards_wanted_at or run.is_undoing_park):
        _withdraw_restore(run, parking)
        return
    since = timezone.now()
    if status.turn < run.parking_turn:
        if status.stage is Stage.PARKED:
            # A restore that does not fit ruins the process, so the books' word that there is room is not enough.
            if problem := cards.why_no_room(run, parking, status):
                _wait_for_room(run, parking, problem)
                return
            _restart_patience(run)
        since = timezone.now()
        status = _order_restore(run, parking, since)
    if status.stage is Stage.FAILED:
        _apply(run, steps.fail, status.reason)
    elif (status.turn, status.stage) == (run.parking_turn, Stage.RESIDENT):
        _apply(run, steps.mark_restored, since)
    elif (status.turn, status.stage) == (run.parking_turn, Stage.PARKED):
        _try_again_later(run, parking, status.reason)
    else:
        _bill_cards(run, since)
        _fail_if_stuck(run)


def _withdraw_restore(run: Run, parking: Parking) -> None:
    """A park of a later turn changes nothing in a parked run, but makes it ignore a restore that is on its way."""
    turn = run.parking_turn + 1
    if not cards.are_seen_in_use(run, parking):
        status = parking.park(run.ref, turn=turn, host_mib=run.parked_memory_mib)
        if (status.turn, status.stage) == (turn, Stage.PARKED):
            _apply(run, steps.free_unused_cards, turn)
            return
    if _has_taken(run, EMPTYING_PATIENCE):
        _apply(run, steps.fail, "It neither came back onto its cards nor left them.")


def _order_restore(run: Run, parking: Parking, now: datetime) -> ParkStatus:
    try:
        status = parking.restore(run.ref, turn=run.parking_turn)
    except NoAnswer:
        raise
    except RuntimeFailure:
        _bill_cards(run, now)  # It may have taken the order, and kept quiet.
        raise
    if status.stage is Stage.PARKED and timezone.now() - now > TIME_TO_DECLINE:
        _bill_cards(run, now)
    return status


def _bill_cards(run: Run, since: datetime) -> None:
    if run.parked_at:
        _apply(run, steps.bill_cards, since)
        run.refresh_from_db(fields=["parked_periods"])


def _try_again_later(run: Run, parking: Parking, problem: str) -> None:
    """It has declined, and only a new turn makes it try again."""
    if not (run.parked_at or run.is_undoing_park):
        _apply(run, steps.note_still_parked)
    _wait_or_give_up(run, parking, problem)
    if _has_taken(run, BETWEEN_RESTORES):
        _row(run).update(parking_turn=run.parking_turn + 1)


def _wait_for_room(run: Run, parking: Parking, problem: str) -> None:
    """A wait that is billed, as that of a park which is being undone is, can only end in a pause."""
    if run.parked_at:
        _restart_patience(run)
    elif _has_taken(run, steps.PATIENCE):
        _apply(run, steps.fail, problem)
        return
    _wait_or_give_up(run, parking, problem)


def _wait_or_give_up(run: Run, parking: Parking, problem: str) -> None:
    given_at = None if run.is_undoing_park else run.cards_given_at
    if given_at and timezone.now() - given_at >= steps.ROOM_PATIENCE:
        _apply(run, steps.give_up_restore, problem)
        return
    if (reason := f"Waiting to move its memory back. {problem}".strip()) != run.session.reason:
        _apply(run, lambda locked: timeline.explain(locked.session, reason))
    parking.explain_wait(run.ref, reason)


def _set_limit(run: Run, parking: Parking, *, extra_mib: int) -> bool:
    """Return whether it is in force. Under a lease, since a limit that came down late would kill a parked run."""
    now, row = timezone.now(), _row(run).filter(parked_memory_mib=run.parked_memory_mib)
    if not row.filter(Q(resizing_until=None) | Q(resizing_until__lte=now)).update(resizing_until=now + RESIZE_LEASE):
        return False
    our_lease = Run.objects.filter(pk=run.pk, resizing_until=now + RESIZE_LEASE)
    try:
        is_in_force = parking.set_memory_limit(run.ref, run.memory_mib + extra_mib)
    except Rejected:
        our_lease.update(resizing_until=None)
        raise
    if is_in_force and not extra_mib and row.update(parked_memory_mib=0):
        nudge("place_queued")
    our_lease.update(resizing_until=None)
    return is_in_force


def _fail_if_stuck(run: Run) -> None:
    if _has_taken(run, steps.PATIENCE):
        _apply(run, steps.fail, f"The driver did not finish in {format_duration(steps.PATIENCE)}.")


def _give_up_if_overdue(run: Run, error: RuntimeFailure) -> None:
    is_runs_fault = run.node.cluster.is_settled and not isinstance(error, NoAnswer)  # A silent cluster ends nothing.
    if run.parking == ParkingStep.PREPARING and _has_taken(run, SHORT_PATIENCE):
        _apply(run, steps.call_off, str(error))
    elif run.parking in _UNDER_WAY and _has_taken(run, steps.PATIENCE) and is_runs_fault:
        _apply(run, steps.fail, str(error))
    if run.parking and is_runs_fault:
        nudge("reconcile_run", run.pk)  # Its workload may be gone.


def _apply(run: Run, step: Callable[..., None], *arguments: object) -> None:
    with transaction.atomic():
        inventory.lock_fleet()
        with timeline.locked_run(run) as locked:
            if (locked.phase, locked.parking, locked.parking_turn) == (run.phase, run.parking, run.parking_turn):
                step(locked, *arguments)


def _restart_patience(run: Run) -> None:
    run.parking_tried_at = timezone.now()
    _row(run).update(parking_tried_at=run.parking_tried_at)


def _has_taken(run: Run, patience: timedelta) -> bool:
    return run.parking_tried_at is not None and timezone.now() - run.parking_tried_at > patience


def _row(run: Run) -> RunQuerySet:
    """The run, unless it has moved on."""
    return Run.objects.filter(pk=run.pk, phase=RunPhase.RUNNING, parking=run.parking, parking_turn=run.parking_turn)


def _reachable() -> RunQuerySet:
    """A cluster that does not answer is left until it reports again, so that it keeps no worker waiting."""
    return Run.objects.filter(phase=RunPhase.RUNNING, gpu_count__gt=0, node__cluster__last_error="")
