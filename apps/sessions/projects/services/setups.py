"""Running setups for the jobs that wait for them. A setup is a job without a GPU, in a workspace of its own."""

from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.catalog.policies import limits_for
from apps.core import terminal
from apps.core.errors import Refusal, describe
from apps.core.tasks import for_each
from apps.fleet.services import inventory
from apps.runtimes import job_scripts
from apps.sessions.models import Job, Session
from apps.sessions.orders import Size, draft_session
from apps.sessions.projects.limits import SETUP_TIME_LIMIT
from apps.sessions.projects.models import Holding, JobFiles, Setup
from apps.sessions.projects.services import job_files
from apps.sessions.services import job_output, jobs
from apps.sessions.states import JOB_NEWS, JobState

LOG_LENGTH = 16 * 1024  # So much of a failed setup's log goes into the log of a job that waited for it.
LINES_IN_A_REASON, REASON_LENGTH = 5, 600


def tend() -> None:
    """Mostly there is nothing to do, and then no lock is taken."""
    running = Setup.objects.filter(state=Setup.State.RUNNING).select_related("job")
    for_each((setup.pk for setup in running if _is_over(setup)), _conclude)
    waiting = JobFiles.objects.held().exclude(setup_key="").select_related("setup")
    for_each((str(files.pk) for files in waiting if _needs_another(files)), _provide)


def _is_over(setup: Setup) -> bool:
    return setup.job is None or setup.job.is_finished or not setup.uses.unfinished().filter(is_of_setup=False).exists()


def _needs_another(files: JobFiles) -> bool:
    setup = files.setup
    return setup is None or (setup.state == Setup.State.READY and not Holding.objects.within_reach(setup))


@transaction.atomic
def _conclude(setup_id: str) -> None:
    inventory.lock_fleet()
    setup = Setup.objects.select_related("job", "owner").filter(pk=setup_id, state=Setup.State.RUNNING).first()
    if setup is None or not _is_over(setup):
        return
    if (job := setup.job) and job.state == JobState.SUCCEEDED:
        last_run = job.runs.filter(job_attempt=job.attempt).first()
        setup.holdings.filter(cache__mounts__run=last_run).update(filled_at=timezone.now())
        setup.state = Setup.State.READY
    elif job and job.is_finished:
        setup.state, setup.reason = Setup.State.FAILED, _why_failed(job)
        log = f"[gShare: this job's setup printed the following.]\n{job_output.read_end(job, LOG_LENGTH)}"
        for job_id in Job.objects.held().filter(files__setup=setup).values_list("pk", flat=True):
            job_output.append(job_id, log)
    else:
        setup.state, setup.reason = Setup.State.FAILED, "Its setup was stopped, since no job waited for it any more."
        jobs.stop_all(Job.objects.filter(pk__in=[setup.job_id]), setup.reason, actor=setup.owner)
    setup.save(update_fields=["state", "reason"])


def _why_failed(job: Job) -> str:
    printed = "".join(span.text for span in terminal.render(job_output.read_end(job, LOG_LENGTH)))
    lines = [line for line in printed.splitlines() if line.strip()]
    end = "\n".join(lines[-LINES_IN_A_REASON:])[-REASON_LENGTH:]
    reason = f"Its setup {JOB_NEWS[JobState(job.state)]}. {job.end_reason}"
    return f"{reason} `gsharectl logs {job.pk}` has its log, which ends:\n{end}" if end else reason


@transaction.atomic
def _provide(files_id: str) -> None:
    inventory.lock_fleet()
    files = JobFiles.objects.held().select_related("setup").filter(pk=int(files_id)).first()
    waiting = files.jobs.filter(is_held=True, state=JobState.QUEUED).first() if files else None
    if files and waiting and _needs_another(files):
        files.setup = job_files.usable_setup(files.setup_key) or _begin(files, waiting)
        files.save(update_fields=["setup"])


def _begin(files: JobFiles, waiting: Job) -> Setup:
    setup = Setup(owner=waiting.session.owner, key=files.setup_key)
    # As a script even if it is one word, so that it may be a shell's own.
    command = files.setup_command if job_scripts.is_script([files.setup_command]) else f"{files.setup_command} "
    job = Job(name=f"setup-{setup.pk[-6:].lower()}", command=[command], variables=files.setup_variables, requeue=True)
    job.time_limit = _time_limit_for(waiting)
    try:
        with transaction.atomic():
            setup.job = jobs.submit_in_new_workspace(job, _draft_for(waiting, with_volumes=files.setup_has_volumes))
    except (Refusal, ValidationError) as refusal:
        setup.state, setup.reason = Setup.State.FAILED, f"Its setup could not begin. {describe(refusal)}"
    setup.save(force_insert=True)
    if setup.job:
        JobFiles.objects.create(
            job=job, setup=setup, is_of_setup=True, project=files.project, has_project=files.has_project
        )
    return setup


def _time_limit_for(waiting: Job) -> timedelta:
    limit = max(SETUP_TIME_LIMIT, waiting.time_limit or SETUP_TIME_LIMIT)
    seconds = limits_for(waiting.session.owner, waiting.session.group).max_runtime_seconds
    return min(limit, timedelta(seconds=seconds)) if seconds else limit


def _draft_for(waiting: Job, *, with_volumes: bool) -> Session:
    session = waiting.session
    size = Size.of(waiting.wanted_size or session)
    cap = limits_for(session.owner, session.group).max_workspace_gib
    draft = draft_session(
        session.owner,
        image=size.image,
        preset=size.preset,
        group=session.group,
        cluster=session.cluster,
        gpu_later=size.gpu is not None,  # Where its jobs are likely to run, which may spare a copy.
        volumes=session.chosen_volumes if with_volumes else (),
        workspace_gib=min(session.workspace_gib, cap or session.workspace_gib),  # The limit may be lower by now.
    )
    draft.is_throwaway = True
    return draft
