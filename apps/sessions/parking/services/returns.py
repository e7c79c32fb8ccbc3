"""A parked run's way back to its cards, as far as the queue decides it.

The caller holds the locks of the fleet, the session and the run. `give_cards` locks a wallet, so a caller that serves
several runs locks them all first.
"""

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.core.errors import Refusal
from apps.core.tasks import nudge
from apps.credits import services as credits
from apps.credits.models import Hold
from apps.credits.services import InsufficientCredit
from apps.fleet.services import inventory
from apps.scheduling.placement import Place
from apps.sessions import admission
from apps.sessions.allowances import Allowances
from apps.sessions.models import Run
from apps.sessions.services import metering, timeline
from apps.sessions.states import ParkingStep, State, StopCause


def home_of(run: Run) -> Place:
    return Place(run.node_id, tuple(run.allocations.values_list("device", flat=True)))


def want_cards(run: Run, why: str, *, actor: User | None = None) -> bool:
    """Raise what admission has against it, or return whether it has just begun to wait.

    One that is still being parked begins to wait once it is.
    """
    if run.cards_wanted_at or not run.parking:
        return False
    if not run.has_cards:
        admission.check_return(run, Allowances.for_one(run.session))
    run.cards_wanted_at, run.restore_given_up_at = timezone.now(), None
    run.save(update_fields=["cards_wanted_at", "restore_given_up_at"])
    if run.parking == ParkingStep.RESTORING and not run.is_undoing_park:  # It had only just stopped waiting.
        begin_waiting(run, why, actor=actor)
        return False
    if run.has_cards:
        timeline.note(run.session, f"{why} It asks for its cards back as soon as it is parked.")
        return False
    begin_waiting(run, why, actor=actor)
    return True


def begin_waiting(run: Run, why: str, *, actor: User | None = None) -> None:
    if run.stop_cause == StopCause.PARKED_TOO_LONG:
        run.planned_stop_at, run.stop_cause = None, ""
        run.save(update_fields=["planned_stop_at", "stop_cause"])
    timeline.move(run.session, State.RESUMING, f"{why} Asking for its cards back.", actor=actor, action="resume")
    nudge("follow_parking", run.pk)  # A cell that waits is told why.


def give_cards(run: Run) -> None:
    """Take the hold, and reserve its cards, on which the caller has found room. A refusal changes nothing."""
    try:
        with transaction.atomic():
            run.parking = ParkingStep.RESTORING
            _take_hold(run)
    except Refusal:
        run.parking = ParkingStep.PARKED
        raise
    if gpu := run.gpu:
        inventory.reserve((card_id, gpu) for card_id in home_of(run).card_ids)
    run.parking_turn, run.parking_tried_at, run.cards_given_at = run.parking_turn + 1, None, timezone.now()
    run.save(update_fields=["parking", "parking_turn", "parking_tried_at", "cards_given_at"])
    timeline.explain(run.session, "Moving its memory back onto its cards.")
    nudge("follow_parking", run.pk)


def refuse(run: Run, refusal: Refusal) -> None:
    """It may not have its cards now. It stays parked, and loses nothing."""
    stop_waiting(run, why_refused(refusal))
    timeline.tell_owner(run.session, "could not resume", f"{refusal.message} It stays parked, with its memory.")


def stop_waiting(run: Run, reason: str, *, actor: User | None = None) -> None:
    """Cards that it was given are freed by `follow`, once no restore can land on them."""
    run.cards_wanted_at = run.parking_tried_at = None
    if actor:  # A cell that is blocked in CUDA cannot be interrupted, so it would otherwise ask for ever.
        run.cells_ask_since = None
    run.save(update_fields=["cards_wanted_at", "parking_tried_at", "cells_ask_since"])
    if run.has_cards:
        nudge("follow_parking", run.pk)
    timeline.move(run.session, State.PARKED, reason, actor=actor, action="park" if actor else "")
    nudge("place_queued")  # Room may have been kept for it.


def why_refused(refusal: Refusal) -> str:
    """A group's admins read the reason, and what is in a wallet is not theirs to know."""
    why = "Its owner has too little credit." if isinstance(refusal, InsufficientCredit) else refusal.message
    return f"It cannot have its cards back. {why}"


def _take_hold(run: Run) -> None:
    """Admission read the wallet without its lock, and a billing tick may have got there since."""
    before, target = Hold.objects.get(pk=run.pk).amount_micros, metering.hold_target(run)
    if (held := credits.hold_up_to(run.wallet_id, run.pk, target)) < target:
        raise InsufficientCredit(admission.HOLD_PURPOSE, needed_micros=target - before, available_micros=held - before)
