"""Giving sessions hardware. Everything here runs under the fleet lock."""

import logging
from datetime import timedelta
from functools import partial

from django.conf import settings
from django.db import OperationalError, transaction
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import load_zones
from apps.core import suspension
from apps.core.errors import Refusal
from apps.core.tasks import nudge
from apps.core.wording import format_moment
from apps.credits.errors import OverBudget
from apps.credits.services import InsufficientCredit
from apps.fleet.services import inventory
from apps.notifications.services import notify_super_admins
from apps.scheduling.placement import Impossible, Place, Wait
from apps.scheduling.queue import Outcome, QueuePass
from apps.scheduling.victims import MakeRoom
from apps.sessions import admission, prospects
from apps.sessions.capacity import Fleet
from apps.sessions.models import LearnedDemand, Reservation, Run, Session
from apps.sessions.services import handovers, refused_pods, starts, timeline
from apps.sessions.states import RunPhase, State
from apps.sessions.waiting import WAITING_FOR_CREDIT, WAITING_FOR_QUOTA, WAITING_STATES, Queue, Stints
from apps.sessions.workspaces import full_disk

logger = logging.getLogger(__name__)

LONG_STALL = timedelta(hours=2)
_OUR_FAULT = "gShare failed to start it. The cause is in the server's log. Resume tries again."


def join(session: Session, decision: Place | Wait, fleet: Fleet) -> None:
    """Start a session that was just admitted, unless it has to wait or it is someone else's turn."""
    if suspension.is_suspended():
        timeline.explain(session, suspension.EXPLANATION)
    elif isinstance(decision, MakeRoom):
        _run_pass(fleet, newcomer=session.pk)
    elif isinstance(decision, Wait):
        timeline.explain(session, admission.why_waiting(session, decision))
    elif Session.objects.filter(state__in=WAITING_STATES).exclude(pk=session.pk).exists():
        _run_pass(fleet, newcomer=session.pk)
    else:
        starts.start_all({session: decision}, fleet)
    fleet.demand.learn(fleet.request_of(session))
    LearnedDemand.objects.update_or_create(defaults={"state": fleet.demand.to_json()})
    session.refresh_from_db()
    if session.state == State.QUEUED:
        timeline.keep_price(session, session.asking_price)


@transaction.atomic
def place_returning(run: Run) -> None:
    """Give a parked run that has just asked for them its cards, or have room made on them."""
    if suspension.is_suspended():
        return
    inventory.lock_fleet()
    fleet = Fleet.load()
    if run.spot:
        _run_pass(fleet)
    else:
        queue = Queue.of_firm_returns(fleet)
        outcome = _decide(queue)
        handovers.carry_out(handovers.lock(queue, outcome), queue, outcome)


def place_queued() -> None:
    has_notice = Run.objects.filter(phase=RunPhase.RUNNING, host_needed_at__isnull=False)  # It may be for nobody now.
    if Session.objects.filter(state__in=WAITING_STATES).exists() or has_notice.exists():
        with transaction.atomic():
            inventory.lock_fleet()
            _run_pass(Fleet.load())


def restart_in(session: Session, place: Place) -> None:
    """Give a session the place that its last run freed in this same transaction."""
    fleet = Fleet.load().narrowed_to(place)
    if not isinstance(fleet.decide(session), Place):
        reason = "Its place can no longer be used, so it is waiting for another."
        timeline.move(session, State.QUEUED, reason)
        timeline.tell_owner(session, "could not restart where it was", f"{reason} Your files are kept.")
        timeline.keep_price(session, session.asking_price)
        return
    try:
        admission.admit(session, fleet)
        starts.start_all({session: place}, fleet)
    except Refusal as refusal:
        turn_away(session, refusal)


def _decide(queue: Queue) -> Outcome:
    reserve_after = timedelta(seconds=settings.RESERVE_AFTER_SECONDS)
    queue_pass = QueuePass(queue.fleet.book, queue.share, queue, Stints(), reserve_after, timezone.now())
    return queue_pass.run(queue.tickets.values())


def _run_pass(fleet: Fleet, *, newcomer: str = "") -> None:
    queue = Queue.load(fleet)
    outcome = _decide(queue)
    reasons, refusals = _explanations(queue, outcome)
    reasons = {session: reason for session, reason in reasons.items() if reason != session.reason}
    places = {queue.sessions[pk]: place for pk, place in outcome.started.items() if pk not in queue.returning}

    # Pausing and terminating do not wait for the fleet lock. Each of them nudges another pass.
    still_queued = _lock_if_queued([*places, *reasons, *refusals])
    runs = handovers.lock(queue, outcome, with_notices=True)
    _keep_reservations(fleet)
    _explain({session: reason for session, reason in reasons.items() if session.pk in still_queued}, outcome)
    for session, refusal in refusals.items():
        if session.pk in still_queued:
            turn_away(session, refusal)
    handovers.carry_out(runs, queue, outcome)
    handovers.spare_the_rest(runs, outcome)
    started = _start({session: place for session, place in places.items() if session.pk in still_queued}, fleet)
    _announce([session for session in started if session.pk != newcomer])
    transaction.on_commit(partial(prospects.remember, queue.order_of(outcome.blocked)))


def _explanations(queue: Queue, outcome: Outcome) -> tuple[dict[Session, str], dict[Session, Refusal]]:
    """Why each of the rest waits, or else why it is turned away."""
    reasons = {queue.sessions[pk]: room.reason for pk, room in outcome.making_room.items() if pk not in queue.returning}
    refusals = {}
    booked_out = [pk for pk, wait in outcome.blocked.items() if isinstance(wait, Wait) and wait.booked_until]
    load_zones([queue.sessions[pk].owner for pk in booked_out])
    for session_id in [*outcome.blocked, *sorted(outcome.disallowed)]:
        if session_id in queue.returning:
            continue
        session = queue.sessions[session_id]
        refusal = queue.refusal_of(session)
        if queue.is_locked_out(session_id):
            reasons[session] = admission.WORKSPACE_LOCKED.reason
        elif isinstance(refusal, admission.QuotaInUse):
            reasons[session] = WAITING_FOR_QUOTA
        elif session_id in outcome.blocked:  # Credit matters only when there is room: it may be fine again by then.
            reasons[session] = _why_blocked(session, outcome.blocked[session_id], queue.fleet)
        elif refusal:
            refusals[session] = refusal
    return reasons, refusals


def _why_blocked(session: Session, decision: Wait | Impossible, fleet: Fleet) -> str:
    if fleet.full_disk.blocks(session):
        return full_disk.WAITING.reason
    if reservation := fleet.book.held.get(session.pk):
        node = fleet.machines[reservation.place.machine_id].name
        reason = f"Room on {node} is reserved for it. It starts when what runs there has ended, or sooner elsewhere."
        return admission.why_waiting(session, decision, reason)
    shuns = fleet.shunned.get(session.pk, {})
    refused_by = [node_id for node_id, shun in shuns.items() if shun.refusal and node_id in fleet.machines]
    if refused_by and isinstance(decision, Wait):
        node_id = min(refused_by, key=lambda node_id: shuns[node_id].until)
        node, again_at = fleet.machines[node_id].name, format_moment(shuns[node_id].until, session.owner.zone)
        return (
            f"{decision.reason} {node} would not take it, and is left alone until {again_at}. {shuns[node_id].refusal}"
        )
    return admission.why_waiting(session, decision)


def _lock_if_queued(sessions: list[Session]) -> set[str]:
    rows = Session.objects.filter(pk__in=[session.pk for session in sessions], state=State.QUEUED)
    return set(rows.locked().values_list("pk", flat=True))


def _keep_reservations(fleet: Fleet) -> None:
    wanted = [
        Reservation(
            session_id=held.ticket_id,
            node_id=held.place.machine_id,
            device_ids=list(held.place.card_ids),
            made_at=held.made_at,
        )
        for held in fleet.book.held.values()
    ]
    if {(row.pk, row.made_at) for row in wanted} != set(Reservation.objects.values_list("pk", "made_at")):
        _tell_of_stalls(fleet)
        Reservation.objects.all().delete()
        Reservation.objects.bulk_create(wanted)


def _tell_of_stalls(fleet: Fleet) -> None:
    """A reservation is made anew each time its wait has doubled, so these notices grow rarer."""
    for row in fleet.reservations:
        held = fleet.book.held.get(row.pk)
        if held and held.made_at - row.made_at >= LONG_STALL:
            since = format_moment(row.session.state_changed_at, timezone.get_default_timezone())
            notify_super_admins(
                f"A reservation keeps room on {fleet.machines[held.place.machine_id].name} closed",
                f"{row.session.owner}'s “{row.session}” has waited since {since}. "
                "What it has reserved stays unused until the sessions in its way end. Pause it or them, or set a "
                "maximum runtime.",
                path=reverse("admin:gpu_sessions_reservation_changelist"),
            )


def _explain(reasons: dict[Session, str], outcome: Outcome) -> None:
    timeline.explain_all(reasons)
    stranded = [
        session
        for session in reasons
        if isinstance(decision := outcome.blocked.get(session.pk), Impossible) and decision.reason == session.reason
    ]
    timeline.tell_owners({s: f"{s.reason} It stays queued, for free." for s in stranded}, "has nowhere to run")


def _start(places: dict[Session, Place], fleet: Fleet) -> list[Session]:
    """Return those that started. If the batch fails it is halved, until the bad row stands alone."""
    sessions = list(places)
    try:
        if sessions:
            starts.start_all(places, fleet)
    except OperationalError:
        raise  # The database's trouble is no session's fault.
    except Exception as error:
        if len(sessions) > 1:
            halves = sessions[: len(sessions) // 2], sessions[len(sessions) // 2 :]
            return [started for half in halves for started in _start({s: places[s] for s in half}, fleet)]
        if not isinstance(error, Refusal):
            logger.exception("Could not start %s", sessions[0].pk)
        # Left in the queue, it would win the same place in every pass.
        turn_away(sessions[0], error if isinstance(error, Refusal) else Refusal(_OUR_FAULT))
        nudge("place_queued")
        return []
    return sessions


def _announce(started: list[Session]) -> None:
    retrying = refused_pods.retrying(started)
    waited = [session for session in started if session.pk not in retrying and not session.job_id]
    timeline.tell_owners(dict.fromkeys(waited, "Its wait is over. It is billed from when it is ready."), "is starting")


def is_about_credit(refusal: Refusal) -> bool:
    return isinstance(refusal, InsufficientCredit | OverBudget)


def turn_away(session: Session, refusal: Refusal) -> None:
    if is_about_credit(refusal) and session.job and session.job.sweep_id:
        timeline.explain(session, WAITING_FOR_CREDIT)  # Or each of its sweep's jobs would fail in turn.
        return
    # A group's admins read the reason, and what is in a wallet is not theirs to know.
    is_private = isinstance(refusal, InsufficientCredit)
    reason = "Its owner has too little credit to start it." if is_private else refusal.message
    timeline.come_to_rest(session, reason, start_failed=True)
    if not session.job_id:  # A job's owner is told when it is judged.
        timeline.tell_owner(session, "could not start", refusal.message)
