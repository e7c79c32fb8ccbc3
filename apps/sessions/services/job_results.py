"""Taking in the results files of a sweep's jobs, from their folders of outputs."""

from datetime import datetime, timedelta

from django.utils import timezone

from apps.core.errors import Refusal
from apps.core.tasks import nudge
from apps.sessions import result_files
from apps.sessions.models import Job
from apps.sessions.projects import outputs
from apps.sessions.result_files import FILE_NAME, MAX_BYTES, Results
from apps.sessions.workspaces import folders
from apps.sessions.workspaces.services import file_servers
from gsharectl.transfer.entries import FileError, Interrupted
from gsharectl.transfer.remote import NO_FILES_YET, RemoteFolder

MOST_AT_ONCE = 100
RETRY_AFTER = timedelta(minutes=1)
GIVE_UP_AFTER = timedelta(days=7)


def nudge_due() -> None:
    for sweep_id in Job.objects.with_results_due().order_by().values_list("sweep", flat=True).distinct():
        nudge("read_results", sweep_id)


def read(sweep_id: str) -> None:
    """A sweep waits for one try at each file before it ends, so whatever goes wrong, each is put off or settled."""
    due = Job.objects.with_results_due().filter(sweep=sweep_id).select_related("session__owner", "sweep__files__volume")
    if not (unread := list(due.order_by("turn")[:MOST_AT_ONCE])):
        return
    opened: dict[str, RemoteFolder] = {}
    trouble = "gShare failed to read it."
    try:
        while unread:
            if why := outputs.why_incomplete(job := unread[0]):
                _put_off(job, why)
            else:
                _keep(job, _results_of(job, opened))
            unread.pop(0)
    except Interrupted as error:
        trouble = str(error)
    finally:
        for job in unread:
            _put_off(job, trouble)
    nudge("release_jobs")


def _results_of(job: Job, opened: dict[str, RemoteFolder]) -> Results:
    if (place := outputs.place_of(job)) is None:
        return Results({})
    try:
        if place.volume.pk not in opened:
            opened[place.volume.pk] = file_servers.files_of(folders.of(place.volume, job.session.owner))
        return result_files.parse(opened[place.volume.pk].read(f"{place.path}/{FILE_NAME}", max_bytes=MAX_BYTES))
    except FileError as error:
        if error.code in ("not_found", NO_FILES_YET):
            return Results({})
        problem = str(error)
        if error.code == "too_large":
            return result_files.TOO_LARGE
    except Refusal as refusal:
        problem = refusal.message
    return Results({}, f"{FILE_NAME} could not be read. {problem}")


def _put_off(job: Job, why: str) -> None:
    now = timezone.now()
    if job.ended_at and now - job.ended_at < GIVE_UP_AFTER:
        _keep(job, Results({}, f"{FILE_NAME} has not been read yet. {why}"), again_at=now + RETRY_AFTER)
    else:
        _keep(job, Results({}, f"{FILE_NAME} could not be read. {why}"))


def _keep(job: Job, results: Results, *, again_at: datetime | None = None) -> None:
    """Unless the job has been retried in the meantime."""
    Job.objects.filter(pk=job.pk, attempt=job.attempt, results_due_at__isnull=False).update(
        results=list(results.values.items()), results_problem=results.problem, results_due_at=again_at
    )
