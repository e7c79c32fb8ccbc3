"""Where queued jobs stand, in a fixed number of queries for any number of them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from apps.core.wording import counted
from apps.sessions import prospects
from apps.sessions.models import Job
from apps.sessions.states import JobState, State


@dataclass(frozen=True)
class JobPlace:
    position: int | None = None  # In the queue for hardware, from 1.
    waiting: int | None = None  # How many want any of the same hardware.
    jobs_ahead: int = 0  # Of its session or its sweep, which get to that queue before it.

    def __str__(self) -> str:
        if self.position:
            return f"Number {self.position} of {self.waiting} in the queue."
        return f"Behind {counted(self.jobs_ahead, 'job')}."


def places_of(jobs: Iterable[Job]) -> dict[str, JobPlace]:
    """By id. One that waits for more than its turn, such as quota or another job's end, has no place."""
    queued = [job for job in jobs if job.state == JobState.QUEUED]
    in_queue = [job for job in queued if job.session.job_id == job.pk and job.session.state == State.QUEUED]
    positions = prospects.positions_of([job.session for job in in_queue])
    places = {job.pk: JobPlace(*positions[job.session_id]) for job in in_queue if job.session_id in positions}
    behind = [job for job in queued if job.session.job_id != job.pk and not job.hold_reason]
    turns = defaultdict(list)
    rivals = Job.objects.unfinished().filter(session__in={job.session_id for job in behind}, hold_reason="")
    for session_id, turn in rivals.order_by("turn").values_list("session", "turn"):
        turns[session_id].append(turn)
    ahead = {job.pk: bisect_left(turns[job.session_id], job.turn) for job in behind}
    return places | {job_id: JobPlace(jobs_ahead=count) for job_id, count in ahead.items() if count}
