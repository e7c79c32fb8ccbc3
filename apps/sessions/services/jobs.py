"""Submitting and cancelling jobs, and giving a session's jobs their turns.

A job is an ordinary run of its session, which `Session.job` marks from when it is queued. Once that session has come
to rest, by whatever path, `advance` judges the job by its last run and queues the next. A held job lets the others
by, and leaves the session to its owner, until `readiness` lets it go.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.catalog.policies import layers_for, strictest
from apps.core.errors import LimitReached, Refusal
from apps.core.limits import MAX_JOB_ATTEMPTS, MAX_JOBS_PER_SESSION, MAX_NAME_LENGTH, MAX_SPOT_JOB_ATTEMPTS
from apps.core.tasks import for_each, nudge
from apps.core.wording import format_duration
from apps.fleet.services import inventory
from apps.notifications.services import notify
from apps.runtimes.jobs import NOT_BEGUN, why_exited
from apps.scheduling.placement import Place, Wait
from apps.sessions import admission, readiness
from apps.sessions.capacity import Fleet
from apps.sessions.models import Dependency, Job, JobQuerySet, Run, SavedSize, Session
from apps.sessions.orders import Size
from apps.sessions.pricing import Price
from apps.sessions.projects import outputs
from apps.sessions.projects.services import job_files
from apps.sessions.projects.shipments import NOTHING, Shipment
from apps.sessions.services import job_output, lifecycle, queue, timeline
from apps.sessions.states import JOB_NEWS, MOVING_CAUSES, STILL_STATES, JobState, RunPhase, State, StopCause
from apps.sessions.waiting import WAITING_FOR_QUOTA
from apps.sessions.workspaces import storage_checks


def default_name(command: list[str]) -> str:
    """Without a script's #! line and comments, which are the same in many."""
    lines = [" ".join(line.split()) for line in " ".join(command).replace("\\\n", " ").splitlines() if line.strip()]
    telling = [line.removesuffix(";") for line in lines if not line.startswith("#")]
    return "; ".join(telling or lines)[:MAX_NAME_LENGTH].strip()


@transaction.atomic
def submit_in_new_workspace(
    job: Job, draft: Session, *, after: Sequence[Dependency] = (), shipment: Shipment = NOTHING
) -> Job:
    """Save a job together with a session from `orders.draft_session`, and start it or queue it."""
    inventory.lock_fleet()
    fleet = Fleet.load()
    # Not the command, which a group's admins must not read. The name of a job with a project stands for its outputs.
    draft.name = job.name if job.name and not shipment.project else f"job-{job.pk[-6:].lower()}"
    job_files.choose_cluster(draft, draft, shipment, fleet)
    session, decision = enrol(job, draft, fleet)
    _save(job, session, after)
    job_files.attach(job, session, shipment)
    if verdict := readiness.verdict(job):
        timeline.move(session, State.PAUSED, "It was made for a job that had to wait.")
        job.size = save_size(Size.of(session))  # Its owner may give the session another in the meantime.
        cap_price(job, session)
        _hold(job, session, verdict)
    else:
        _hand_over(session, job)
        queue.join(session, decision, fleet)
    return job


@transaction.atomic
def submit(
    job: Job,
    session: Session,
    *,
    actor: User,
    resized: Mapping[str, Any] | None = None,
    after: Sequence[Dependency] = (),
    shipment: Shipment = NOTHING,
) -> Job:
    """Save a job for a paused session, or behind that session's other jobs. `resized` holds fields of a `Size`."""
    lifecycle.require_owner(session, actor, "run a job in")
    inventory.lock_fleet()
    session = timeline.lock_session(session.pk)
    size = fit_to(job, session, resized, fleet := Fleet.load())
    job.size = None if size == _own_size(session) else save_size(size)
    job_files.choose_cluster(session, sized := size.given_to(session), shipment, fleet)
    _save(job, session, after)
    job_files.attach(job, sized, shipment)
    if verdict := readiness.verdict(job):
        job.size = job.size or save_size(size)  # Its owner may give the session another in the meantime.
        _hold(job, session, verdict)
    elif session.job is None:
        _queue(_hand_over(session, _next_job(session)), fleet)
    return job


def enrol(job: Job, draft: Session, fleet: Fleet) -> tuple[Session, Place | Wait]:
    """Admit and save the new workspace of an unsaved job. The caller holds the fleet lock."""
    session, decision = lifecycle.enrol(draft, fleet, admit=_admit)
    job.volumes, job.spot = _volumes_for_new_job(session), session.spot
    return session, decision


def fit_to(job: Job, session: Session, resized: Mapping[str, Any] | None, fleet: Fleet) -> Size:
    """Admit an unsaved job to a locked session, and return the size that it will have."""
    if session.is_throwaway:
        raise Refusal("That session is for one job, and is erased when that ends.")
    if session.is_ended or not (session.can_resume or session.job):
        advice = " Wait until it is paused." if session.state == State.PAUSING else " Pause it first."
        raise lifecycle.WrongState(session, "given a job", advice="" if session.is_ended else advice)
    if session.jobs.unfinished().filter(sweep=None).count() >= MAX_JOBS_PER_SESSION:
        raise LimitReached(f"A session can have {MAX_JOBS_PER_SESSION} unfinished jobs. Wait for some, or cancel them.")
    job.volumes = _volumes_for_new_job(session)
    size = replace(_own_size(session), **(resized or {}))
    _admit(sized := size.given_to(session), fleet)  # What could never start is refused now, and not in the night.
    cap_price(job, sized)
    job.spot = size.spot
    return size


def check_startable(job: Job, session: Session) -> Session:
    """Refuse a saved job that could not be queued in this session now. Return the session at the job's size."""
    sized = Size.of(job.wanted_size).given_to(session) if job.wanted_size else session
    storage_checks.check_kept(sized, job.volumes)
    _admit(sized, Fleet.load())
    return sized


def cap_price(job: Job, sized: Session) -> None:
    """However long it waits, it starts at no more than today's rates."""
    price = sized.asking_price
    job.gpu_rate_micros, job.preset_rate_micros = price.gpu_rate_micros, price.preset_rate_micros


def number(job: Job, session: Session) -> None:
    """Give an unsaved job its session, its turn and its name, and check it."""
    job.session, job.turn = session, session.jobs.aggregate(last=Max("turn", default=0))["last"] + 1
    job.name, job.requeue = job.name or default_name(job.command), job.requeue or job.spot
    job.full_clean()
    if not job.time_limit:
        return
    layer = strictest(layers_for(session.owner, session.group), "max_runtime_seconds")
    if (seconds := layer.limits.max_runtime_seconds) and job.time_limit > (most := timedelta(seconds=seconds)):
        asked, limit = format_duration(job.time_limit), format_duration(most)
        raise admission.QuotaExceeded(
            f"Your maximum runtime is {limit}, and this job asks for {asked}. Ask for less, or {layer.way_to_more}.",
            quota="runtime",
            set_by=layer.set_by,
            limit=limit,
            requested=asked,
        )


def take_next(session: Session) -> None:
    """Give a locked session that can be resumed to the first of its jobs that may go."""
    if job := _next_job(session):
        begin(job, session)


def begin(job: Job, session: Session) -> None:
    _queue(_hand_over(session, job), Fleet.load())


def give_up(job: Job, session: Session, verdict: readiness.GiveUp) -> None:
    """End a held job of a locked session."""
    Job.objects.filter(pk=job.pk).end(verdict.state, verdict.reason)
    job.refresh_from_db()
    _announce_end(job, session)
    _discard_if_done(session)


@transaction.atomic
def cancel(job: Job, *, actor: User) -> None:
    """The session's other jobs go on."""
    if job.sweep_id:
        inventory.lock_fleet()  # Under which it moves from one session to another.
        job = Job.objects.get(pk=job.pk)
    session = timeline.lock_session(job.session_id)
    job = Job.objects.get(pk=job.pk)
    if job.is_finished or job.is_called_off:
        return
    audit.record("job.cancel", session, actor=actor, after={"job": job.pk})
    stop_all(Job.objects.filter(pk=job.pk), f"Cancelled by {lifecycle.who(session, actor)}.", actor=actor)


def stop_all(chosen: JobQuerySet, reason: str, *, actor: User | None) -> None:
    """Cancel jobs. If they are of several sessions, the caller holds the fleet lock."""
    by_session: dict[str, list[str]] = {}
    for job_id, session_id in chosen.unfinished().order_by("session").values_list("pk", "session"):
        by_session.setdefault(session_id, []).append(job_id)
    for session_id, job_ids in by_session.items():
        session = timeline.lock_session(session_id)
        lifecycle.call_off(session, Job.objects.filter(pk__in=job_ids), reason)
        if actor != session.owner:
            lifecycle.keep_workspace(session)
        if session.job_id in job_ids and session.can_pause:
            lifecycle.stop(session, reason, actor=actor)
        _discard_if_done(session)


@transaction.atomic
def advance(session_id: str) -> None:
    inventory.lock_fleet()
    session = timeline.lock_session(session_id)
    if (job := session.job) is None or session.state not in STILL_STATES:
        return
    run = job.runs.filter(job_attempt=job.attempt).first()
    if run and outputs.are_on_their_way(run):
        nudge("watch_job_files")
        return
    if run and run.admin_deadline:  # The notice was for the session, whatever ended this job.
        lifecycle.call_off(session, session.jobs.exclude(pk=job.pk), "An administrator paused its session.")
    elif run and _may_begin_again(job, run, session):
        _requeue(job, session, run)
        return
    _conclude(job, run, session)
    if job.sweep_id and session.is_throwaway and (job.is_stopped_by_admin or (run and run.admin_deadline)):
        rest = Job.objects.filter(sweep=job.sweep_id, state=JobState.QUEUED)  # Or the next would take its place.
        stop_all(rest, "An administrator stopped the session of another job of its sweep.", actor=None)
    could_not_begin_again = job.state == JobState.FAILED and job.exit_code is None and job.attempt > 1
    if job.state == JobState.INTERRUPTED or could_not_begin_again or outputs.may_be_in_workspace(job):
        lifecycle.keep_workspace(session)
    session = _hand_over(session, _next_job(session))
    if session.job:
        _queue(session, Fleet.load())
    else:
        _discard_if_done(session)


def nudge_stalled() -> None:
    for session_id in Session.objects.filter(job__isnull=False, state__in=STILL_STATES).values_list("pk", flat=True):
        nudge("advance_jobs", session_id)


def fail_those_without_volumes() -> None:
    """At once, and not when their turn comes: it may never, if the volume tied them to its node."""
    waiting = Session.objects.filter(state=State.QUEUED, job__isnull=False).exclude(job__volumes={})
    for_each(waiting.values_list("pk", flat=True), _fail_if_without_volumes)


def _fail_if_without_volumes(session_id: str) -> None:
    with transaction.atomic():
        session = timeline.lock_session(session_id)
        try:
            if session.state == State.QUEUED:
                _check_volumes(session)
        except storage_checks.VolumeOutOfReach as refusal:
            queue.turn_away(session, refusal)
            nudge("place_queued")  # It may have had a reservation.


def _check_volumes(session: Session) -> None:
    if session.job:
        storage_checks.check_kept(session, session.job.volumes)


def _volumes_for_new_job(session: Session) -> dict[str, bool]:
    try:
        return storage_checks.check_kept(session, {})
    except storage_checks.VolumeOutOfReach as refusal:
        advice = "To run without it, change the session's volumes first."
        raise storage_checks.VolumeOutOfReach(f"{refusal.message} {advice}", **refusal.details) from None


def _admit(session: Session, fleet: Fleet) -> Place | Wait:
    """Nobody sits in front of a job, so it waits for quota where a session would be refused."""
    try:
        return fleet.full_disk.check(session, for_job=True) or admission.admit(session, fleet)
    except admission.QuotaInUse:
        return Wait(WAITING_FOR_QUOTA)


def _save(job: Job, session: Session, after: Sequence[Dependency]) -> None:
    number(job, session)
    job.save(force_insert=True)
    for dependency in after:
        dependency.waiting_job = job
    Dependency.objects.bulk_create(after)
    # Without the command, and by way of the session: a group's admins read the audit log.
    audit.record("job.submit", session, actor=session.owner, after={"job": job.pk, "requeue": job.requeue})


def _hold(job: Job, session: Session, verdict: readiness.Hold | readiness.GiveUp) -> None:
    job.is_held, job.hold_reason = True, verdict.reason
    job.save(update_fields=["is_held", "hold_reason", "size", "gpu_rate_micros", "preset_rate_micros"])
    if isinstance(verdict, readiness.GiveUp):
        give_up(job, session, verdict)


def _next_job(session: Session) -> Job | None:
    """A held one is asked about afresh, so that it keeps its turn if it waited for the job that has just ended."""
    passed_over = set()
    for job_id, sweep_id in session.jobs.unfinished().order_by("turn").values_list("pk", "sweep"):
        if sweep_id not in passed_over:
            job = Job.objects.get(pk=job_id)
            if not (job.is_held and readiness.verdict(job)):
                return job
            passed_over.add(sweep_id or job_id)
    return None


def _discard_if_done(session: Session) -> None:
    if not session.can_resume or session.jobs.unfinished().exists():
        return
    is_asked_for = session.jobs.filter(discard_workspace=True).update(discard_workspace=False)  # It may be restored.
    if is_asked_for or session.is_throwaway:
        lifecycle.terminate(session, actor=session.owner, reason="Its workspace was only for its job.")


def _own_size(session: Session) -> Size:
    return Size.of((session.job and session.job.former_size) or session)


def _hand_over(session: Session, job: Job | None) -> Session:
    """Give the session to its next job, or back to its owner, at the size that goes with that."""
    kept = session.job and session.job.former_size
    own_size = Size.of(kept or session)
    if kept:
        kept.delete()
    size = Size.of(job.wanted_size) if job and job.wanted_size else own_size
    if job and size != own_size:
        job.former_size = save_size(own_size)
        job.save(update_fields=["former_size"])
    if job and job.is_held:
        job.is_held, job.hold_reason = False, ""
        job.save(update_fields=["is_held", "hold_reason"])
        if job.attempt > 1 and (last := job.runs.first()):
            job_output.mark_next_attempt(last, "Its sweep was retried.")
    session.job, session.job_time_limit = job, job.time_limit if job else None
    session.save(update_fields=["job", "job_time_limit"])
    if size == Size.of(session):
        return session
    return lifecycle.resize(session, size, session.owner, is_return=size == own_size)


def save_size(size: Size) -> SavedSize:
    columns = size.given_to(Session())
    saved = SavedSize.objects.create(**{name: getattr(columns, name) for name in Size.COLUMNS if name != "gpu_later"})
    saved.other_offerings.set(columns.offerings[1:])
    return saved


def _queue(session: Session, fleet: Fleet) -> None:
    timeline.move(session, State.QUEUED, "Looking for a place for a job.")
    if (job := session.job) and job.gpu_rate_micros is not None and job.preset_rate_micros is not None:
        timeline.keep_price(session, Price(job.gpu_rate_micros, session.gpu_milli, job.preset_rate_micros))
    try:
        _check_volumes(session)
        decision = _admit(session, fleet)
    except Refusal as refusal:
        queue.turn_away(session, refusal)  # Which brings it to rest, and so to `advance` again.
    else:
        queue.join(session, decision, fleet)


def _may_begin_again(job: Job, run: Run, session: Session) -> bool:
    is_lost = run.phase == RunPhase.LOST or run.node_is_off
    was_cut_short = run.stop_cause in {*MOVING_CAUSES, StopCause.FAULT, StopCause.PARKING_FAILED} and (
        run.ready_at is not None or is_lost
    )
    is_wanted = job.requeue and not job.is_called_off and not session.is_ended
    return is_wanted and was_cut_short and run.exit_code is None and _has_attempts_left(job)


def _has_attempts_left(job: Job) -> bool:
    """Yielding is what spot work is for, and no sign that it will never finish."""
    yielded = job.runs.filter(stop_cause=StopCause.PREEMPTED, ready_at__isnull=False).count() if job.spot else 0
    return job.attempt - yielded < MAX_JOB_ATTEMPTS and job.attempt < MAX_SPOT_JOB_ATTEMPTS


def _requeue(job: Job, session: Session, run: Run) -> None:
    job.attempt, job.state = job.attempt + 1, JobState.QUEUED
    job.gpu_rate_micros, job.preset_rate_micros = run.gpu_rate_micros, run.preset_rate_micros
    job.save(update_fields=["attempt", "state", "gpu_rate_micros", "preset_rate_micros"])
    run.job = job
    job_output.mark_next_attempt(run, session.reason)
    if _gives_notices(job, session):
        notify(session.owner, f"Job “{job}” is queued again", session.reason, path=job.get_absolute_url())
    _queue(session, Fleet.load())


def _conclude(job: Job, run: Run | None, session: Session) -> None:
    job.exit_code, job.end_reason = run.exit_code if run else None, session.reason
    if job.exit_code is not None:  # It ended by itself, even if something was about to stop it.
        job.state = JobState.FAILED if job.exit_code else JobState.SUCCEEDED
        job.end_reason = why_exited(job.exit_code)
        if job.exit_code and run and run.last_breach:
            job.end_reason = f"The command exited with code {job.exit_code}. {run.last_breach}"
    elif job.is_called_off:
        job.state = JobState.CANCELLED
    elif run and (run.ready_at or run.phase == RunPhase.LOST):
        job.state = JobState.INTERRUPTED
    else:
        job.state = JobState.FAILED
    notes = outputs.why_incomplete(job), outputs.how_to_fetch_the_rest(session)
    job.end_reason = " ".join(filter(None, [job.end_reason, *notes]))
    if run and job.exit_code == NOT_BEGUN:
        nudge("check_job_cache", run.pk)
    job.ended_at = (run and run.died_at) or timezone.now()
    job.results_due_at = timezone.now() if job.sweep_id and run and run.ready_at else None
    job.save(update_fields=["state", "exit_code", "end_reason", "ended_at", "results_due_at"])
    if job.results_due_at and job.sweep_id:
        nudge("read_results", job.sweep_id)
    job_output.make_room(job)
    _announce_end(job, session)


def _gives_notices(job: Job, session: Session) -> bool:
    """A sweep gives one for all of its jobs, and a setup's end is told by those that wait for it."""
    return not (job.sweep_id or session.is_throwaway)


def _announce_end(job: Job, session: Session) -> None:
    audit.record("job.end", session, actor=None, after={"job": job.pk, "state": job.state, "exit_code": job.exit_code})
    nudge("release_jobs")
    if _gives_notices(job, session):
        notify(
            session.owner, f"Job “{job}” {JOB_NEWS[JobState(job.state)]}", job.end_reason, path=job.get_absolute_url()
        )
