"""A runtime in memory, whose faults a test can switch on."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from uuid import NAMESPACE_OID, uuid5

from django.db import connection
from django.utils import timezone

from apps.runtimes.jobs import Output, why_exited
from apps.runtimes.protocol import (
    Claim,
    DeviceReport,
    FilesMissing,
    NoAnswer,
    NodeReport,
    NoMonitor,
    Phase,
    Probe,
    Report,
    ResourceReport,
    Unavailable,
    Withheld,
    WorkloadSpec,
    WorkloadStatus,
)
from apps.runtimes.usage import Activity, CardUsage, GpuUsage, GpuUse, HostUsage, HostUse
from apps.runtimes.volumes import DiskUsage, DiskUse, NewStorage, SourceReport, StorageClassReport, VolumeRef
from tests.support.fake_file_servers import FakeFileServers
from tests.support.fake_parking import FakeParking

A100 = "NVIDIA A100-SXM4-40GB"


def node(name, cards=0, model=A100, resources=(), **facts):
    """`resources` are `ResourceReport`s, or a mapping from a name to a count of healthy devices."""
    if isinstance(resources, dict):
        resources = [ResourceReport(resource, count, count) for resource, count in resources.items()]
    facts["resources"] = tuple(resources)
    devices = tuple(DeviceReport(f"GPU-{name}-{index}", index, model, 40960, slots=10) for index in range(cards))
    return NodeReport(name, **{"cpu_millis": 64_000, "memory_mib": 512 * 1024, "devices": devices, **facts})


@dataclass
class Pod:
    spec: WorkloadSpec
    phase: Phase = Phase.STARTING
    reason: str = ""
    ended_at: datetime | None = None
    log: str = "JupyterLab is up\n"
    started_at: datetime | None = None  # These three are a job's.
    exit_code: int | None = None
    output: str = ""
    began_at: datetime = field(default_factory=timezone.now)
    timed_out: bool = False
    # What it does. Its cards' figures are None until it loads CUDA, and then the same on each.
    gpu_percent: float | None = None
    gpu_memory_bytes: int = 2**30
    cpu_cores: float = 0.002
    memory_bytes: int = 200 * 2**20
    activity: Activity | None = field(default_factory=Activity)  # With None, its apps do not answer.
    disks: DiskUsage | None = field(default_factory=lambda: DiskUsage(DiskUse(2**30, 9 * 2**30)))  # Likewise.
    counts: dict = field(default_factory=dict)
    times_counted: int = 0
    breaches: tuple = ()


class FakeCluster:
    def __init__(self, uid, nodes):
        self.uid = uid
        self.nodes = {report.name: report for report in nodes}
        self.pods = {}
        self.file_servers = FakeFileServers(self)
        self.created = []  # Every spec that made a pod, in order.
        self.workspaces = {}  # Session id to the node that first mounted it.
        self.grown_workspaces = {}  # Session id to GiB.
        self.classes = [StorageClassReport("shared", "nfs", expandable=True), StorageClassReport("node-local", "disk")]
        self.volumes = {}  # A `VolumeRef`, to its source and the node that first mounted it.
        self.source_report = SourceReport(can_be_written=True)
        self.volume_error = None
        self.down_since = {}
        self.checks = ()
        self.node_local_storage = False
        self.slow_to_start = False
        self.slow_to_stop = False
        self.keeps_time_limits = True
        self.unreachable = False
        self.unanswered = 0  # Each such request may have kept a worker waiting for its whole timeout.
        self.apply_error = None
        self.log_error = None
        self.unschedulable_nodes = set()
        self.cordoned = set()
        self.fenced_cards = {}  # Their UUIDs, by node.
        self.strays = set()
        self.has_monitor = False
        self.measures_hosts = True
        self.unscraped_nodes = set()
        self.card_percent = {}  # By UUID, for a card that reads otherwise than its pods' sum.
        self.usage_checks = ()
        self.asked_for_activity = []  # Run ids, in order.
        self.parking = FakeParking(self)

    def pod_of(self, session):
        return next(pod for pod in self.pods.values() if pod.spec.ref.workspace.session_id == session.pk)

    def crash(self, session, reason="It ran out of memory.", at=None):
        pod = self.pod_of(session)
        pod.phase, pod.reason, pod.ended_at = Phase.ENDED, reason, at or timezone.now()

    def finish(self, session, exit_code=0):
        self.crash(session, why_exited(exit_code))
        self.pod_of(session).exit_code = exit_code

    def lose_pod(self, session):
        del self.pods[self.pod_of(session).spec.ref.run_id]

    def unplug(self, name):
        self.down_since[name] = timezone.now()

    def plug_in(self, name):
        del self.down_since[name]

    def cards_on(self, name):
        """What a monitor on the node would see, by UUID."""
        cards = {}
        for device in self.nodes[name].devices:
            users = {
                pod.spec.ref.pod: GpuUse(pod.gpu_percent, pod.gpu_memory_bytes)
                for pod in self.pods.values()
                if pod.gpu_percent is not None and pod.spec.gpu and device.uuid in pod.spec.gpu.uuids
            }
            percent = self.card_percent.get(device.uuid, min(sum(use.percent for use in users.values()), 100))
            whole = {pod.spec.ref.pod for pod in self.pods.values() if pod.spec.gpu and pod.spec.gpu.is_whole}
            listed = {pod: use for pod, use in users.items() if pod not in whole}  # They run without HAMi's library.
            cards[device.uuid] = CardUsage(percent, sum(use.memory_bytes for use in users.values()), listed, True)
        return cards

    def scraped_nodes(self):
        return [name for name in self.nodes if name not in self.unscraped_nodes and name not in self.down_since]

    def probe(self):
        self._answer()
        return Probe(self.uid, self.checks, has_nvidia_runtime_class=True)

    def observe(self):
        self._answer()
        nodes = tuple(
            replace(
                report,
                ready=name not in self.down_since,
                cordoned=name in self.cordoned,
                devices=self._as_cordoned_in_hami(report),
            )
            for name, report in self.nodes.items()
        )
        strays = [WorkloadStatus("run_unknown", Phase.READY, handle=handle) for handle in self.strays]
        return Report(timezone.now(), nodes, (*map(self._status, list(self.pods.values())), *strays))

    def inspect(self, ref):
        self._answer()
        pod = self.pods.get(ref.run_id)
        return pod and self._status(pod)

    def apply(self, spec):
        self._answer()
        if self.apply_error:
            raise self.apply_error
        if spec.ref.run_id not in self.pods:
            for owner_id in set(spec.must_exist) - {*self.workspaces, *(ref.volume_id for ref in self.volumes)}:
                raise FilesMissing(Claim(owner_id, f"{spec.ref.workspace.namespace}/{owner_id}"))
            self.pods[spec.ref.run_id] = Pod(spec)
            self.created.append(spec)
            self.workspaces.setdefault(spec.ref.workspace.session_id, spec.node)
            for mount in spec.volumes:
                ref = VolumeRef(spec.ref.workspace.namespace, mount.volume_id)
                self.volumes.setdefault(ref, (mount.source, spec.node))

    def remove(self, ref, *, force=False):
        self._answer()
        pod = self.pods.get(ref.run_id)
        if pod and (force or not (self.slow_to_stop or pod.spec.node in self.down_since)):
            self.pods.pop(ref.run_id, None)

    def set_time_limit(self, ref, seconds):
        self._answer()
        if pod := self.pods.get(ref.run_id):
            pod.spec = replace(pod.spec, time_limit_seconds=seconds)

    def logs(self, ref, *, max_bytes):
        self._answer()
        pod = self.pods.get(ref.run_id)
        return pod.log[-max_bytes:] if pod else ""

    def output(self, ref, *, after=""):
        self._answer()
        if self.log_error:
            raise self.log_error
        pod = self.pods.get(ref.run_id)
        if pod is None:
            return Output("", after)
        return Output(pod.output[int(after or 0) :], str(len(pod.output)), is_last=pod.phase is Phase.ENDED)

    def workspace_nodes(self, ref):
        self._answer()
        home = self.workspaces.get(ref.session_id)
        return frozenset([home]) if home and self.node_local_storage else None

    def workspace_class(self, ref):
        self._answer()
        return self.classes[1 if self.node_local_storage else 0] if ref.session_id in self.workspaces else None

    def expand_workspace(self, ref, size_gib):
        self._answer_about_volumes()
        if ref.session_id in self.workspaces:
            self.grown_workspaces[ref.session_id] = max(size_gib, self.grown_workspaces.get(ref.session_id, 0))
        return ref.session_id in self.workspaces

    def disk_usage(self, ref, folders):
        self._answer()
        pod = self.pods.get(ref.run_id)
        if not (pod and pod.disks) or pod.spec.node in self.down_since:
            raise Unavailable("The session did not say how full its disks are.")
        return replace(pod.disks, volumes={name: use for name, use in pod.disks.volumes.items() if name in folders})

    def folder_sizes(self, ref, folders):
        self._answer()
        pod = self.pods[ref.run_id]
        pod.times_counted += 1
        return {name: count for name, count in pod.counts.items() if name in folders}

    def delete_workspace(self, ref):
        self._answer()
        self.workspaces.pop(ref.session_id, None)
        self.file_servers.erase(ref.session_id)

    def claims(self):
        self._answer_about_volumes()
        namespaces = {spec.ref.workspace.session_id: spec.ref.workspace.namespace for spec in self.created}
        owners = [(session_id, namespaces.get(session_id, "")) for session_id in self.workspaces]
        owners += [(ref.volume_id, ref.namespace) for ref in self.volumes]
        return tuple(Claim(owner_id, f"{namespace}/{owner_id}", namespace) for owner_id, namespace in owners)

    def storage_classes(self):
        self._answer()
        default = "node-local" if self.node_local_storage else "shared"
        return tuple(replace(each, is_default=each.name == default) for each in self.classes)

    def examine_source(self, source):
        self._answer_about_volumes()
        return self.source_report

    def volume_nodes(self, ref):
        self._answer()
        source, home = self.volumes.get(ref, (None, None))
        return frozenset([home]) if isinstance(source, NewStorage) and source.storage_class == "node-local" else None

    def expand_volume(self, ref, size_gib):
        self._answer_about_volumes()
        if ref in self.volumes:
            source, home = self.volumes[ref]
            self.volumes[ref] = replace(source, size_gib=max(size_gib, source.size_gib)), home
        return ref in self.volumes

    def delete_volume(self, ref, source):
        self._answer_about_volumes()
        self.volumes.pop(ref, None)
        if isinstance(source, NewStorage):
            self.file_servers.erase(ref.volume_id)

    def remove_stray(self, handle):
        self._answer()
        found = handle in self.strays or handle in self.pods
        self.strays.discard(handle)
        self.pods.pop(handle, None)
        return found

    def set_cordoned(self, node, cordoned):
        self._answer()
        (self.cordoned.add if cordoned else self.cordoned.discard)(node)

    def set_fenced_cards(self, node, uuids):
        self._answer()
        before, self.fenced_cards[node] = self.fenced_cards.get(node, ()), set(uuids)
        return frozenset(before).difference(uuids)

    def _as_cordoned_in_hami(self, report):
        cordoned, fenced = {"healthy": False, "withheld": Withheld.CORDONED}, self.fenced_cards.get(report.name, ())
        return tuple(
            replace(card, **cordoned) if card.healthy and card.uuid in fenced else card for card in report.devices
        )

    def gpu_usage(self, workloads, *, since):
        self._answer()
        if not self.has_monitor:
            raise NoMonitor("There is no monitor.")
        return GpuUsage({uuid: card for name in self.scraped_nodes() for uuid, card in self.cards_on(name).items()})

    def host_usage(self, workloads):
        self._answer()
        nodes = self.scraped_nodes() if self.measures_hosts else []
        pods = {each.run_id: self.pods[each.run_id] for each in workloads if each.run_id in self.pods}
        return HostUsage(
            {run_id: HostUse(pod.memory_bytes, pod.cpu_cores) for run_id, pod in pods.items() if pod.spec.node in nodes}
        )

    def activity(self, ref, *, secret):
        self._answer()
        self.asked_for_activity.append(ref.run_id)
        pod = self.pods.get(ref.run_id)
        if not (pod and pod.activity and secret == pod.spec.secret) or pod.spec.node in self.down_since:
            raise Unavailable("The session's apps did not say what they are doing.")
        return pod.activity

    def probe_usage(self):
        return self.usage_checks

    def _answer(self):
        in_transaction = any(not block._from_testcase for block in connection.atomic_blocks)
        assert not in_transaction, "The network was called inside a transaction."
        if self.unreachable:
            self.unanswered += 1
            raise NoAnswer("The API server did not answer.")

    def _answer_about_volumes(self):
        self._answer()
        if self.volume_error:
            raise self.volume_error

    def _status(self, pod):
        unschedulable = pod.spec.node in self.unschedulable_nodes
        if pod.phase is Phase.STARTING and not (self.slow_to_start or unschedulable):
            pod.phase, pod.reason = Phase.READY, ""
            pod.started_at = timezone.now() if pod.spec.job else None
        seconds = pod.phase is Phase.READY and self.keeps_time_limits and pod.spec.time_limit_seconds
        if seconds and (end := pod.began_at + timedelta(seconds=seconds)) <= timezone.now():
            pod.phase, pod.reason, pod.ended_at, pod.timed_out = Phase.ENDED, "Out of time.", end, True
        is_ready = pod.phase is Phase.READY
        return WorkloadStatus(
            pod.spec.ref.run_id,
            pod.phase,
            pod.reason,
            relay_address="10.0.0.7" if is_ready else "",
            alive_at=self.down_since.get(pod.spec.node, timezone.now()) if is_ready else None,
            ended_at=pod.ended_at,
            node_down=pod.spec.node in self.down_since,
            unschedulable=unschedulable,
            handle=pod.spec.ref.run_id,
            started_at=pod.started_at,
            exit_code=pod.exit_code,
            timed_out=pod.timed_out,
            breaches=pod.breaches,
            pod_uid=str(uuid5(NAMESPACE_OID, pod.spec.ref.run_id)) if is_ready else "",
        )
