"""What people ask of a session. Asking for what is already under way changes nothing."""

from collections.abc import Callable, Sequence

from django.db import transaction

from apps.accounts import workplaces
from apps.accounts.models import User
from apps.accounts.services import personal_group
from apps.audit import services as audit
from apps.core.errors import Forbidden, LimitReached, Refusal
from apps.core.limits import MAX_SESSIONS_PER_PERSON
from apps.core.tasks import nudge
from apps.fleet.services import inventory
from apps.scheduling.placement import Place, Wait
from apps.sessions import admission, restarts, stop_plans
from apps.sessions.allowances import Allowances
from apps.sessions.capacity import Fleet
from apps.sessions.models import JobQuerySet, Run, Session
from apps.sessions.orders import Size
from apps.sessions.parking.services import returns
from apps.sessions.services import queue, runs, timeline
from apps.sessions.states import ACTIVE_STATES, MOVING_CAUSES, JobState, RunPhase, State, StopCause
from apps.sessions.workspaces import storage_checks
from apps.sessions.workspaces.services import mounts
from apps.storage import quotas
from apps.storage.models import Volume

_JUST_QUEUED = "Looking for a place."


class WrongState(Refusal):
    code = "wrong_state"

    def __init__(self, session: Session, attempt: str, *, advice: str = "") -> None:
        super().__init__(f"A session that is {session.state} cannot be {attempt}.{advice}", state=session.state)


class HasJob(Refusal):
    code = "has_job"


class NoApp(Refusal):
    code = "no_such_app"


class FilesErased(Refusal):
    code = "files_erased"


class WouldWait(Refusal):
    code = "would_wait"


@transaction.atomic
def create(draft: Session) -> Session:
    """Save a session from `orders.draft_session`, and start it or queue it."""
    _require_app(draft)
    inventory.lock_fleet()
    fleet = Fleet.load()
    session, decision = enrol(draft, fleet, admit=admission.admit)
    queue.join(session, decision, fleet)
    return session


def enrol(
    draft: Session, fleet: Fleet, *, admit: Callable[[Session, Fleet], Place | Wait]
) -> tuple[Session, Place | Wait]:
    """Admit a draft and save it. The caller holds the fleet lock, and has the session join the queue."""
    if draft.group._state.adding:  # A request beside this one may have made it since.
        draft.group = workplaces.own_group(draft.owner)
    storage_checks.check_volumes(draft)
    decision = admit(draft, fleet)
    check_size = quotas.check_throwaway if draft.is_throwaway else quotas.check_room
    check_size(draft.workspace_gib, group=draft.group, person=draft.owner)
    if draft.group._state.adding:
        draft.group = personal_group(draft.owner)
    session = audit.create(draft, actor=draft.owner)
    session.other_offerings.add(*session.offerings[1:])
    session.volumes.add(*session.chosen_volumes)
    mounts.give_paths(session)
    timeline.explain(session, _JUST_QUEUED)
    return session, decision


def resume(session: Session, *, actor: User, size: Size | None = None, safe_mode: bool = False) -> None:
    """A queued session can be given another size too, but only one that starts at once: it would lose its turn."""
    require_owner(session, actor, "resume")
    start_again(session, actor=actor, size=size, safe_mode=safe_mode)


@transaction.atomic
def start_again(session: Session, *, actor: User | None, size: Size | None = None, safe_mode: bool = False) -> None:
    """`resume`, for a caller that has its own reason why `actor` may."""
    inventory.lock_fleet()
    session = timeline.lock_session(session.pk)
    is_any_model = bool(size and size.gpu and size.gpu.is_any_model)
    size = None if size == Size.of(session) else size
    if session.is_parked and not size:
        _require_mode(session, safe_mode, "resumed")
        ask_for_cards(session.runs.locked().get(phase=RunPhase.RUNNING), "Its owner resumed it.", actor=actor)
        return
    require_no_job(session, "resumed")
    if session.state in ACTIVE_STATES and not size:
        _require_mode(session, safe_mode, "resumed")
        return
    if was_queued := session.state == State.QUEUED:
        timeline.move(session, State.PAUSED, "Left the queue, to start at another size.", actor=actor, action="pause")
        nudge("place_queued")
    if not session.can_resume:
        advice = " Pause it first." if session.is_parked else ""
        raise WrongState(session, "resumed at another size" if size else "resumed", advice=advice)
    if is_any_model or (size and size.gpu and list(size.gpu.offerings) != session.offerings):
        session.keeps_next_model = is_any_model
        session.save(update_fields=["keeps_next_model"])
    if size:
        session = resize(session, size, actor)
    keep_workspace(session)  # It was made for a job that is still held.
    _choose_mode(session, safe_mode)
    mounts.drop_forbidden(session)  # Or one that is gone would still decide where it can go.
    fleet = Fleet.load()
    decision = admit_again(session, fleet)
    timeline.move(session, State.QUEUED, _JUST_QUEUED, actor=actor, action="resume")
    queue.join(session, decision, fleet)
    if was_queued and session.state != State.STARTING:
        raise WouldWait(f"That size cannot start now, so the session keeps its size and its turn. {session.reason}")


def admit_again(session: Session, fleet: Fleet, allowances: Allowances | None = None) -> Place | Wait:
    _require_app(session)
    return admission.admit(session, fleet, allowances)


def ask_for_cards(run: Run, why: str, *, actor: User | None = None) -> None:
    """Have a parked run restored as soon as there is room, or refuse. The fleet and the run are locked."""
    if returns.want_cards(run, why, actor=actor):
        queue.place_returning(run)


def plan_restart(session: Session, fleet: Fleet) -> restarts.RestartPlan:
    require_no_job(session, "restarted")
    run = session.runs.unsettled().select_related("node__pool", "node__cluster", "offering").first()
    if run is None or session.state != State.RUNNING:
        raise WrongState(session, "restarted", advice=" Resume or pause it first." if session.is_parked else "")
    return restarts.plan(session, run, fleet)


@transaction.atomic
def restart(session: Session, *, actor: User, safe_mode: bool = False) -> None:
    """Stop the run. Its release starts the next one on the same cards."""
    require_owner(session, actor, "restart")
    session = timeline.lock_session(session.pk)
    require_no_job(session, "restarted")
    if session.state == State.STARTING:
        _require_mode(session, safe_mode, "restarted")
        return
    _lock_unsettled_run(session)
    runs.begin_stop(plan_restart(session, Fleet.load()).run, StopCause.REQUESTED)
    _choose_mode(session, safe_mode)
    timeline.move(session, State.STARTING, "Restarting in the same place.", actor=actor, action="restart")


@transaction.atomic
def pause(session: Session, *, actor: User | None, reason: str = "") -> None:
    session = timeline.lock_session(session.pk)
    if session.is_ended:
        raise WrongState(session, "paused")
    reason = reason or f"Paused by {who(session, actor)}."
    plan = stop_plans.plan_pause(session, actor)
    cancels_jobs = not session.can_pause and plan.cancellations.jobs.filter(is_called_off=False).exists()
    _cancel(session, plan.cancellations, reason)
    keep_workspace(session)
    if session.can_pause:
        stop(session, reason, actor=actor)
    elif _keep_from_moving(session) or cancels_jobs:
        timeline.explain(session, reason)  # In place of one that says that it resumes by itself.
        audit.record("session.pause", session, actor=actor, after={"reason": reason})
    if plan.tells_owner:
        timeline.tell_owner(session, "was paused", f"{reason} Your files are kept.")


def stop(session: Session, reason: str, *, actor: User | None) -> None:
    """Pause a locked session that is active."""
    state = State.PAUSING if _stop_run(session) else State.PAUSED
    timeline.move(session, state, reason, actor=actor, action="pause")


def keep_workspace(session: Session) -> None:
    """Things did not go as its jobs' owner meant, so its files may be needed after all."""
    session.jobs.filter(discard_workspace=True).update(discard_workspace=False)


def call_off(session: Session, jobs: JobQuerySet, reason: str) -> None:
    """Cancel these jobs of a locked session. The one whose turn it is is only marked, as it may be running."""
    if jobs.unfinished().exclude(pk=session.job_id).end(JobState.CANCELLED, reason):
        nudge("release_jobs")
    if session.job_id and jobs.filter(pk=session.job_id).update(is_called_off=True):
        _keep_from_moving(session)


def _cancel(session: Session, cancellations: stop_plans.Cancellations, reason: str) -> None:
    if cancellations.stops_sweep:
        session.jobs.update(is_stopped_by_admin=True)
    call_off(session, cancellations.jobs, reason)


@transaction.atomic
def terminate(session: Session, *, actor: User | None, reason: str = "") -> None:
    session = timeline.lock_session(session.pk)
    if session.is_ended:
        return
    reason = reason or f"Terminated by {who(session, actor)}."
    plan = stop_plans.plan_termination(session, actor)
    _cancel(session, plan.cancellations, reason)
    keep_workspace(session)  # If it is ever restored.
    session.shares.all().delete()  # So that restoring it, which an admin may do, lets nobody back in.
    timeline.move(session, State.TERMINATING, reason, actor=actor, action="terminate")
    if not _stop_run(session):
        runs.finish_terminating(session)
    if plan.tells_owner:
        timeline.tell_owner(session, "was terminated", reason)


@transaction.atomic
def restore(session: Session, *, actor: User | None) -> None:
    """Bring a terminated session back as a paused one, while its files are kept. Its owner may have left its group."""
    inventory.lock_fleet()
    session = timeline.lock_session(session.pk)
    if not session.is_ended:
        return
    if session.state == State.TERMINATING:
        raise WrongState(session, "restored yet")
    if not session.can_restore:
        raise FilesErased(f"The files of “{session}” are no longer kept, so it cannot be restored.")
    session.group.check_not_archived()
    if session.is_throwaway:
        raise Refusal(f"“{session}” was for one job, so it cannot be restored. Its owner can still fetch its files.")
    check_room_to_restore(session, actor)
    session.purge_due_at, reason = None, f"Restored by {who(session, actor)}."
    timeline.move_all({session: reason}, State.PAUSED, actor=actor, action="restore", also=["purge_due_at"])
    if actor != session.owner:
        timeline.tell_owner(session, "was restored", reason)


def check_room_to_restore(session: Session, actor: User | None) -> None:
    if session.owner.sessions.kept().count() >= MAX_SESSIONS_PER_PERSON:
        raise LimitReached(f"A person can keep {MAX_SESSIONS_PER_PERSON} sessions. Terminate one first.")
    quotas.check_room(session.workspace_gib, group=session.group, person=session.owner, asker=actor)


@transaction.atomic
def choose_volumes(session: Session, volumes: Sequence[Volume], *, actor: User) -> None:
    require_owner(session, actor, "choose the volumes of")
    inventory.lock_fleet()
    session = timeline.lock_session(session.pk)
    if not session.can_resume:
        raise WrongState(session, "given other volumes")
    mounts.choose(session, volumes, actor=actor)


def attest_node_is_off(run: Run, *, actor: User) -> None:
    """Take an admin's word that a lost run's node is powered off, so that its card can be freed."""
    with timeline.locked_run(run) as run:
        if run.phase != RunPhase.LOST:
            raise Refusal(f"{run} is {run.phase}, not lost.")
        audit.update(run, {"node_is_off": True}, actor=actor)
        nudge("reconcile_run", run.pk)


def require_owner(session: Session, actor: User, verb: str) -> None:
    """Admins can stop a session, but they cannot enter it or spend its owner's credit."""
    if actor.pk != session.owner_id:
        raise Forbidden(f"Only its owner can {verb} a session.")


def require_no_job(session: Session, attempt: str) -> None:
    if session.job_id:
        raise HasJob(f"A session that has a job cannot be {attempt}. Wait for it, or cancel it.", job=session.job_id)


def resize(session: Session, size: Size, actor: User | None, *, is_return: bool = False) -> Session:
    """The caller holds the session's lock, and goes on with the copy that this returns."""

    def described(session: Session) -> dict[str, str]:
        size = {"gpu": str(session.gpu or "no GPU"), "preset": str(session.preset), "image": str(session.image)}
        return size | {"spot": "yes"} if session.spot else size

    resized = size.given_to(session)
    audit.record("session.resize", session, actor=actor, before=described(session), after=described(resized))
    resized.save(update_fields=Size.COLUMNS)
    resized.other_offerings.set(resized.offerings[1:])
    summary = f"{resized.size_summary}, with the image “{resized.image}”"
    if is_return:  # After a job of another size. Why that job ended is still the session's reason.
        timeline.note(resized, f"Returned to its own size: {summary}.")
    else:
        timeline.explain(resized, f"Changed its size: {summary}.")
    return resized


def _require_app(session: Session) -> None:
    if not session.image.apps:
        raise NoApp(f"The image “{session.image}” has no JupyterLab, so it can only run jobs.", apps=[])


def _require_mode(session: Session, safe_mode: bool, attempt: str) -> None:
    """A start that is under way is not the one that was asked for, if it loads the home folder."""
    if safe_mode and not session.safe_mode:
        raise WrongState(session, f"{attempt} in safe mode", advice=" Pause it first.")


def _choose_mode(session: Session, safe_mode: bool) -> None:
    if safe_mode != session.safe_mode:
        session.safe_mode = safe_mode
        session.save(update_fields=["safe_mode"])
    if safe_mode:
        timeline.note(session, "Its owner asked for safe mode, in which JupyterLab loads nothing from the home folder.")


def _keep_from_moving(session: Session) -> bool:
    """One that is on its way to another node must now stay paused. Return whether it was."""
    return bool(session.runs.unsettled().filter(stop_cause__in=MOVING_CAUSES).update(stop_cause=StopCause.REQUESTED))


def _lock_unsettled_run(session: Session) -> Run | None:
    return session.runs.unsettled().locked().first()


def _stop_run(session: Session) -> bool:
    """Return whether there is a run to wait for."""
    if run := _lock_unsettled_run(session):
        runs.begin_stop(run, StopCause.REQUESTED)
    else:
        nudge("place_queued")  # It may have had a reservation.
    return run is not None


def who(session: Session, actor: User | None) -> str:
    return "its owner" if actor == session.owner else str(actor or "an operator")
