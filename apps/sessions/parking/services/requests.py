"""A person's request to park a session. The way back is `lifecycle.resume`."""

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core import suspension
from apps.core.errors import Refusal
from apps.sessions.models import Session
from apps.sessions.parking.eligibility import Eligibility
from apps.sessions.parking.services import returns, steps
from apps.sessions.services import lifecycle, timeline
from apps.sessions.states import ParkCause, RunPhase, State


class CannotPark(Refusal):
    code = "cannot_park"


@transaction.atomic
def park(session: Session, *, actor: User) -> None:
    """One that waits for its cards stops waiting. What only its runtime can know is in its reason a moment later."""
    suspension.refuse_if_suspended()
    session = timeline.lock_session(session.pk)
    run = session.runs.locked().filter(phase=RunPhase.RUNNING).first()
    if run is None:
        raise lifecycle.WrongState(session, "parked")
    if run.is_moving_back:
        raise lifecycle.WrongState(session, "parked", advice=" Wait until it is back on its cards.")
    reason = f"Parked by {lifecycle.who(session, actor)}."
    if session.state == State.RUNNING:
        if obstacle := Eligibility([run]).obstacle(run):
            raise CannotPark(f"“{session}” cannot be parked. {obstacle} Pause it instead.", reason=obstacle)
        steps.begin(run, ParkCause.REQUESTED, reason, actor=actor)
    elif session.state == State.RESUMING:
        returns.stop_waiting(run, f"{reason} It no longer waits for its cards.", actor=actor)
    elif session.state == State.PARKING:
        if (run.park_cause, run.cards_wanted_at) != (ParkCause.REQUESTED, None):
            audit.record("session.park", session, actor=actor, after={"reason": reason})
        run.park_cause, run.cards_wanted_at, run.cells_ask_since = ParkCause.REQUESTED, None, timezone.now()
        run.save(update_fields=["park_cause", "cards_wanted_at", "cells_ask_since"])
    else:
        return
    if actor != session.owner:
        timeline.tell_owner(session, "is being parked", f"{reason} What is in memory is kept. Resume it to go on.")
