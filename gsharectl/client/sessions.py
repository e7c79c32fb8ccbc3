from collections.abc import Collection, Iterator, Sequence
from typing import TypedDict, Unpack, cast

from gsharectl.client import entering, lookup, orders
from gsharectl.client.lookup import Ref
from gsharectl.client.orders import SessionOrder, Size
from gsharectl.client.subject import Subject, several
from gsharectl.client.volumes import Volumes
from gsharectl.client.watching import OnWait, Timeout, Watcher

CHANGING = ("queued", "starting", "parking", "resuming", "pausing", "terminating")


class Gpu(TypedDict):
    offering: str
    gpu_model: str
    simulated: bool
    count: int
    share: float
    core_share: float


class VolumePath(TypedDict):
    volume: str
    name: str
    holder: str
    path: str
    is_lost: bool


class Session(TypedDict):
    id: str
    name: str
    state: str
    reason: str
    owner: str
    group: str
    cluster: str | None
    image: str
    image_name: str
    preset: str
    preset_name: str
    gpu: Gpu | None
    offerings: list[str]
    apps: list[str]
    workspace_gib: int
    volumes: list[str]
    volume_paths: list[VolumePath]
    job: str | None
    safe_mode: bool
    hourly_rate: str
    cost: str
    running_seconds: float
    planned_stop_at: str | None
    gives_way_at: str | None
    spot: bool
    purge_due_at: str | None
    created_at: str


class Parking(TypedDict):
    obstacle: str
    last_refusal: str
    parked_for: str | None
    parked_at: str | None
    host_memory_mib: int
    hourly_rate: str
    pause_at: str | None
    cards_by: str | None
    cards_reason: str | None


class Reading(TypedDict):
    used_bytes: int | None
    free_bytes: int | None
    percent: int | None
    size_enforced: bool | None
    measured_at: str | None


class VolumeDisk(Reading):
    id: str
    name: str
    size_gib: int | None


class Disk(Reading):
    workspace_gib: int
    growing_from_gib: int | None
    can_grow: bool
    volumes: list[VolumeDisk]


class Sessions(Subject[Session]):
    path, prefix, noun = "/sessions", "ses", "session"

    def start(self, name: str, **order: Unpack[SessionOrder]) -> Session:
        """Start a new session, or queue it."""
        orders.check_keys(order, SessionOrder)
        return self._create({"name": name, **orders.size(order), **orders.workspace(self._api, order)})

    def pause(self, session: Ref) -> Session:
        """Stop the bill and keep the files. This cancels its jobs."""
        return self._act(session, "pause")

    def park(self, session: Ref) -> Session:
        """Free its cards and stop their bill, and keep what is in memory."""
        return self._act(session, "park")

    def parking(self, session: Ref) -> Parking:
        """Say whether it can be parked or, if it is, how soon it can have its cards back."""
        return cast(Parking, self._api.get(f"{self._path_of(session)}/parking"))

    def resume(self, session: Ref, *, safe_mode: bool = False, **size: Unpack[Size]) -> Session:
        """Give a parked session its cards back, or start a paused one. What you leave out of its size is kept."""
        orders.check_keys(size, Size)
        row = self.get(session)
        return self._act(row, "resume", orders.size(size, row) | ({"safe_mode": True} if safe_mode else {}))

    def terminate(self, session: Ref) -> Session:
        """End it, and cancel its jobs. Its files are kept until `purge_due_at`."""
        return self._act(session, "terminate")

    def restore(self, session: Ref) -> Session:
        """Bring a terminated session back as a paused one. Here a name means a terminated session first."""
        return self._act(lookup.session(self._api, lookup.id_or_name(session), prefer_ended=True), "restore")

    def wait(
        self, session: Ref, *, timeout: Timeout = None, on_wait: OnWait = None, through: Collection[str] = CHANGING
    ) -> Session:
        """Wait until it is in none of the states in `through`. Its `state` says where it ended up."""
        return cast(Session, Watcher(self._api, timeout, on_wait).outlast(self._path_of(session), through))

    def logs(self, session: Ref, *, follow: bool = False, timeout: Timeout = None) -> Iterator[str]:
        """Give the tail of its own log and, with `follow`, each further piece until it stops."""
        return Watcher(self._api, timeout, is_patient=follow).session_log(self.id_of(session), follow=follow)

    def link(self, target: Ref, *, app: str | None = None, port: int | None = None, path: str | None = None) -> str:
        """Get a secret link that opens a session or a running job. It works once, within a minute."""
        return entering.link(self._api, lookup.id_or_name(target), app=app, port=port, path=path)

    def address(self, target: Ref, *, port: int | None = None) -> str:
        """Get the plain address of a session, or of a port of a session or a running job."""
        return entering.address(self._api, lookup.id_or_name(target), port=port)

    def disk(self, session: Ref) -> Disk:
        """Say how full its workspace and its volumes were when they were last measured."""
        return cast(Disk, self._api.get(f"{self._path_of(session)}/disk"))

    def grow(self, session: Ref, disk_gib: int) -> Disk:
        """Grow its workspace to this size."""
        return cast(Disk, self._api.post(f"{self._path_of(session)}/disk", {"workspace_gib": disk_gib}))

    def set_volumes(self, session: Ref, volumes: Sequence[Ref]) -> Session:
        """Replace the volumes of a paused session."""
        return self._act(session, "volumes", {"volumes": [*map(Volumes(self._api).id_of, several(volumes))]})

    def list(self, *, terminated: bool = False) -> list[Session]:
        """List your own, newest first."""
        return [row for row in self._rows(owner=self._api.me["id"]) if terminated or row["state"] != "terminated"]

    def _called(self, name: str) -> Session:
        return cast(Session, lookup.session(self._api, name))
