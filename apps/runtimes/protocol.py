"""The boundary between gShare and whatever runs its sessions.

A runtime keeps no state of its own between calls, and every call is safe to repeat. Times are
timezone-aware. Every call is bounded by a timeout and raises only `RuntimeFailure`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Protocol

from apps.core.parallel import CallFailed
from apps.runtimes.breaches import Breach
from apps.runtimes.files.protocol import FileServers
from apps.runtimes.folder_sizes import Count
from apps.runtimes.jobs import JobSpec, Output
from apps.runtimes.parking.protocol import Parking
from apps.runtimes.relay import RelayLock
from apps.runtimes.usage import Activity, CpuCounter, GpuUsage, HostUsage, PodName
from apps.runtimes.volumes import (
    DiskUsage,
    Identity,
    SiteSource,
    Source,
    SourceReport,
    StorageClassReport,
    VolumeMount,
    VolumeRef,
)

# No single request that a runtime makes may take longer. The creation lease is sized from it.
REQUEST_TIMEOUT_SECONDS = 10
HOST_USAGE_CHECK = "CPU and memory"  # The name of `probe_usage`'s check on `host_usage`.


class RuntimeFailure(CallFailed):
    """A cluster, or the local runtime, did not do as it was asked."""


class Unavailable(RuntimeFailure):
    """No answer, or one that may change. The call may or may not have taken effect."""


class Rejected(RuntimeFailure):
    """A definite no that trying again will not change. No workload was created."""


class FilesMissing(Rejected):
    """A workspace or volume that has had files is not there. Making it anew would pass an empty one off as it."""

    def __init__(self, claim: "Claim") -> None:
        super().__init__(f"{claim.handle} is missing.")
        self.claim = claim


class OfferUnusable(Rejected):
    """A folder of the machine's that an admin offered cannot be used now. The message names its path, for admins."""

    def __init__(self, message: str, *, volume_id: str = "") -> None:
        super().__init__(message)
        self.volume_id = volume_id  # Empty if it is the run's image.


class NoAnswer(Unavailable):
    """The connection to the cluster failed or timed out."""


class NoMonitor(Unavailable):
    """Nothing in the cluster measures its cards."""


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True)
class Check:
    name: str
    verdict: Verdict
    message: str  # What was found and, unless it is fine, how to fix it.


@dataclass(frozen=True)
class Probe:
    uid: str  # The same through every credential and address. Empty if the cluster gave no answer.
    checks: tuple[Check, ...]
    has_nvidia_runtime_class: bool = False

    @property
    def failures(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if check.verdict is Verdict.FAILED)


class Withheld(StrEnum):
    """Why a card that is not known to be at fault is not handed out."""

    PLUGIN_DOWN = "plugin_down"
    CORDONED = "cordoned"


@dataclass(frozen=True)
class DeviceReport:
    uuid: str
    index: int
    model: str  # As `canonical_model` spells it.
    memory_mib: int
    slots: int  # How many workloads may share the card.
    healthy: bool = True
    simulated: bool = False
    # "Foreign" is what workloads that are not gShare's have taken.
    foreign_memory_mib: int = 0
    foreign_cores_percent: int = 0
    foreign_slots: int = 0
    withheld: str = ""  # A `Withheld`. A card that is not healthy, and has no such excuse, has failed.


@dataclass(frozen=True)
class ResourceReport:
    """An extended resource of a node, such as amd.com/nic."""

    name: str
    capacity: int
    allocatable: int  # Those of `capacity` that are healthy.
    foreign: int = 0


@dataclass(frozen=True)
class LabelledDevice:
    """A device whose health AMD's exporter has written in a node's labels."""

    kind: str  # "gpu" or "nic"
    id: str
    healthy: bool


@dataclass(frozen=True)
class NodeReport:
    name: str
    cpu_millis: int
    memory_mib: int
    devices: tuple[DeviceReport, ...] = ()
    ready: bool = True
    schedulable: bool = True  # False when tainted in a way sessions do not tolerate. A cordon is not that.
    cordoned: bool | None = None  # None if the runtime keeps no such mark.
    heartbeat_at: datetime | None = None  # When the node itself last spoke, if that is known.
    cuda_version: str = ""  # The newest that its driver supports, as "12.4". Empty if unknown.
    foreign_cpu_millis: int = 0
    foreign_memory_mib: int = 0
    resources: tuple[ResourceReport, ...] = ()
    labelled_devices: tuple[LabelledDevice, ...] = ()
    boot_id: str = ""  # Changes when the machine restarts. Empty if unknown.


class Phase(StrEnum):
    STARTING = "starting"
    READY = "ready"  # The app has answered, or the job has begun. It stays READY while it shuts down.
    ENDED = "ended"  # It has exited, or can never start. It still has to be removed.


@dataclass(frozen=True)
class WorkloadStatus:
    run_id: str  # Empty for a workload that carries gShare's mark but is no run's own.
    phase: Phase
    reason: str = ""  # A sentence: what a start is waiting for, or why the workload ended.
    relay_address: str = ""  # A pod's IP address, or a socket's path. Set once READY, if the workload has a relay.
    alive_at: datetime | None = None  # The latest moment at which it provably ran.
    ended_at: datetime | None = None  # Its own record of its end, if it has one.
    node_down: bool = False  # Its node is not ready, so `phase` may be out of date.
    unschedulable: bool = False  # Its node will not take it. If it has ENDED, that is why.
    unbound: bool = False  # The cluster has yet to put it on its node, and has not said that it cannot.
    node_busy: bool = False  # It is unbound because the scheduler could not get to it, and will try again.
    pull_failing_since: datetime | None = None  # Its image cannot be pulled, for a cause that may pass.
    pull_failure: str = ""  # A sentence, if its image cannot be pulled, for whoever then gives up on it.
    handle: str = ""  # Names it to `remove_stray`, and to a reader of the audit log.
    pod_uid: str = ""  # What its node's cgroups call it. Set once READY, by a runtime that has pods.
    started_at: datetime | None = None  # When a job's command began.
    exit_code: int | None = None  # Of a job that ended by itself. None if it was stopped, evicted or lost.
    timed_out: bool = False  # It has ENDED because it reached its time limit.
    notice: str = ""  # For its owner: what was moved out of its volumes' way. Set by the time it is READY or ENDED.
    breaches: tuple[Breach, ...] = ()  # The latest times that it passed a limit, if the runtime says.

    def has_breaches_after(self, number: int) -> bool:
        return any(breach.number > number for breach in self.breaches)

    @property
    def is_over(self) -> bool:
        """It has ended or, as a READY workload with a reason, is being shut down."""
        return self.phase is Phase.ENDED or (self.phase is Phase.READY and bool(self.reason))


@dataclass(frozen=True)
class Report:
    observed_at: datetime  # Taken before the first read, so nothing in the report is older.
    nodes: tuple[NodeReport, ...]
    workloads: tuple[WorkloadStatus, ...] = ()


@dataclass(frozen=True)
class WorkspaceRef:
    namespace: str
    session_id: str  # "ses_" and a ULID in upper case


@dataclass(frozen=True)
class Claim:
    """Where a workspace's or a volume's files are."""

    owner_id: str  # The session's or the volume's.
    handle: str  # Names it to an admin.
    namespace: str = ""


@dataclass(frozen=True)
class WorkloadRef:
    workspace: WorkspaceRef
    run_id: str  # "run_" and a ULID in upper case

    @property
    def pod(self) -> PodName:
        """What metrics call it."""
        return PodName(self.workspace.namespace, self.run_id.lower().replace("_", "-"))


@dataclass(frozen=True)
class Workload:
    """A running workload, as much of it as measuring takes."""

    ref: WorkloadRef
    node: str
    card_uuids: tuple[str, ...] = ()
    previous_cpu: CpuCounter | None = None  # From its last reading, if that had one.

    @property
    def run_id(self) -> str:
        return self.ref.run_id

    @property
    def pod(self) -> PodName:
        return self.ref.pod


@dataclass(frozen=True)
class GpuGrant:
    uuids: tuple[str, ...]
    memory_mib: int | None  # Of each card. None is all of it.
    cores_percent: int  # Of each card. 100 is exclusive.
    card_memory_mib: int = 0  # All that each card has.

    @property
    def is_whole(self) -> bool:
        return self.memory_mib is None and self.cores_percent == 100


@dataclass(frozen=True)
class WorkloadSpec:
    ref: WorkloadRef
    group_id: str
    node: str
    image: str
    cpu_millis: int
    memory_mib: int
    workspace_gib: int
    grace_seconds: int  # Between SIGTERM and SIGKILL, for every process of the person's.
    create_before: datetime  # Past this, `apply` must not begin to create the workload.
    secret: str = field(repr=False)  # The app's token.
    relay_lock: RelayLock
    base_path: str = "/"  # The app's `base_url`.
    gpu: GpuGrant | None = None
    registry_credentials: str = field(default="", repr=False)  # A .dockerconfigjson document.
    resources: Mapping[str, int] = field(default_factory=dict)  # Extended ones, by name.
    volumes: tuple[VolumeMount, ...] = ()
    must_exist: tuple[str, ...] = ()  # The ids of its session and volumes whose files an earlier run has had.
    closed_folders: tuple[str, ...] = ()  # Of volumes that the workspace once had. Writing to these must fail.
    identity: Identity = field(default_factory=Identity)
    former_uid: int | None = None  # Whose the workspace's files are, if not `identity`'s.
    job: JobSpec | None = None  # With one, there is no app.
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)  # The person's own variables.
    required_programs: Mapping[str, str] = field(default_factory=dict)  # Each with the app that fails without it.
    safe_mode: bool = False  # JupyterLab loads nothing from the home folder. A job has none, and ignores this.
    always_pull: bool = False  # Ask the registry even if the node has the image, which may be someone else's.
    time_limit_seconds: int | None = None  # From its own start. It then stops itself, even if gShare is down.


class Runtime(Protocol):
    @property
    def parking(self) -> Parking: ...

    @property
    def file_servers(self) -> FileServers: ...

    def probe(self) -> Probe:
        """Check that sessions can run here. Trouble is a failed check, never an exception."""

    def observe(self) -> Report:
        """List every node, and every workload of this installation's, in a fixed number of requests."""

    def inspect(self, ref: WorkloadRef) -> WorkloadStatus | None:
        """Look one workload up directly. None is a promise that none of its processes is left."""

    def apply(self, spec: WorkloadSpec) -> None:
        """Create the workspace, the volumes and the workload unless they exist, and return without waiting."""

    def remove(self, ref: WorkloadRef, *, force: bool = False) -> None:
        """Begin to stop the workload, clear away all but its workspace, and return without waiting.

        The caller repeats this until `inspect` finds nothing. `force` skips the grace period and
        does not wait for a dead node's word.
        """

    def set_time_limit(self, ref: WorkloadRef, seconds: int | None) -> None:
        """Replace the spec's `time_limit_seconds`. A missing workload is no error."""

    def logs(self, ref: WorkloadRef, *, max_bytes: int) -> str:
        """Return the end of the app's output, or "" if there is none."""

    def output(self, ref: WorkloadRef, *, after: str = "") -> Output:
        """Return what a job has printed since this cursor, as far as the runtime still has it."""

    def workspace_nodes(self, ref: WorkspaceRef) -> frozenset[str] | None:
        """Name the nodes that can mount the workspace. None means any, also if it is not made yet."""

    def workspace_class(self, ref: WorkspaceRef) -> StorageClassReport | None:
        """Say what the workspace is stored on. None if it is not made yet."""

    def expand_workspace(self, ref: WorkspaceRef, size_gib: int) -> bool:
        """As `expand_volume`."""

    def disk_usage(self, ref: WorkloadRef, folders: Sequence[str]) -> DiskUsage:
        """Measure a running workload's workspace, and its volumes at these folders. This is not activity."""

    def folder_sizes(self, ref: WorkloadRef, folders: Sequence[str]) -> Mapping[str, Count]:
        """Say what the files at these folders take. "" is the workspace. One that cannot be counted is left out."""

    def delete_workspace(self, ref: WorkspaceRef) -> None:
        """Delete the person's files for good. A missing workspace is no error."""

    def claims(self) -> tuple[Claim, ...]:
        """List the workspaces and volumes that any gShare has made here, or raise `Rejected` if it may not."""

    def storage_classes(self) -> tuple[StorageClassReport, ...]:
        """List what new volumes can be made on."""

    def examine_source(self, source: SiteSource) -> SourceReport:
        """Say how files that exist already can be mounted, or raise `Rejected` if they cannot."""

    def volume_nodes(self, ref: VolumeRef) -> frozenset[str] | None:
        """As `workspace_nodes`."""

    def expand_volume(self, ref: VolumeRef, size_gib: int) -> bool:
        """Begin to grow a volume unless it is this large. Return False if it is not made yet."""

    def delete_volume(self, ref: VolumeRef, source: Source) -> None:
        """Delete what the runtime made for it, which for the site's own files is only the way to them."""

    def remove_stray(self, handle: str) -> bool:
        """Begin to remove a reported workload that has no live run, but never a workspace.

        Return False if a direct lookup finds it gone, already going, or not this installation's.
        """

    def set_cordoned(self, node: str, cordoned: bool) -> None:
        """Close a node to new workloads of any kind, or open it. A missing node is no error."""

    def set_fenced_cards(self, node: str, uuids: Collection[str]) -> frozenset[str]:
        """Close these of a node's cards to new workloads of any kind, and open and return those closed before."""

    def add_relay(self, ref: WorkloadRef, lock: RelayLock) -> str:
        """Start a relay in a running workload from before there were any, and return its `relay_address`."""

    def gpu_usage(self, workloads: Sequence[Workload], *, since: datetime) -> GpuUsage:
        """Measure every card now, and as far back towards `since` as its monitor remembers, or raise `NoMonitor`."""

    def host_usage(self, workloads: Sequence[Workload]) -> HostUsage:
        """Measure the workloads' CPU and memory, with at most one request, and one for each of their nodes."""

    def activity(self, ref: WorkloadRef, *, secret: str) -> Activity:
        """Ask a workload's apps what they are doing, which does not count as doing anything.

        If they cannot be asked, this raises, and their activity is unknown.
        """

    def probe_usage(self) -> tuple[Check, ...]:
        """Check what measuring use takes, such as `activity`. Sessions run without it, so trouble is a warning."""


def canonical_model(reported: str) -> str:
    """Give a card one name, whether NVML or either generation of HAMi reported it.

    HAMi prefixes "NVIDIA-" always (old) or only when the name lacks it (new); NVML never does.
    """
    name = " ".join(reported.split()).removeprefix("NVIDIA-")
    return name if "NVIDIA" in name else f"NVIDIA {name}"
