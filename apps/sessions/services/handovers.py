"""What a queue pass does to runs that exist: parked ones get their cards back, and victims yield.

The caller holds the fleet lock.
"""

import logging
from collections.abc import Callable, Mapping
from functools import partial

from django.db import OperationalError, transaction

from apps.core.errors import Refusal
from apps.scheduling.loans import Yielding
from apps.scheduling.queue import Outcome
from apps.sessions import admission
from apps.sessions.bookings.services import warnings
from apps.sessions.models import Run, Session
from apps.sessions.parking.services import returns
from apps.sessions.services import timeline, yielding
from apps.sessions.states import RunPhase
from apps.sessions.waiting import WAITING_FOR_QUOTA, Queue

logger = logging.getLogger(__name__)

LockedRuns = Mapping[str, Run]  # By session.


def lock(queue: Queue, outcome: Outcome, *, with_notices: bool = False) -> LockedRuns:
    """All that the pass may change, since none can be locked after a wallet. Most that wait on are left alone."""
    changing = {pk for pk in queue.returning if _why_waiting(pk, queue, outcome) != queue.sessions[pk].reason}
    changing |= _victims(outcome).keys()
    if with_notices and queue.fleet.loans:
        warned = Run.objects.filter(phase=RunPhase.RUNNING, host_needed_at__isnull=False)
        changing.update(warned.values_list("session", flat=True))
    if not changing:
        return {}
    sessions = Session.objects.filter(pk__in=changing).with_related().locked().in_bulk()
    runs = {run.session_id: run for run in Run.objects.unsettled().filter(session__in=sessions).locked()}
    for session_id, run in runs.items():
        run.session = sessions[session_id]
    return runs


def carry_out(runs: LockedRuns, queue: Queue, outcome: Outcome) -> None:
    victims = _victims(outcome)
    for session_id, run in runs.items():
        if session_id in victims:
            _by_itself(run, partial(yielding.give_way, how=victims[session_id]))
        # It may have been paused or parked again since the queue was read, or have been stopped just now.
        if session_id in queue.returning and run.phase == RunPhase.RUNNING and run.cards_wanted_at:
            _by_itself(run, partial(_answer, queue=queue, outcome=outcome))


def spare_the_rest(runs: LockedRuns, outcome: Outcome) -> None:
    """After a pass over the whole queue: a notice that it did not repeat is for nobody."""
    victims = _victims(outcome)
    for session_id, run in runs.items():
        if session_id not in victims:
            _by_itself(run, yielding.spare)


def _victims(outcome: Outcome) -> dict[str, Yielding]:
    """One that has to be parked for one request and stopped for a later one is stopped."""
    return {victim.borrower.id: victim.how for room in outcome.making_room.values() for victim in room.victims}


def _answer(run: Run, queue: Queue, outcome: Outcome) -> None:
    session_id = run.session_id
    if session_id in outcome.started:
        try:
            returns.give_cards(run)
        except Refusal as refusal:
            returns.refuse(run, refusal)
        else:
            yielding.note_return(run)
        warnings.tell_newcomers([run])
    elif reason := _why_waiting(session_id, queue, outcome):
        timeline.explain(run.session, reason)
    elif objection := queue.refusal_of(queue.sessions[session_id]):
        returns.refuse(run, objection)


def _why_waiting(session_id: str, queue: Queue, outcome: Outcome) -> str | None:
    """None if it has its cards, or is refused them. Nobody would ask again for a job, so that waits for quota."""
    if decision := outcome.making_room.get(session_id) or outcome.blocked.get(session_id):
        return admission.why_waiting(queue.sessions[session_id], decision)
    session = queue.sessions[session_id]
    may_wait = session_id in outcome.disallowed and (session.spot or session.job_id)
    return WAITING_FOR_QUOTA if may_wait and isinstance(queue.refusal_of(session), admission.QuotaInUse) else None


def _by_itself(run: Run, step: Callable[[Run], None]) -> None:
    try:
        with transaction.atomic():
            step(run)
    except OperationalError:
        raise  # The database's trouble is no run's fault.
    except Exception:
        logger.exception("A queue pass could not deal with %s", run.pk)
        run.refresh_from_db()
