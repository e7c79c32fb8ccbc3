from collections.abc import Iterator, Sequence
from typing import TypedDict, Unpack, cast

from gsharectl.client import lookup, orders
from gsharectl.client.lookup import Ref
from gsharectl.client.orders import JobOrder
from gsharectl.client.sessions import Gpu, Sessions
from gsharectl.client.subject import Subject
from gsharectl.client.watching import OnWait, Timeout, Watcher

UNFINISHED = ("queued", "running")


class Outputs(TypedDict):
    volume: str
    path: str


class Job(TypedDict):
    id: str
    name: str
    session: str
    owner: str
    command: list[str]
    command_line: str
    directory: str
    is_named: bool
    state: str
    phase: str
    reason: str
    exit_code: int | None
    requeue: bool
    spot: bool
    attempt: int
    cost: str
    running_seconds: float
    created_at: str
    started_at: str | None
    ended_at: str | None
    env: dict[str, str]
    time_limit_seconds: int | None
    after: list[str]
    after_any: list[str]
    sweep: str | None
    array_index: int | None
    position: int | None
    waiting: int | None
    jobs_ahead: int
    project: str | None
    setup: str
    setup_job: str | None
    outputs: Outputs | None


class JobSize(TypedDict):
    gpu: Gpu | None
    offerings: list[str]
    cpus: str
    memory_mib: int
    image_name: str | None
    image_reference: str


class Jobs(Subject[Job]):
    path, prefix, noun = "/jobs", "job", "job"

    def run(self, command: str | Sequence[str], **order: Unpack[JobOrder]) -> Job:
        """Submit a list of words, or a script as a string, to a new workspace or to that of a paused `session`."""
        orders.check_keys(order, JobOrder)
        return self._create(orders.job(self._api, command, order))

    def cancel(self, job: Ref) -> Job:
        """Stop it, or take it out of line."""
        return self._act(job, "cancel")

    def wait(self, job: Ref, *, timeout: Timeout = None, on_wait: OnWait = None) -> Job:
        """Wait until it has ended. Its `state` and `exit_code` say how."""
        return cast(Job, Watcher(self._api, timeout, on_wait).outlast(self._path_of(job), UNFINISHED))

    def logs(self, job: Ref, *, follow: bool = False, timeout: Timeout = None, on_wait: OnWait = None) -> Iterator[str]:
        """Give what it has printed, piece by piece and, with `follow`, until it ends."""
        return Watcher(self._api, timeout, on_wait, is_patient=follow).job_log(self.id_of(job), follow=follow)

    def size(self, job: Ref) -> JobSize:
        """Give the GPU, CPUs, memory and image that its latest attempt had, or else those that it asks for."""
        return cast(JobSize, self._api.get(f"{self._path_of(job)}/size"))

    def list(self, *, session: Ref | None = None, state: str | None = None, name: str | None = None) -> list[Job]:
        """List your own that are in no sweep, or all of one session's, oldest first."""
        whose = {"owner": self._api.me["id"]} if session is None else {"session": Sessions(self._api).id_of(session)}
        return sorted(self._rows(state=state, name=name, **whose), key=lambda job: job["id"])

    def _called(self, name: str) -> Job:
        return cast(Job, lookup.job(self._api, name))
