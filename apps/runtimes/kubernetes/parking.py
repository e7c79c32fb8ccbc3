"""Parking in a cluster. The helper is a thread of the pod's process 1, and HAMi's monitor measures the cards."""

import time
import zlib
from dataclasses import replace
from http import HTTPStatus

from apps.runtimes import activity
from apps.runtimes.breaches import MIB
from apps.runtimes.jobs import Output
from apps.runtimes.kubernetes import (
    card_memory,
    container,
    execution,
    hami,
    manifests,
    monitor,
    objects,
    parking_probe,
    pods,
    session_files,
)
from apps.runtimes.kubernetes.client import ApiError, Client, NotAllowed
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.objects import Json, annotation, condition, is_name, mib, name_of, quantity
from apps.runtimes.parking import orders, self_test
from apps.runtimes.parking.protocol import CardMemory, NodeSupport, SelfTest
from apps.runtimes.protocol import (
    GpuGrant,
    Rejected,
    Runtime,
    Unavailable,
    Workload,
    WorkloadRef,
    WorkloadSpec,
    WorkloadStatus,
    WorkspaceRef,
)

SELF_TEST_NAMESPACE = "gshare-self-test"
RESIZE_SECONDS = 2  # A kubelet that is not busy takes less.
_POLL_SECONDS = 0.2


class PodParking(orders.Orders):
    """Implements `Parking`."""

    def __init__(self, runtime: Runtime, client: Client, config: ClusterConfig) -> None:
        self._runtime = runtime
        self._client = client
        self._config = config

    def support(self) -> dict[str, NodeSupport]:
        nodes = self._client.items(objects.NODES, labels=self._config.node_selector)
        return {name_of(node): parking_probe.support(node) for node in nodes if annotation(node, hami.REGISTER)}

    def self_test(self, node: str, card: GpuGrant, *, image: str) -> SelfTest | None:
        name = f"self-test-{zlib.crc32(f'{self._config.owner} {node}'.encode()):08x}"
        ref = WorkloadRef(WorkspaceRef(SELF_TEST_NAMESPACE, name), name)
        spec = self_test.spec_for(ref, node, card, image, python="python3", address=session_files.PARKING_ADDRESS)
        return self_test.advance(_SelfTestPods(self, self._runtime, self._client, self._config), spec)

    def set_memory_limit(self, ref: WorkloadRef, memory_mib: int) -> bool:
        """The kubelet itself puts off a lower limit while the pod uses more."""
        if _limit_mib(_ours(self._running_pod(ref)["spec"]["containers"])) != memory_mib:
            self._resize(ref, memory_mib)
        deadline = time.monotonic() + RESIZE_SECONDS
        while True:
            pod = self._running_pod(ref)
            in_force = _limit_mib(_ours(pod["status"]["containerStatuses"]))
            pending, generation = condition(pod, "PodResizePending"), pod["metadata"].get("generation", 0)
            # Until the kubelet has seen this change, it may still be carrying out the one before.
            if pod["status"].get("observedGeneration", generation) >= generation:
                if in_force == memory_mib and not (pending or condition(pod, "PodResizeInProgress")):
                    return True
                if (
                    pending.get("reason") == "Infeasible"
                    and pending.get("observedGeneration", generation) >= generation
                ):
                    self._resize(ref, in_force)  # The scheduler counts what is asked for.
                    raise Rejected(f"Its node cannot give it {memory_mib} MiB of memory: {pending.get('message')}.")
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_SECONDS)

    def card_memory(self, workload: Workload) -> dict[str, CardMemory]:
        """The monitor's figure for a pod is kept by the pod itself, and knows nothing of a checkpoint."""
        node = self._client.find(objects.NODES, workload.node) if is_name(workload.node) else None
        cards = hami.cards(node) if node else []
        totals = {card.uuid: card_memory.real_mib(card, node or {}, cards) for card in cards}
        usage, found = monitor.read(self._client, self._config, node=workload.node), {}
        for uuid in workload.card_uuids:
            if uuid not in totals or uuid not in usage.cards or (used := usage.cards[uuid].memory_bytes) is None:
                raise Unavailable(
                    " ".join([f"HAMi's monitor does not say how much of {uuid} is in use.", *usage.problems])
                )
            found[uuid] = CardMemory(totals[uuid], used // MIB)
        return found

    def _resize(self, ref: WorkloadRef, memory_mib: int) -> None:
        resources = {kind: {"memory": f"{memory_mib}Mi"} for kind in ("requests", "limits")}
        changes = {"spec": {"containers": [{"name": container.NAME, "resources": resources}]}}
        try:
            self._client.resize_pod(ref.pod.name, changes, namespace=ref.pod.namespace)
        except ApiError as error:
            if error.code == HTTPStatus.FORBIDDEN and "cannot patch" in error.detail:
                raise Rejected(str(NotAllowed("patch pods/resize"))) from None
            if error.is_final or (error.code == HTTPStatus.NOT_FOUND and error.status and not error.is_missing_object):
                raise Rejected(f"The cluster does not let its memory limit change: {error.detail}.") from None
            raise

    def _helpers_address(self, ref: WorkloadRef) -> str | None:
        volumes = self._running_pod(ref)["spec"]["volumes"]
        paths = {item["path"] for volume in volumes for item in volume.get("secret", {}).get("items", [])}
        return session_files.PARKING_ADDRESS if session_files.PARKING_SETTINGS in paths else None

    def _run_inside(self, ref: WorkloadRef, stdin: bytes) -> bytes | None:
        if output := execution.output_of(self._client, ref.pod, ["python3", *activity.PYTHON_ARGUMENTS], stdin=stdin):
            return output
        # 1 is a Python that is too old, and 127 none at all. One that was killed says nothing about the image.
        status = execution.output_of(self._client, ref.pod, ["sh", "-c", f"{container.HAS_PYTHON}; echo $?"], stdin=b"")
        return None if status.strip() in (b"1", b"127") else b""

    def _running_pod(self, ref: WorkloadRef) -> Json:
        pod = self._client.find(objects.PODS, ref.pod.name, namespace=ref.pod.namespace)
        if pod is None or not pods.is_running(pod):
            raise Unavailable("The session is not running.")
        return pod


class _SelfTestPods:
    """A session's pod in all but two things. It has no claim, and its owner's label keeps it from being a stray."""

    def __init__(self, parking: PodParking, runtime: Runtime, client: Client, config: ClusterConfig) -> None:
        self.parking = parking
        self._runtime = runtime
        self._client = client
        self._config = config

    def apply(self, spec: WorkloadSpec) -> None:
        pod = manifests.pod(spec, replace(self._config, owner=f"{self._config.owner}-self-test"))
        others = [volume for volume in pod["spec"]["volumes"] if volume["name"] != "home"]
        pod["spec"]["volumes"] = [{"name": "home", "emptyDir": {}}, *others]
        self._client.ensure(objects.NAMESPACES, manifests.namespace(spec))
        self._client.overwrite(objects.NETWORK_POLICIES, manifests.network_policy(SELF_TEST_NAMESPACE, self._config))
        self._client.ensure(objects.SECRETS, manifests.secret(spec, self._config.network))
        self._client.ensure(objects.PODS, pod)

    def inspect(self, ref: WorkloadRef) -> WorkloadStatus | None:
        return self._runtime.inspect(ref)

    def remove(self, ref: WorkloadRef, *, force: bool = False) -> None:
        self._runtime.remove(ref, force=force)

    def output(self, ref: WorkloadRef, *, after: str = "") -> Output:
        return self._runtime.output(ref, after=after)


def _ours(containers: list[Json]) -> Json:
    return next(each for each in containers if each["name"] == container.NAME)


def _limit_mib(part: Json) -> int:
    return mib(quantity(part.get("resources", {}).get("limits", {}).get("memory", "0")))
