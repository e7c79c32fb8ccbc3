"""Where the outputs of a job or a sweep are, and whether all of them have got there. Nothing is written."""

import signal
from datetime import timedelta
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from apps.runtimes.job_folders import NOT_ALL_KEPT, WORKDIR
from apps.runtimes.jobs import NOT_BEGUN
from apps.sessions.models import Job, Run, Session, Sweep
from apps.sessions.projects.models import Holding, JobFiles
from apps.sessions.states import RunPhase
from apps.storage.models import Volume

# For so long, trouble with gathering keeps a job from ending. The tries go on afterwards.
PATIENCE = timedelta(minutes=5)
_NOT_COPIED = (NOT_ALL_KEPT, 128 + signal.SIGKILL)


class Place(NamedTuple):
    volume: Volume
    path: str


def path_of(work: Job | Sweep) -> str:
    return f"{work.sweep_id}/{work.array_index}" if isinstance(work, Job) and work.sweep_id else str(work.pk)


def place_of(work: Job | Sweep) -> Place | None:
    """None until one of its jobs has had a node, and for a job that has no folder for outputs."""
    files = JobFiles.of(work)
    volume = files.volume if files else None
    is_kept = volume and (volume.deleted_at is None or volume.purge_due_at)
    return Place(volume, path_of(work)) if volume and is_kept else None


def may_be_in_workspace(job: Job) -> bool:
    """What it wrote in its copy of a project, if copying that failed or it was killed before."""
    files = JobFiles.of(job)
    return bool(files and files.has_project) and job.exit_code in _NOT_COPIED


def may_be_left_in(session: Session) -> bool:
    """Whether it is the throwaway of a sweep's job whose last go did not see its copying through, or may not have."""
    if not session.is_throwaway:
        return False
    begun = session.runs.filter(Q(ready_at__isnull=False) | Q(exit_code__isnull=False)).exclude(exit_code=NOT_BEGUN)
    run = begun.filter(job__sweep__files__has_project=True).order_by("pk").last()
    return run is not None and run.exit_code in (None, *_NOT_COPIED)


def how_to_fetch_the_rest(session: Session) -> str:
    """For the reason of the job that has just ended in it."""
    if not (settings.WORKSPACE_RETENTION_HOURS and may_be_left_in(session)):
        return ""
    return (
        f"Files that did not reach its outputs are kept for up to {settings.WORKSPACE_RETENTION_HOURS} h. "
        f"Fetch them with `{fetch_command(session)}`."
    )


def fetch_command(session: Session) -> str:
    return f"gsharectl cp -r {session.pk}:{WORKDIR} ."


def left_workspaces(job: Job) -> list[Session]:
    """The throwaways of its attempts that are still kept, the latest first."""
    kept = Session.objects.filter(is_throwaway=True, purge_due_at__gt=timezone.now())
    return list(kept.filter(pk__in=job.runs.values("session")).order_by("-purge_due_at"))


def are_on_their_way(run: Run) -> bool:
    """From a run that has ended, and they are worth waiting for."""
    holding = (
        Holding.objects.to_gather().filter(written_by=run, written_by__phase=RunPhase.ENDED, is_refused=False).first()
    )
    return holding is not None and timezone.now() - (holding.troubled_since or timezone.now()) < PATIENCE


def why_incomplete(work: Job | Sweep) -> str:
    """Empty if all is there that its commands left when they ended."""
    whose = {"written_by__job" if isinstance(work, Job) else "written_by__job__sweep": work}
    late = Holding.objects.to_gather().filter(written_by__exit_code__isnull=False, cache__deleted_at=None, **whose)
    if (holding := late.select_related("written_by__node").first()) is None or holding.written_by is None:
        return ""
    return (
        f"Its outputs are still on {holding.written_by.node.name}, and gShare keeps trying. {holding.problem}".strip()
    )
