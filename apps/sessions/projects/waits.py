"""What a job's files have to say about whether it may ask for hardware. Nothing is written."""

from apps.sessions.models import Job
from apps.sessions.projects.models import Holding, JobFiles, Setup


def why_setup_failed(job: Job) -> str:
    files = JobFiles.of(job)
    return files.setup.reason if files and files.setup and files.setup.state == Setup.State.FAILED else ""


def for_setup(job: Job) -> str:
    """Empty if it does not wait."""
    if (files := JobFiles.of(job)) is None or not files.setup_key:
        return ""
    if (setup := files.setup) and setup.state == Setup.State.RUNNING:
        return f"Waiting for its setup. See `gsharectl logs -f {setup.job_id}`."
    return "" if setup and Holding.objects.within_reach(setup) else "Waiting for its setup."
