from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from functools import cached_property
from http import HTTPStatus
from urllib.parse import urlencode

from apps.runtimes import activity, disks, folder_sizes
from apps.runtimes.folder_sizes import Count
from apps.runtimes.jobs import Output
from apps.runtimes.kubernetes import (
    before_gateway,
    claims,
    execution,
    hami,
    inventory,
    kubeconfig,
    manifests,
    monitor,
    objects,
    output,
    pod_usage,
    pods,
    probe,
    time_limit,
    volume_manifests,
)
from apps.runtimes.kubernetes.client import ApiError, Client
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.file_pods import FilePods
from apps.runtimes.kubernetes.objects import Json, is_being_deleted, is_name, is_ready, label, name_of
from apps.runtimes.kubernetes.parking import PodParking
from apps.runtimes.kubernetes.session_files import HOME
from apps.runtimes.protocol import (
    REQUEST_TIMEOUT_SECONDS,
    Check,
    Claim,
    Phase,
    Probe,
    Rejected,
    Report,
    Unavailable,
    Verdict,
    Workload,
    WorkloadRef,
    WorkloadSpec,
    WorkloadStatus,
    WorkspaceRef,
)
from apps.runtimes.relay import RelayLock
from apps.runtimes.usage import Activity, GpuUsage, HostUsage
from apps.runtimes.volumes import (
    DiskUsage,
    SiteSource,
    Source,
    SourceReport,
    StorageClassReport,
    VolumeRef,
)

_LEASE_NAMESPACE = "kube-node-lease"
_HOLDS_RESOURCES = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
_KUBELET_TIMEOUT_SECONDS = 2
_EXEC_TIMEOUT_SECONDS = 4
_LOG_TAIL_LINES = 5000


class KubernetesRuntime:
    """`protocol.Runtime` on one cluster. Safe to share between threads."""

    def __init__(self, config: ClusterConfig) -> None:
        self._config = config

    @cached_property
    def _client(self) -> Client:
        # Made on first use, so that an unusable kubeconfig fails a call, where callers expect failure.
        return Client(kubeconfig.read(self._config.kubeconfig))

    @property
    def file_servers(self) -> FilePods:
        return FilePods(self._client, self._config)

    @property
    def parking(self) -> PodParking:
        return PodParking(self, self._client, self._config)

    def probe(self) -> Probe:
        try:
            client = self._client
        except Rejected as failure:
            return Probe(uid="", checks=(Check("Kubeconfig", Verdict.FAILED, str(failure)),))
        return probe.run(client, self._config)

    def observe(self) -> Report:
        observed_at = datetime.now(UTC)
        # Leases before pods: a heartbeat vouches only for a pod that is still running after it.
        leases = {name_of(each): each for each in self._client.items(objects.LEASES, namespace=_LEASE_NAMESPACE)}
        nodes = self._client.items(objects.NODES, labels=self._config.node_selector)
        owner = self._config.owner
        ours = self._client.items(objects.PODS, labels=f"{manifests.OWNER_LABEL}={owner}")
        foreign = self._client.items(objects.PODS, labels=f"{manifests.OWNER_LABEL}!={owner}", fields=_HOLDS_RESOURCES)
        # A node that the selector leaves out is not down for that. It has a lease for as long as it exists.
        is_up = dict.fromkeys(leases, True) | {name_of(node): is_ready(node) for node in nodes}

        def status_of(pod: Json) -> WorkloadStatus:
            node = pod["spec"].get("nodeName")
            alive_at = pods.alive_by_lease(pod, leases.get(node), not_after=observed_at)
            return pods.status(pod, node_down=bool(node) and not is_up.get(node), alive_at=alive_at)

        return Report(observed_at, inventory.node_reports(nodes, foreign, leases), tuple(map(status_of, ours)))

    def inspect(self, ref: WorkloadRef) -> WorkloadStatus | None:
        asked_at = datetime.now(UTC)
        pod = self._find_pod(ref)
        if pod is None:
            return None
        node_name = pod["spec"].get("nodeName")
        if not node_name:
            return pods.status(pod)
        node = self._client.find(objects.NODES, node_name)
        node_down = node is None or not is_ready(node)
        if not pods.is_running(pod):
            is_starting = pods.status(pod).phase is Phase.STARTING
            return pods.status(pod, node_down=node_down, events=self._events(pod) if is_starting else [])
        if not node_down and self._runs_now(ref, pod):
            return pods.status(pod, alive_at=asked_at)
        lease = self._client.find(objects.LEASES, node_name, namespace=_LEASE_NAMESPACE)
        alive_at = pods.alive_by_lease(pod, lease, not_after=asked_at)
        return pods.status(pod, node_down=node_down, alive_at=alive_at)

    def apply(self, spec: WorkloadSpec) -> None:
        if self._find_pod(spec.ref):
            return
        _check_deadline(spec)
        claims.require(self._client, spec.ref.workspace.namespace, spec.must_exist)
        self._ensure_namespace(spec)
        self._ensure_workspace(spec)
        for mount in spec.volumes:
            claims.ensure(self._client, spec.ref.workspace.namespace, mount)
        self._client.ensure(objects.SECRETS, manifests.secret(spec, self._config.network))
        if spec.registry_credentials:
            self._client.ensure(objects.SECRETS, manifests.pull_secret(spec))
        self.file_servers.make_way(spec)
        _check_deadline(spec)
        self._client.ensure(objects.PODS, manifests.pod(spec, self._config))

    def apply_network_policy(self, namespace: str) -> None:
        self._client.overwrite(objects.NETWORK_POLICIES, manifests.network_policy(namespace, self._config))

    def remove(self, ref: WorkloadRef, *, force: bool = False) -> None:
        name, namespace = manifests.run_name(ref), ref.workspace.namespace
        before_gateway.remove_route(self._client, ref, if_allowed=True)
        self._client.delete(objects.SECRETS, name, namespace=namespace)
        self._client.delete(objects.SECRETS, manifests.pull_secret_name(ref), namespace=namespace)
        # Last, because the caller stops trying once the pod has gone.
        self._client.delete(objects.PODS, name, namespace=namespace, at_once=force)

    def set_time_limit(self, ref: WorkloadRef, seconds: int | None) -> None:
        change = {"stringData": {time_limit.KEY: time_limit.file_text(seconds)}}
        self._client.patch(objects.SECRETS, manifests.run_name(ref), change, namespace=ref.workspace.namespace)

    def logs(self, ref: WorkloadRef, *, max_bytes: int) -> str:
        log = self._log(ref, f"tailLines={_LOG_TAIL_LINES}")  # The API can count bytes only from the start.
        return log[max(len(log) - max_bytes, 0) :].decode(errors="replace").lstrip("\ufffd")  # A cut character.

    def output(self, ref: WorkloadRef, *, after: str = "") -> Output:
        pod = self._find_pod(ref)  # First: only a log that was read after the end is whole.
        if pod is None:
            return Output("", after)
        log = self._log(ref, urlencode(output.query(after)))
        if not log and is_being_deleted(pod):  # Its log may have gone ahead of it, which is not an empty one.
            return Output("", after)
        return output.parse(log, after, is_final=pods.status(pod).phase is Phase.ENDED)

    def workspace_nodes(self, ref: WorkspaceRef) -> frozenset[str] | None:
        return claims.nodes_of(self._client, manifests.claim_name(ref), ref.namespace)

    def workspace_class(self, ref: WorkspaceRef) -> StorageClassReport | None:
        return claims.class_of(self._client, manifests.claim_name(ref), ref.namespace)

    def expand_workspace(self, ref: WorkspaceRef, size_gib: int) -> bool:
        return claims.expand_claim(self._client, manifests.claim_name(ref), ref.namespace, size_gib)

    def disk_usage(self, ref: WorkloadRef, folders: Sequence[str]) -> DiskUsage:
        command = ["python3", *disks.PYTHON_ARGUMENTS]
        stdin = disks.script_input(HOME, volume_manifests.MOUNT_ROOT, folders)
        return disks.parse(execution.output_of(self._client, ref.pod, command, stdin=stdin), folders)

    def folder_sizes(self, ref: WorkloadRef, folders: Sequence[str]) -> dict[str, Count]:
        paths = [f"{volume_manifests.MOUNT_ROOT}/{folder}" if folder else HOME for folder in folders]
        command = ["python3", *folder_sizes.PYTHON_ARGUMENTS]
        stdin = folder_sizes.script_input(paths, seconds=REQUEST_TIMEOUT_SECONDS / 2)
        return folder_sizes.parse(execution.output_of(self._client, ref.pod, command, stdin=stdin), folders)

    def delete_workspace(self, ref: WorkspaceRef) -> None:
        self.file_servers.release(ref.namespace, ref.session_id)
        self._client.delete(objects.SECRETS, manifests.issued_secret_name(ref), namespace=ref.namespace)
        self._client.delete(objects.CLAIMS, manifests.claim_name(ref), namespace=ref.namespace)

    def claims(self) -> tuple[Claim, ...]:
        return claims.managed(self._client)

    def storage_classes(self) -> tuple[StorageClassReport, ...]:
        return claims.storage_classes(self._client)

    def examine_source(self, source: SiteSource) -> SourceReport:
        probe.require(self._client, probe.REGISTERED_VOLUME_PERMISSIONS)
        return claims.examine(self._client, source)

    def volume_nodes(self, ref: VolumeRef) -> frozenset[str] | None:
        return claims.nodes_of(self._client, volume_manifests.claim_name(ref.volume_id), ref.namespace)

    def expand_volume(self, ref: VolumeRef, size_gib: int) -> bool:
        return claims.expand(self._client, ref, size_gib)

    def delete_volume(self, ref: VolumeRef, source: Source) -> None:
        self.file_servers.release(ref.namespace, ref.volume_id)
        claims.delete(self._client, ref, source)

    def remove_stray(self, handle: str) -> bool:
        namespace, _, name = handle.partition("/")
        if not (is_name(namespace) and is_name(name)):
            return False
        pod = self._client.find(objects.PODS, name, namespace=namespace)
        if pod is None or is_being_deleted(pod) or label(pod, manifests.OWNER_LABEL) != self._config.owner:
            return False
        if ref := manifests.ref_of(pod):
            self.remove(ref)
        else:
            self._client.delete(objects.PODS, name, namespace=namespace)
        return True

    def set_cordoned(self, node: str, cordoned: bool) -> None:
        if is_name(node):
            self._client.patch(objects.NODES, node, {"spec": {"unschedulable": cordoned}})

    def set_fenced_cards(self, node: str, uuids: Collection[str]) -> frozenset[str]:
        if not (is_name(node) and (found := self._client.find(objects.NODES, node))):
            return frozenset()
        if changes := hami.cordon_changes(found, uuids, owner=self._config.owner):
            # With the version, the patch is refused if somebody else has changed the list meanwhile.
            metadata = {"annotations": changes, "resourceVersion": found["metadata"]["resourceVersion"]}
            self._client.patch(objects.NODES, node, {"metadata": metadata})
        return frozenset(hami.fenced_by(found, self._config.owner).difference(uuids))

    def add_relay(self, ref: WorkloadRef, lock: RelayLock) -> str:
        pod = self._find_pod(ref)
        if pod is None or not pods.is_running(pod):
            raise Unavailable("The pod is not running.")
        if not manifests.has_relay(pod):
            before_gateway.start_relay(self._client, ref, lock, is_job=pods.is_job(pod))
            before_gateway.remove_route(self._client, ref)
            before_gateway.remove_tls_copy(self._client, ref.workspace.namespace)
        return str(pod["status"].get("podIP", ""))

    def gpu_usage(self, workloads: Sequence[Workload], *, since: datetime) -> GpuUsage:
        return monitor.read(self._client, self._config)

    def host_usage(self, workloads: Sequence[Workload]) -> HostUsage:
        return pod_usage.read(self._client, workloads)

    def activity(self, ref: WorkloadRef, *, secret: str) -> Activity:
        pod = self._find_pod(ref)
        if pod is None or not pods.is_running(pod):
            raise Unavailable("The session is not running.")
        if pods.is_job(pod):
            return Activity(running_commands=1)
        command = ["python3", *activity.PYTHON_ARGUMENTS]
        stdin = activity.script_input(url=manifests.inside_url(pod), token=secret)
        return activity.parse(execution.output_of(self._client, ref.pod, command, stdin=stdin))

    def probe_usage(self) -> tuple[Check, ...]:
        try:
            return probe.run_for_usage(self._client, self._config)
        except Rejected as failure:
            return (Check("Kubeconfig", Verdict.WARNING, str(failure)),)

    def _find_pod(self, ref: WorkloadRef) -> Json | None:
        return self._client.find(objects.PODS, manifests.run_name(ref), namespace=ref.workspace.namespace)

    def _log(self, ref: WorkloadRef, query: str) -> bytes:
        try:
            return self._client.read(_log_path(ref, query))
        except ApiError as error:
            has_not_started = error.code == HTTPStatus.BAD_REQUEST
            if error.is_missing_object or has_not_started:
                return b""
            raise

    def _events(self, pod: Json) -> list[Json]:
        metadata = pod["metadata"]
        about_pod = f"involvedObject.uid={metadata['uid']}"
        return self._client.items(objects.EVENTS, namespace=metadata["namespace"], fields=about_pod)

    def _runs_now(self, ref: WorkloadRef, pod: Json) -> bool:
        if is_ready(pod):
            return self._kubelet_answers_for(ref)
        # Marked while its node was out of touch. The mark can outlast the outage, and a rebooted node serves logs too.
        return pods.has_answered(pod) and execution.can_run_in(self._client, ref.pod, seconds=_EXEC_TIMEOUT_SECONDS)

    def _kubelet_answers_for(self, ref: WorkloadRef) -> bool:
        """Only the pod's own node can serve its log, so one byte of that shows the node to be alive."""
        try:
            self._client.read(_log_path(ref, "limitBytes=1"), timeout_seconds=_KUBELET_TIMEOUT_SECONDS)
        except Unavailable:
            return False
        return True

    def _ensure_namespace(self, spec: WorkloadSpec) -> None:
        name = spec.ref.workspace.namespace
        namespace = self._client.ensure(objects.NAMESPACES, manifests.namespace(spec))
        if label(namespace, manifests.GROUP_LABEL) != spec.group_id:
            raise Rejected(f"The namespace {name} already exists, and gShare did not make it for this group.")
        self.apply_network_policy(name)

    def _ensure_workspace(self, spec: WorkloadSpec) -> None:
        if is_being_deleted(self._client.ensure(objects.CLAIMS, manifests.claim(spec, self._config))):
            raise Unavailable("The session's previous workspace volume is still being deleted.")


def _check_deadline(spec: WorkloadSpec) -> None:
    if datetime.now(UTC) >= spec.create_before:
        raise Unavailable("The time allowed for creating the pod has run out.")


def _log_path(ref: WorkloadRef, query: str) -> str:
    pod = objects.PODS.path(manifests.run_name(ref), namespace=ref.workspace.namespace)
    return f"{pod}/log?container={manifests.CONTAINER}&{query}"
