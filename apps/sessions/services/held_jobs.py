"""Looking again at the jobs and sweeps that wait for something other than hardware."""

from django.db import transaction

from apps.core.tasks import for_each, nudge
from apps.fleet.services import inventory
from apps.sessions import readiness
from apps.sessions.models import Job, Sweep
from apps.sessions.services import jobs, sweeps, timeline


def wake() -> None:
    """Call this when `readiness.verdict` may have another answer."""
    nudge("release_jobs")


def release_due() -> None:
    """Most are as they were, and those are passed over without a lock."""
    held = Job.objects.held().filter(sweep=None).select_related("session").with_dependencies()
    by_id = {job.pk: job for job in held.defer("command", "variables").order_by("session", "turn")}

    def release_if_due(job_id: str) -> None:
        if _is_due(by_id[job_id]):
            _release(job_id)

    for_each(by_id, release_if_due)
    for_each(Sweep.objects.unfinished().order_by("pk").values_list("pk", flat=True), sweeps.tend)


def _is_due(job: Job) -> bool:
    match readiness.verdict(job):
        case readiness.Hold(reason):
            return reason != job.hold_reason
        case readiness.GiveUp():
            return True
    return job.session.can_resume or bool(job.hold_reason)


@transaction.atomic
def _release(job_id: str) -> None:
    inventory.lock_fleet()
    session = timeline.lock_session(Job.objects.values_list("session", flat=True).get(pk=job_id))
    if (job := session.jobs.held().filter(pk=job_id).first()) is None:
        return
    verdict = readiness.verdict(job)
    if isinstance(verdict, readiness.GiveUp):
        jobs.give_up(job, session, verdict)
        return
    job.hold_reason = verdict.reason if verdict else ""
    job.save(update_fields=["hold_reason"])
    if verdict is None and session.can_resume:
        jobs.take_next(session)
