"""What a job's own row does not say about it."""

from dataclasses import dataclass

from apps.catalog.models import Offering
from apps.sessions.models import GpuColumns, Job, SavedSize, Session
from apps.sessions.states import STILL_STATES, State

PHASES = ["waiting", "starting", "running", "ending", "ended"]
_PHASES = {
    State.QUEUED: "waiting",
    State.STARTING: "starting",
    **dict.fromkeys([State.PAUSING, State.TERMINATING, *STILL_STATES], "ending"),
}


@dataclass(frozen=True)
class JobSize:
    gpu: GpuColumns | None
    offerings: list[Offering]
    cpu_millis: int
    memory_mib: int
    image_name: str | None
    image_reference: str


def phase_of(job: Job) -> str:
    """Finer than its state, which is `queued` until it is seen to run, and so all through a short job."""
    if job.is_finished:
        return "ended"
    if job.session.job_id != job.pk:
        return "waiting"
    return _PHASES.get(State(job.session.state), "running")


def size_of(job: Job) -> JobSize:
    """What its latest attempt had, or else what it asks for. Its session may have another size by now."""
    session = job.session
    asked: SavedSize | Session = job.wanted_size or (session.job and session.job.former_size) or session
    image = asked.image
    if (run := max(job.runs.all(), key=lambda run: run.pk, default=None)) is None:
        gpu, preset = asked if asked.offering else None, asked.preset
        return JobSize(gpu, asked.offerings, preset.cpu_millis, preset.memory_mib, image.name, image.reference)
    name = image.name if image.reference == run.image_reference else None
    offerings = [run.offering] if run.offering else []
    return JobSize(run if offerings else None, offerings, run.cpu_millis, run.memory_mib, name, run.image_reference)
