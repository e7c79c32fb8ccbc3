"""A run's steps forward. Each is given a locked run, and does nothing if the run is past it."""

from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from apps.core.tasks import nudge
from apps.fleet.services import inventory
from apps.scheduling.placement import Place
from apps.sessions.models import Job, Run, RunQuerySet, Session
from apps.sessions.projects.limits import MOST_LEFT_WORKSPACES
from apps.sessions.services import job_output, metering, queue, refused_pods, timeline
from apps.sessions.states import MOVING_CAUSES, JobState, RunPhase, State, StopCause
from apps.sessions.stop_plans import retention_hours


def note_signs_of_life(runs: RunQuerySet, alive_at: datetime) -> None:
    """The one step that needs no lock, since it only ever moves a time forward."""
    alive_at = min(alive_at, timezone.now())  # It may come from a node's clock.
    runs.unsettled().filter(Q(alive_at=None) | Q(alive_at__lt=alive_at)).update(alive_at=alive_at)


def mark_ready(run: Run, relay_address: str) -> None:
    """The bill starts now, when its owner can open it, even if the app was up a little earlier.

    A job's starts when its command did, which `note_job_began` has recorded by now.
    """
    if run.phase == RunPhase.STARTING:
        if not run.job_id:
            refused_pods.announce_if_overdue(run)
            _keep_model(run)
        run.phase, run.relay_address, run.alive_at = RunPhase.RUNNING, relay_address, timezone.now()
        run.ready_at = run.ready_at or run.alive_at
        run.limit_at = _first_limit_at(run, run.ready_at)
        run.save(update_fields=["phase", "relay_address", "ready_at", "alive_at", "limit_at"])
        timeline.move(run.session, State.RUNNING, "Running a job." if run.job_id else "Ready to open.")
        if run.job_id:
            Job.objects.filter(pk=run.job_id).update(state=JobState.RUNNING)
            nudge("release_jobs")  # It has left the queue, so its sweep may send another.


def _keep_model(run: Run) -> None:
    """Models differ in memory and price, so a session must not come back on another that its owner never named."""
    session = run.session
    if session.keeps_next_model and run.offering:
        session.offering, session.offerings, session.keeps_next_model = run.offering, [run.offering], False
        session.save(update_fields=["offering", "keeps_next_model"])
        session.other_offerings.clear()


def note_job_began(run: Run, started_at: datetime) -> None:
    """Needs no lock either. A short job may be over before it is ever seen to run."""
    started_at = min(max(started_at, run.created_at), timezone.now())  # It may come from a node's clock.
    unready = Run.objects.unsettled().filter(pk=run.pk, ready_at=None)
    unready.update(ready_at=started_at, limit_at=_first_limit_at(run, started_at))


def begin_stop(run: Run, cause: StopCause) -> None:
    if run.phase in (RunPhase.STARTING, RunPhase.RUNNING):
        run.phase, run.stop_cause, run.stopped_at = RunPhase.STOPPING, cause, timezone.now()
        run.planned_stop_at = None
        run.save(update_fields=["phase", "stop_cause", "stopped_at", "planned_stop_at"])
        nudge("reconcile_run", run.pk)


def interrupt(run: Run, cause: StopCause, reason: str) -> None:
    """Pause a session for a reason that is not a person's request, and tell its owner."""
    if run.phase in (RunPhase.STARTING, RunPhase.RUNNING):
        begin_stop(run, cause)
        timeline.move(run.session, State.PAUSING, reason)
        if run.job_id:
            return  # Its owner is told once, when the job is judged.
        if cause == StopCause.DEVICE_FAULT:
            timeline.tell_owner(run.session, "has to leave a faulty device", f"{reason} Your files are kept.")
        elif cause != StopCause.UNSCHEDULABLE:  # That only makes the start take longer.
            news = "was paused" if run.ready_at else "could not start"
            timeline.tell_owner(run.session, news, f"{reason} Your files are kept.")


def mark_lost(run: Run) -> None:
    """End the bill, hold and quota of a run on a dead node. It keeps its card: it may still be using it."""
    if run.is_settled:
        return
    reason = _why_lost(run)
    interrupt(run, StopCause.FAULT, reason)
    _settle(run, RunPhase.LOST)
    if run.session.state == State.STARTING:  # It was restarting.
        timeline.move(run.session, State.PAUSING, reason)
        timeline.tell_owner(run.session, "could not restart", f"{reason} Your files are kept.")
    _finish_stop(run)
    nudge("place_queued")  # Its owner's quota is free again.


def release(run: Run) -> None:
    """Free the hardware of a run that is known to be gone. The caller holds the fleet lock."""
    if run.phase not in (RunPhase.STOPPING, RunPhase.LOST):
        return
    was_lost = run.phase == RunPhase.LOST
    _settle(run, RunPhase.ENDED)
    if was_lost:
        job_output.mark_next_attempt(run, _why_lost(run))
    place = Place(run.node_id, tuple(run.allocations.values_list("device", flat=True)))
    if run.has_cards and (gpu := run.gpu):
        inventory.unreserve((card_id, gpu) for card_id in place.card_ids)
    session = run.session
    if session.state == State.STARTING:
        queue.restart_in(session, place)
    elif not was_lost:
        _untie_if_never_run(session)
        _finish_stop(run)
    nudge("place_queued")


def finish_terminating(session: Session) -> None:
    if (hours := retention_hours(session)) is not None:
        session.purge_due_at = timezone.now() + timedelta(hours=hours)
        if session.group.archived_at and (hours or not session.is_throwaway):
            session.purge_due_at = session.group.files_kept_until  # As everyone was told.
        session.save(update_fields=["purge_due_at"])
        if session.is_throwaway and not hours:
            nudge("purge_workspace", session.pk)
        elif session.is_throwaway:
            _erase_surplus_throwaways(session)
    timeline.move(session, State.TERMINATED, session.reason)


def _erase_surplus_throwaways(latest: Session) -> None:
    """Those of cancelled jobs go first, so that one cancel does not push out what a killed job left."""
    now, cancelled = timezone.now(), Job.objects.filter(session=OuterRef("pk"), is_called_off=True)
    kept = Session.objects.filter(owner=latest.owner_id, is_throwaway=True, purge_due_at__gt=now)
    by_worth = kept.order_by(Exists(cancelled), "-purge_due_at", "-pk")
    for session_id in list(by_worth.values_list("pk", flat=True)[MOST_LEFT_WORKSPACES:]):
        kept.filter(pk=session_id).update(purge_due_at=now)
        nudge("purge_workspace", session_id)


def _why_lost(run: Run) -> str:
    return f"Its node, {run.node}, stopped answering."


def _first_limit_at(run: Run, ready_at: datetime) -> datetime | None:
    """Its maximum runtime's. The billing tick brings in the other limits."""
    return ready_at + run.time_limit if run.time_limit else None


def _untie_if_never_run(session: Session) -> None:
    """With no files yet, and no volume waiting on a node, its next try may be in any cluster."""
    is_tied = session.cluster_was_chosen or session.workspace_nodes or session.is_ended
    if not (is_tied or session.has_files):
        session.cluster, session.namespace = None, ""
        session.save(update_fields=["cluster", "namespace"])


def _settle(run: Run, phase: RunPhase) -> None:
    if not run.is_settled:
        metering.settle(run)
        job_output.mark_if_cut_short(run)
    run.phase = phase
    run.save(update_fields=["phase"])


def _finish_stop(run: Run) -> None:
    session = run.session
    if session.state == State.TERMINATING:
        finish_terminating(session)
    else:
        timeline.come_to_rest(session, session.reason, start_failed=run.stop_cause == StopCause.FAULT)
        may_have_begun = run.job_id and (run.ready_at or run.phase == RunPhase.LOST)  # Then `jobs.advance` decides.
        if run.stop_cause in MOVING_CAUSES and not (may_have_begun or run.stays_put):
            timeline.move(session, State.QUEUED, "Looking for another place.")
            timeline.keep_price(session, run.price)  # Its owner did not ask for this.
