"""A run's steps off its cards, and the last one back. Each is given a locked run that is running.

```
on its cards → preparing → parking → parked → restoring → on its cards
                   └───────────┴── refused ──────────────────┘
```

One that finds no room, or stops waiting for it, goes from restoring back to parked.

`follow` asks the runtime, and calls these with what it has found.
"""

from datetime import datetime, timedelta

from django.db.models import F, Sum
from django.utils import timezone

from apps.accounts.models import User
from apps.core.amounts import format_memory
from apps.core.tasks import nudge
from apps.core.wording import format_duration
from apps.fleet.models import Node
from apps.fleet.services import inventory
from apps.sessions.idle.models import Reclamation, Watch
from apps.sessions.models import Run
from apps.sessions.parking.eligibility import Eligibility
from apps.sessions.parking.services import returns
from apps.sessions.services import billing, metering, runs, timeline, yielding
from apps.sessions.states import ParkCause, ParkingStep, RunPhase, State, StopCause

PATIENCE = timedelta(minutes=10)  # For one step. The driver moves about a GiB in a second.
LONG_WAIT = timedelta(minutes=2)  # Its owner may have turned to something else.
ROOM_PATIENCE = timedelta(minutes=5)  # Its cards are reserved meanwhile, and nobody pays for them.
UNSEEN_WORK = timedelta(minutes=2)  # The reaper may not have seen a cell that began this shortly before it parked.
_REFUSAL = ("park_refusal", "park_refused_at")


def begin(run: Run, cause: ParkCause, reason: str, *, come_back: bool = False, actor: User | None = None) -> None:
    """Begin to park a run that `eligibility` has nothing against. Needs no fleet lock, and does not wait.

    With `come_back`, it asks for its cards again as soon as it is parked. If it turns out that it cannot be parked, it
    goes back to having no step, `eligibility` says why, and the queue is nudged. A run that has a step is left to it.
    """
    if run.parking:
        return
    run.park_cause, run.cards_wanted_at = cause, timezone.now() if come_back else None
    run.parking_turn, run.park_refusal, run.park_refused_at = run.parking_turn + 1, "", None
    # Whoever parks a session knows of the cells that run already, and one that yields asks by itself.
    since = timezone.now() - (timedelta() if cause == ParkCause.REQUESTED else UNSEEN_WORK)
    run.cells_ask_since = None if cause == ParkCause.YIELD else since
    _go_to(run, ParkingStep.PREPARING, "park_cause", "cards_wanted_at", "cells_ask_since", "parking_turn", *_REFUSAL)
    Watch.objects.filter(run=run).update(pause_at=None, cause="", parks=False)  # What the reaper had announced.
    timeline.move(run.session, State.PARKING, reason, actor=actor, action="park")
    nudge("follow_parking", run.pk)


def adopt(run: Run) -> None:
    """It was found parked. If it may not be, it is restored, since calling the park off would leave it as it is."""
    refusal = Eligibility([run]).why_not(run)
    begin(run, ParkCause.REQUESTED, "It was found parked.")
    if refusal:
        undo(run, refusal)


def reserve_memory(run: Run, needed_mib: int) -> None:
    """Spot work gives up its own for a firm run, whose kernel would otherwise be lost. The caller locks the fleet."""
    node = Node.objects.get(pk=run.node_id)
    free_mib = max(0, _free_mib(node)) + run.parked_memory_mib
    if needed_mib > free_mib and not yielding.free_memory_for(run, needed_mib - run.parked_memory_mib):
        needed, free = format_memory(needed_mib), format_memory(free_mib)
        call_off(run, f"It needs {needed} of host memory, and {node} has {free} free.")
    elif needed_mib > run.parked_memory_mib:
        run.parked_memory_mib = needed_mib
        run.save(update_fields=["parked_memory_mib"])


def waits_for_memory(run: Run) -> bool:
    """What it has reserved is still in the hands of spot work that is stopping."""
    return run.node.runs.filter(spot=True, phase=RunPhase.STOPPING).exists() and _free_mib(run.node) < 0


def _free_mib(node: Node) -> int:
    used: int = node.runs.live().aggregate(mib=Sum(F("memory_mib") + F("parked_memory_mib"), default=0))["mib"]
    return node.memory_mib - node.foreign_memory_mib - used


def commit(run: Run) -> None:
    """Its limit has been raised, so the driver may be asked. The caller holds the fleet lock."""
    if problem := Eligibility([run]).obstacle(run):
        call_off(run, problem)
    else:
        _go_to(run, ParkingStep.PARKING)


def undo(run: Run, why: str) -> None:
    """Take back a park that may or may not have begun. A restore of a later turn settles it either way."""
    run.parking_turn, run.park_refusal, run.park_refused_at = run.parking_turn + 1, why, timezone.now()
    _go_to(run, ParkingStep.RESTORING, "parking_turn", *_REFUSAL)
    nudge("follow_parking", run.pk)


def call_off(run: Run, why: str) -> None:
    """It never left its cards."""
    run.park_refusal, run.park_refused_at, run.cards_wanted_at = why, timezone.now(), None
    _go_to(run, "", "cards_wanted_at", *_REFUSAL)
    Reclamation.objects.filter(run=run, is_dry_run=False, paused_at__gt=run.restored_at or run.created_at).delete()
    timeline.move(run.session, State.RUNNING, f"It could not be parked, and keeps running. {why}")
    nudge("place_queued")  # Whoever waits for its cards has to find another way.


def free_cards(run: Run) -> None:
    """Its cards have been seen to be empty. The caller holds the fleet lock."""
    session = run.session
    left_at = _seen_parked(run)
    _go_to(run, ParkingStep.PARKED)
    _unreserve(run)
    metering.end_stretch(run, left_at)
    why = session.reason
    timeline.move(session, State.PARKED, f"{why} Its memory is kept, and its GPU is not billed.")
    if run.cards_wanted_at:
        returns.begin_waiting(run, why if run.park_cause == ParkCause.YIELD else "It is needed again.")
    billing.tick(run.pk)  # Its hold and its limits have changed.
    nudge("place_queued")


def bill_cards(run: Run, since: datetime) -> None:
    """It has been told to move back, and may be using them."""
    metering.begin_stretch(run, since)
    billing.tick(run.pk)


def note_still_parked(run: Run) -> None:
    """It has declined a restore that was being billed."""
    if run.parked_at is None:
        metering.end_stretch(run, _seen_parked(run))
        billing.tick(run.pk)


def give_up_restore(run: Run, problem: str) -> None:
    """It has had its cards for `ROOM_PATIENCE`, and could not move onto them. It loses nothing."""
    if not run.cards_wanted_at:
        return
    run.restore_given_up_at = timezone.now()
    run.save(update_fields=["restore_given_up_at"])
    why = f"Its memory could not be moved back in {format_duration(ROOM_PATIENCE)}. {problem}".strip()
    reason = f"{why} It stays parked, with its memory, and gives up its cards. Resume it to try again."
    returns.stop_waiting(run, reason)
    timeline.tell_owner(run.session, "could not resume", reason)


def free_unused_cards(run: Run, turn: int) -> None:
    """It is still parked at a later turn than any restore's. The caller holds the fleet lock."""
    note_still_parked(run)
    run.parking_turn = turn
    _go_to(run, ParkingStep.PARKED, "parking_turn")
    _unreserve(run)
    billing.tick(run.pk)
    nudge("place_queued")


def mark_restored(run: Run, ordered_at: datetime) -> None:
    if run.is_undoing_park:
        call_off(run, run.park_refusal)
        return
    now = _now(run)
    if run.cards_wanted_at and now - run.cards_wanted_at > LONG_WAIT and not (run.job_id or run.spot):
        timeline.tell_owner(run.session, "has its cards back", "Its wait is over, and its GPU is billed again.")
    if was_called_off := run.session.state == State.PARKED:
        timeline.move(run.session, State.RESUMING, "Its memory had begun to move back already.")
    run.alive_at, run.cards_wanted_at = now, None
    is_to_park, run.restore_given_up_at = was_called_off and not run.restore_given_up_at, None
    _go_to(run, "", "alive_at", "cards_wanted_at", "restore_given_up_at")
    metering.begin_stretch(run, ordered_at)
    timeline.move(run.session, State.RUNNING, "Back on its cards, where it left off.")
    billing.tick(run.pk)
    nudge("place_queued")  # It may have to yield again.
    if is_to_park:
        begin(run, ParkCause.REQUESTED, "It had been told to stop waiting, so it is parked again.")


def fail(run: Run, why: str) -> None:
    """Its processes may be stuck for good, so it is paused."""
    doing = "Restoring" if run.parking == ParkingStep.RESTORING else "Parking"
    runs.interrupt(run, StopCause.PARKING_FAILED, f"{doing} it failed, and what was in memory is lost. {why}".strip())


def _unreserve(run: Run) -> None:
    if gpu := run.gpu:
        inventory.unreserve((card_id, gpu) for card_id in returns.home_of(run).card_ids)


def _seen_parked(run: Run) -> datetime:
    """Note the sign of life, and return where the bill for its GPU ends. Nobody pays for gShare's being away."""
    run.alive_at = now = _now(run)
    run.save(update_fields=["alive_at"])
    left_at = min(now, (run.parking_tried_at or now) + PATIENCE)
    return max(left_at, run.restored_at or left_at)


def _now(run: Run) -> datetime:
    """Never before what may have been posted, whichever worker's clock is ahead."""
    now = timezone.now()
    return max(now, run.alive_at or now)


def _go_to(run: Run, step: str, *also: str) -> None:
    run.parking, run.parking_tried_at = step, None
    run.save(update_fields=["parking", "parking_tried_at", *also])
