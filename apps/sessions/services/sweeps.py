"""Submitting, cancelling and retrying sweeps, and letting their jobs into the queue a few at a time.

A job that waits is only a row. It gets a session for its turn, and from then on it is a job like any other.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, OuterRef
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.amounts import format_rough_credits
from apps.core.errors import Forbidden, LimitReached, Refusal
from apps.core.ids import new_id
from apps.core.limits import MAX_NAME_LENGTH, MAX_SWEEP_BYTES, MAX_UNFINISHED_SWEEP_JOBS
from apps.core.tasks import nudge
from apps.fleet.services import inventory
from apps.notifications.services import notify
from apps.sessions import readiness
from apps.sessions.capacity import Fleet
from apps.sessions.models import Dependency, Job, JobQuerySet, Run, Session, Sweep, VolumePath
from apps.sessions.orders import Size
from apps.sessions.projects.models import Project
from apps.sessions.projects.services import job_files
from apps.sessions.projects.shipments import NOTHING, Shipment
from apps.sessions.services import jobs, lifecycle, queue, timeline
from apps.sessions.states import JOB_NEWS, JobState, RunPhase, State
from apps.sessions.sweep_plans import Plan
from apps.sessions.sweep_progress import Progress, counts_of, progress_of
from apps.sessions.waiting import WAITING_FOR_CREDIT

# Enough to fill what is freed between two looks, and too few to slow a pass or to bury other people's places.
MOST_IN_QUEUE = 8


class NothingToRetry(Refusal):
    code = "nothing_to_retry"


class StillRunning(Refusal):
    code = "wrong_state"


@transaction.atomic
def submit_in_new_workspaces(
    job: Job, plan: Plan, draft: Session, *, after: Sequence[Dependency] = (), shipment: Shipment = NOTHING
) -> Sweep:
    """Save a copy of an unsaved job for each index. They run side by side, each in its own copy of the draft."""
    inventory.lock_fleet()
    sweep = Sweep()
    draft.name = job.name or f"sweep-{sweep.pk[-6:].lower()}"  # Not the command: a group's admins read this.
    draft.is_throwaway, draft.state = True, State.TERMINATED
    job_files.choose_cluster(draft, draft, shipment, fleet := Fleet.load())
    pattern, _ = jobs.enrol(job, draft, fleet)
    timeline.explain(pattern, "It never runs. Each job of its sweep gets a copy of it.")
    jobs.cap_price(job, pattern)
    return _save(sweep, job, plan, pattern, after, shipment)


@transaction.atomic
def submit(
    job: Job,
    plan: Plan,
    session: Session,
    *,
    actor: User,
    resized: Mapping[str, Any] | None = None,
    after: Sequence[Dependency] = (),
    shipment: Shipment = NOTHING,
) -> Sweep:
    """As above, but they take turns in a session's workspace."""
    lifecycle.require_owner(session, actor, "run a job in")
    inventory.lock_fleet()
    session = timeline.lock_session(session.pk)
    size = jobs.fit_to(job, session, resized, fleet := Fleet.load())
    job_files.choose_cluster(session, size.given_to(session), shipment, fleet)
    return _save(Sweep(size=jobs.save_size(size)), job, plan, session, after, shipment)


@transaction.atomic
def cancel(sweep: Sweep, *, actor: User | None) -> None:
    inventory.lock_fleet()
    sweep = Sweep.objects.select_related("session").get(pk=sweep.pk)
    if sweep.is_finished or sweep.is_called_off:
        return
    audit.record("sweep.cancel", sweep.session, actor=actor, after={"sweep": sweep.pk})
    _update(sweep, is_called_off=True, reason=f"Cancelled by {lifecycle.who(sweep.session, actor)}.")
    jobs.stop_all(sweep.jobs.all(), sweep.reason, actor=actor)
    tend(sweep.pk)


@transaction.atomic
def retry(sweep: Sweep, *, actor: User, cancelled: bool = False, project: Project | None = None) -> None:
    """Run its failed and interrupted jobs again, as their next attempts, at today's prices and with any new project."""
    if actor.pk != sweep.session.owner_id:
        raise Forbidden("Only its owner can retry a sweep.")
    shipment = job_files.shipment_with(sweep, project) if project else NOTHING
    inventory.lock_fleet()
    sweep, session = Sweep.objects.get(pk=sweep.pk), timeline.lock_session(sweep.session_id)
    again, first = plan_retry(sweep, session, cancelled=cancelled)
    if project and sweep.jobs.unfinished().exists():  # They share its project, and would change theirs unasked.
        raise StillRunning("A sweep takes another project only once all its jobs have ended. Wait, or cancel it.")
    count = again.count()
    job_files.prepare_retry(sweep, set(again.values_list("array_index", flat=True)), _sized(sweep, session), shipment)
    has_had_a_run = Exists(Run.objects.filter(job=OuterRef("pk"), job_attempt=OuterRef("attempt")))
    again.filter(has_had_a_run).update(attempt=F("attempt") + 1)
    again.update(
        session=session,
        state=JobState.QUEUED,
        is_held=True,
        is_called_off=False,
        is_stopped_by_admin=False,
        gpu_rate_micros=first.gpu_rate_micros,
        preset_rate_micros=first.preset_rate_micros,
        end_reason="",
        exit_code=None,
        ended_at=None,
        results=[],
        results_problem="",
        results_due_at=None,
    )
    audit.record("sweep.retry", session, actor=actor, after={"sweep": sweep.pk, "jobs": count})
    _update(sweep, state=JobState.QUEUED, reason="", is_called_off=False, has_warned_of_credit=False, ended_at=None)
    tend(sweep.pk)


def plan_retry(sweep: Sweep, session: Session, *, cancelled: bool) -> tuple[JobQuerySet, Job]:
    """The jobs that would run again, and the first of them, unsaved, with the price that all would have."""
    again = sweep.jobs.filter(state__in=[JobState.FAILED, JobState.INTERRUPTED, *[JobState.CANCELLED] * cancelled])
    if (first := again.first()) is None:
        if sweep.jobs.filter(state=JobState.CANCELLED).exists():
            raise NothingToRetry("None of its jobs has failed. To run the cancelled ones, ask for those too.")
        raise NothingToRetry("None of its jobs has failed.")
    if session.is_ended and not session.is_throwaway:
        raise lifecycle.WrongState(session, "given a job")
    _check_room(session, again.count())
    jobs.cap_price(first, jobs.check_startable(first, session))
    return again, first


def tend(sweep_id: str) -> None:
    """Bring a sweep in line with its jobs. Mostly there is nothing to do, and then no lock is taken."""
    if _steps(sweep_id):
        with transaction.atomic():
            inventory.lock_fleet()
            for step in _steps(sweep_id):
                step()


def _steps(sweep_id: str) -> list[Callable[[], None]]:
    if (sweep := Sweep.objects.unfinished().select_related("session").filter(pk=sweep_id).first()) is None:
        return []
    progress = counts_of([sweep.pk])[sweep.pk]
    if not progress.unfinished:
        # So that the table is whole for whoever has waited for the end.
        return [] if sweep.jobs.with_results_due().exists() else [partial(_conclude, sweep)]
    first = sweep.jobs.held().with_dependencies().order_by("turn").first()
    verdict = first and readiness.verdict(first)
    if isinstance(verdict, readiness.GiveUp):
        return [partial(_give_up, sweep, verdict)]
    steps: list[Callable[[], None]] = []
    turns = list(Session.objects.filter(job__sweep=sweep).values_list("state", "reason"))
    is_out_of_credit = bool(turns) and set(turns) == {(State.QUEUED.value, WAITING_FOR_CREDIT)}
    state = JobState.RUNNING if progress.has_begun else JobState.QUEUED
    reason = sweep.reason if sweep.is_called_off else verdict.reason if verdict else _why_none_runs(sweep, turns)
    if (state, reason) != (sweep.state, sweep.reason):
        steps.append(partial(_update, sweep, state=state, reason=reason))
    if is_out_of_credit and not sweep.has_warned_of_credit:
        steps.append(partial(_warn_of_credit, sweep, progress))
    elif progress.counts[JobState.RUNNING] and sweep.has_warned_of_credit:
        steps.append(partial(_update, sweep, has_warned_of_credit=False))
    return steps + _next_turns(sweep, turns) if first and verdict is None else steps


def _next_turns(sweep: Sweep, turns: list[tuple[str, str]]) -> list[Callable[[], None]]:
    if sweep.session.is_throwaway:
        return [partial(_release, sweep, due)] if (due := _due(sweep, turns)) else []
    return [partial(_take_turn, sweep)] if sweep.session.can_resume else []


def _why_none_runs(sweep: Sweep, turns: list[tuple[str, str]]) -> str:
    if not (turns or sweep.session.is_throwaway or sweep.session.can_resume):
        return sweep.session.why_jobs_wait
    return min(turns)[1] if {state for state, _ in turns} == {State.QUEUED} else ""


def _due(sweep: Sweep, turns: list[tuple[str, str]]) -> list[Job]:
    room = MOST_IN_QUEUE - sum(state == State.QUEUED for state, _ in turns)
    if sweep.max_parallel:
        room = min(room, sweep.max_parallel - len(turns))
    # An earlier attempt on a dead node may still be writing to the same outputs.
    ready = sweep.jobs.held().exclude(runs__phase=RunPhase.LOST)
    return list(ready.order_by("turn")[:room]) if room > 0 else []


def _release(sweep: Sweep, due: list[Job]) -> None:
    pattern = timeline.lock_session(sweep.session_id)
    try:
        jobs.check_startable(due[0], pattern)
    except Refusal as refusal:
        if not queue.is_about_credit(refusal):  # For that they wait in the queue.
            _give_up(sweep, readiness.GiveUp(JobState.FAILED, refusal.message))
            return
    for job in due:
        job.session = _copy_of(pattern, job)
        job.save(update_fields=["session"])
        jobs.begin(job, job.session)
    nudge("release_jobs")  # If these have started, there may be room for more.


def _copy_of(pattern: Session, job: Job) -> Session:
    session = Session(**{field.attname: getattr(pattern, field.attname) for field in Session._meta.concrete_fields})
    session.pk, session.name = new_id("ses"), _indexed(pattern.name, job.array_index)
    session.state = State.PAUSED  # It keeps `created_at`, or each would make its group its owner's default again.
    session.save(force_insert=True)
    audit.record("session.create", session, actor=None, after={"sweep": job.sweep_id, "job": job.pk})
    session.other_offerings.add(*pattern.listed_offerings)
    session.volumes.add(*pattern.chosen_volumes)
    paths = pattern.paths.values_list("volume", "folder")
    VolumePath.objects.bulk_create(VolumePath(session=session, volume_id=pk, folder=folder) for pk, folder in paths)
    return session


def _take_turn(sweep: Sweep) -> None:
    if (session := timeline.lock_session(sweep.session_id)).can_resume:
        jobs.take_next(session)


def _give_up(sweep: Sweep, verdict: readiness.GiveUp) -> None:
    timeline.lock_session(sweep.session_id)
    sweep.jobs.held().end(verdict.state, verdict.reason)
    tend(sweep.pk)


def _conclude(sweep: Sweep) -> None:
    progress = progress_of([sweep.pk])[sweep.pk]
    if progress.counts[JobState.SUCCEEDED] == progress.total:
        state = JobState.SUCCEEDED
    else:
        state = JobState.FAILED if progress.failures and not sweep.is_called_off else JobState.CANCELLED
    reason = f"{progress.summary}. {sweep.reason if sweep.is_called_off else _first_trouble(sweep)}".strip()
    _update(sweep, state=state, reason=reason, ended_at=timezone.now())
    audit.record("sweep.end", sweep.session, actor=None, after={"sweep": sweep.pk, "state": state})
    news = f"{reason} It cost {format_rough_credits(progress.cost_micros)} credits."
    notify(sweep.session.owner, f"Sweep “{sweep}” {JOB_NEWS[state]}", news, path=sweep.get_absolute_url())
    nudge("release_jobs")


def _first_trouble(sweep: Sweep) -> str:
    troubled = sweep.jobs.exclude(state=JobState.SUCCEEDED).order_by("turn")
    if (job := troubled.exclude(state=JobState.CANCELLED).first() or troubled.first()) is None:
        return ""
    is_the_same_for_all = troubled.count() > 1 and not troubled.exclude(end_reason=job.end_reason).exists()
    return job.end_reason if is_the_same_for_all else f"Index {job.array_index}: {job.end_reason}"


def _warn_of_credit(sweep: Sweep, progress: Progress) -> None:
    _update(sweep, has_warned_of_credit=True)
    news = f"{progress.summary}. It goes on by itself once credit and budget allow, unless you cancel it."
    notify(sweep.session.owner, f"Sweep “{sweep}” is waiting for credit", news, path=sweep.get_absolute_url())


def _save(
    sweep: Sweep, job: Job, plan: Plan, session: Session, after: Sequence[Dependency], shipment: Shipment
) -> Sweep:
    _check_room(session, len(plan.settings))
    _check_size(job, plan)
    jobs.number(job, session)
    sweep.session, sweep.name = session, job.name
    sweep.setting_names, sweep.max_parallel = plan.setting_names, plan.max_parallel
    sweep.save(force_insert=True)
    job.sweep, job.is_held = sweep, True
    Job.objects.bulk_create(_member(job, place, *each) for place, each in enumerate(plan.settings.items()))
    for dependency in after:
        dependency.waiting_sweep = sweep
    Dependency.objects.bulk_create(after)
    job_files.attach(sweep, _sized(sweep, session), shipment)
    audit.record("sweep.submit", session, actor=session.owner, after={"sweep": sweep.pk, "jobs": len(plan.settings)})
    tend(sweep.pk)
    return sweep


def _sized(sweep: Sweep, session: Session) -> Session:
    return Size.of(sweep.size).given_to(session) if sweep.size else session


def _member(prototype: Job, place: int, index: int, settings: dict[str, str]) -> Job:
    job = copy(prototype)
    job.pk, job.name, job.turn = new_id("job"), _indexed(prototype.name, index), prototype.turn + place
    job.array_index, job.variables = index, prototype.variables | settings
    return job


def _indexed(name: str, index: int | None) -> str:
    suffix = f"[{index}]"
    return name[: MAX_NAME_LENGTH - len(suffix)] + suffix


def _check_room(session: Session, count: int) -> None:
    unfinished = Job.objects.unfinished().filter(sweep__session__owner=session.owner_id)
    if unfinished.count() + count > MAX_UNFINISHED_SWEEP_JOBS:
        raise LimitReached(
            f"Your sweeps can have {MAX_UNFINISHED_SWEEP_JOBS:,} unfinished jobs. Wait for some, or cancel them."
        )


def _check_size(job: Job, plan: Plan) -> None:
    """Each job keeps its own copy of the command and the variables."""
    shared = len(json.dumps([job.command_line, job.variables], ensure_ascii=False).encode())
    if shared * len(plan.settings) + len(json.dumps(plan.settings, ensure_ascii=False).encode()) > MAX_SWEEP_BYTES:
        raise LimitReached(
            f"The commands and variables of a sweep's jobs can take {MAX_SWEEP_BYTES // 2**20} MiB together. "
            "Put the command in a script, and long values in a file."
        )


def _update(sweep: Sweep, **fields: object) -> None:
    for name, value in fields.items():
        setattr(sweep, name, value)
    sweep.save(update_fields=list(fields))
