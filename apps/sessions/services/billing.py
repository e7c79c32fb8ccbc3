"""The billing tick: post what is due, keep the hold, and announce or carry out planned stops."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.tasks import for_each
from apps.sessions.models import Run, Session
from apps.sessions.services import metering, planned_stops, timeline
from apps.sessions.services.lifecycle import WrongState
from apps.sessions.states import RunPhase

ADMIN_NOTICE = timedelta(minutes=10)


def tick_all() -> None:
    for_each(Run.objects.filter(phase=RunPhase.RUNNING).values_list("pk", flat=True), tick)


def tick_overdue() -> None:
    """Carry out planned stops on time, without waiting for the next full tick."""
    overdue = Run.objects.filter(phase=RunPhase.RUNNING, planned_stop_at__lte=timezone.now())
    for_each(overdue.values_list("pk", flat=True), tick)


def tick(run_id: str) -> None:
    with timeline.locked_run(Run.objects.get(pk=run_id)) as run:
        if run.phase == RunPhase.RUNNING:
            metering.post_due(run)
            planned_stops.review(run, funded_until=metering.keep_hold(run))


@transaction.atomic
def pause_with_notice(session: Session, *, actor: User) -> None:
    session = timeline.lock_session(session.pk)
    run = session.runs.filter(phase=RunPhase.RUNNING).first()
    if run is None:
        raise WrongState(session, "given notice")
    if run.admin_deadline is None:
        audit.update(run, {"admin_deadline": timezone.now() + ADMIN_NOTICE}, actor=actor)
        tick(run.pk)
