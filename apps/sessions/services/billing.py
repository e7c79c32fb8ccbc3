"""The billing tick: post what is due, keep the hold, and announce or carry out planned stops."""

import logging
from datetime import timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Prefetch
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.catalog.policies import Rulebook
from apps.core import suspension
from apps.core.models import save_all
from apps.core.tasks import for_each
from apps.credits import services as credits
from apps.fleet.models import Node
from apps.sessions.models import Run, Session
from apps.sessions.services import lifecycle, metering, planned_stops, time_limits, timeline
from apps.sessions.states import RunPhase
from apps.sessions.stop_conditions import Circumstances

logger = logging.getLogger(__name__)

BATCH_SIZE = 500  # In one transaction, which on SQLite keeps every other writer waiting.
POSTINGS_PER_TICK = 200  # Some seconds' work.
TICKS_TO_CATCH_UP = 50  # However many runs there are. An hour has 240.
_TICK_COLUMNS = (
    *("node", "job", "posted_until", "charged_micros", "admin_deadline", "time_limit", "seen_at", "cards_wanted_at"),
    *("spot", "yield_at", "yield_cause", "yield_may_park", "host_needed_at"),
    *("session__owner", "session__group", "session__cluster", "session__runtime_used", "session__job"),
    *("session__job_time_limit", "session__state_changed_at"),
)
ADMIN_NOTICE = timedelta(minutes=10)


class _Covered(NamedTuple):
    run_id: str
    is_posting_due: bool


def tick_all() -> None:
    """Most runs need only a larger hold, which is done in bulk, and some a posting. The rest get a `tick` each."""
    running = Run.objects.filter(phase=RunPhase.RUNNING)
    if not (run_ids := list(running.order_by("wallet").values_list("pk", flat=True))):
        return
    circumstances = Circumstances(running, Rulebook.for_everyone())
    covered: list[_Covered] = []
    for start in range(0, len(run_ids), BATCH_SIZE):
        try:
            covered += _cover_uneventful(run_ids[start : start + BATCH_SIZE], circumstances)
        except Exception:
            logger.exception("A batch of the billing tick failed, so its runs are taken one by one")
    done = {each.run_id for each in covered}
    for_each((run_id for run_id in run_ids if run_id not in done), tick)
    # At a month's end every run is due. Its hold covers the cost, so a posting can wait for a later tick.
    due = [each.run_id for each in covered if each.is_posting_due]
    for_each(due[: max(POSTINGS_PER_TICK, len(run_ids) // TICKS_TO_CATCH_UP)], _post)


def tick_overdue() -> None:
    """Carry out planned stops on time, without waiting for the next full tick."""
    overdue = Run.objects.filter(phase=RunPhase.RUNNING, planned_stop_at__lte=timezone.now())
    for_each(overdue.values_list("pk", flat=True), tick)


def tick(run_id: str) -> None:
    with timeline.locked_run(Run.objects.get(pk=run_id)) as run:
        if run.phase != RunPhase.RUNNING:
            return
        rules = Rulebook.for_one(run.session.owner, run.session.group)
        limit = planned_stops.first_limit(run, Circumstances(Run.objects.filter(pk=run.pk), rules), timezone.now())
        metering.post_due(run)
        metering.move_limit(run, limit.at if limit else None)
        time_limits.nudge_if_outdated(run, rules)
        planned_stops.review(run, limit, funded_until=metering.keep_hold(run))


def _post(run_id: str) -> None:
    with timeline.locked_run(Run.objects.only("session").get(pk=run_id)) as run:
        if run.phase == RunPhase.RUNNING:
            metering.post_due(run)


@transaction.atomic
def _cover_uneventful(run_ids: list[str], circumstances: Circumstances) -> list[_Covered]:
    """Top up the holds of runs with no stop ahead. It waits for no lock, so it cannot deadlock."""
    rows = Run.objects.filter(pk__in=run_ids, phase=RunPhase.RUNNING, planned_stop_at=None).order_by()
    runs = (
        rows.select_for_update(of=["self"], skip_locked=True, no_key=True)
        .select_related("session")
        .only(*Run.COST_COLUMNS, *_TICK_COLUMNS)
        .prefetch_related(
            Prefetch("node", Node.objects.only("drain_at", "drain_mode")),
            Prefetch("session__owner", User.objects.only("is_active", "is_super_admin")),
            "session__cluster",
            "session__group__organization",
        )
    )
    now, uneventful, moved = timezone.now(), [], []
    for run in runs:
        limit = planned_stops.first_limit(run, circumstances, now)
        if planned_stops.is_near(limit, now) or (run.limit_at and run.limit_at <= now):
            continue
        uneventful.append(run)
        time_limits.nudge_if_outdated(run, circumstances.rules)
        if run.limit_at != (limit_at := limit.at if limit else None):
            run.limit_at = limit_at
            moved.append(run)
    save_all(moved, ["limit_at"])
    resized = credits.resize_holds({run.pk: metering.hold_target(run) for run in uneventful})
    return [_Covered(run.pk, metering.is_posting_due(run)) for run in uneventful if run.pk in resized]


@transaction.atomic
def pause_with_notice(session: Session, *, actor: User) -> None:
    suspension.refuse_if_suspended()
    session = timeline.lock_session(session.pk)
    run = session.runs.filter(phase=RunPhase.RUNNING).first()
    if run is None:
        raise lifecycle.WrongState(session, "given notice")
    if run.admin_deadline is None:
        audit.update(run, {"admin_deadline": timezone.now() + ADMIN_NOTICE}, actor=actor)
        tick(run.pk)
