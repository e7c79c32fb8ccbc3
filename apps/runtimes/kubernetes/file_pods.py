"""File servers in a cluster: a small pod for each, beside the claim that it serves.

It asks for no CPU or memory, so it never takes room that gShare has promised to a session. It lacks the label of
gShare's runs, so no report takes it for a stray.
"""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from http import HTTPStatus
from typing import Any

import websocket

from apps.runtimes import relay
from apps.runtimes.files.protocol import MOST_SERVERS_EACH, Connection, FileServerRef, FileServerSpec, FileServerStatus
from apps.runtimes.kubernetes import claims, file_manifests, manifests, objects, pods
from apps.runtimes.kubernetes.client import ApiError, Client
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.file_manifests import FOLDER_LABEL, NODES_ANNOTATION, SERVER_LABEL, USER_LABEL
from apps.runtimes.kubernetes.objects import Json, annotation, is_being_deleted, label, name_of
from apps.runtimes.protocol import Phase, Rejected, Unavailable, WorkloadSpec, WorkspaceRef
from apps.runtimes.volumes import NewStorage, VolumeMount
from gsharectl.transfer.stream import QUIET_SECONDS

LONGEST_START = timedelta(minutes=15)
_MOST_NODES = 20
_SUBPROTOCOL = "v4.channel.k8s.io"
_DATA = b"\0"  # A message's first byte names its stream. The other stream carries errors.


class FilePods:
    """Implements `files.protocol.FileServers`."""

    def __init__(self, client: Client, config: ClusterConfig) -> None:
        self._client, self._config = client, config

    def ensure(self, spec: FileServerSpec) -> FileServerStatus:
        pod = self._client.find(objects.PODS, spec.ref.name, namespace=spec.ref.namespace)
        if pod and (failure := _why_failed(pod)):
            self.remove(spec.ref)
            raise Rejected(f"The file server cannot start. {failure}")
        if pod and not (_status(pod).is_over or self._is_misplaced(pod, spec)):
            return _status(pod)
        if pod:
            self.remove(spec.ref)
        return _status(self._create(spec))

    def connect(self, status: FileServerStatus) -> Connection:
        pod = objects.PODS.path(status.ref.name, namespace=status.ref.namespace)
        try:
            with ExitStack() as stack:
                path = f"{pod}/portforward?ports={relay.PORT}"
                return _Forwarded(stack.enter_context(self._client.websocket(path, _SUBPROTOCOL)), stack.pop_all())
        except ApiError as error:
            if error.code == HTTPStatus.FORBIDDEN:
                raise Rejected(
                    "gShare may not forward ports in this cluster. An admin has to attach it again."
                ) from None
            raise

    def all(self) -> tuple[FileServerStatus, ...]:
        return tuple(map(_status, self._pods()))

    def remove(self, ref: FileServerRef) -> None:
        # With no grace period, so that one on a dead node frees its claim too. A draft outlasts being cut short.
        self._client.delete(objects.PODS, ref.name, namespace=ref.namespace, at_once=True)

    def make_way(self, spec: WorkloadSpec) -> None:
        """End those that would keep a run's claims on another node. Their callers start them again beside the run."""
        single = [each for each in spec.volumes if isinstance(each.source, NewStorage) and not each.source.any_node]
        folder_ids = {spec.ref.workspace.session_id, *(mount.volume_id for mount in single)}
        for status in map(_status, self._pods(spec.ref.workspace.namespace)):
            if status.folder_id in folder_ids and status.node != spec.node:
                self.remove(status.ref)

    def release(self, namespace: str, folder_id: str) -> None:
        """Even a pod that has ended keeps its claim from being deleted."""
        for pod in self._pods(namespace, f"{FOLDER_LABEL}={folder_id}"):
            self.remove(_status(pod).ref)

    def _pods(self, namespace: str = "", *labels: str) -> list[Json]:
        selector = ",".join([f"{SERVER_LABEL}={self._config.owner}", *labels])
        return self._client.items(objects.PODS, namespace=namespace, labels=selector)

    def _is_misplaced(self, pod: Json, spec: FileServerSpec) -> bool:
        if node := pod["spec"].get("nodeName"):
            return bool(spec.node) and node != spec.node
        return annotation(pod, NODES_ANNOTATION) != " ".join(self._nodes(spec))

    def _nodes(self, spec: FileServerSpec) -> list[str]:
        if spec.node:
            return [spec.node]
        tied = claims.nodes_of(self._client, objects.dns_label(spec.folder_id), spec.ref.namespace)
        nodes = [node for node in spec.nodes if tied is None or node in tied] or sorted(tied or ())
        if not nodes:
            raise Unavailable("No node that can reach these files is up.")
        return nodes[:_MOST_NODES]

    def _create(self, spec: FileServerSpec) -> Json:
        if not spec.image:
            raise Rejected("The catalogue has no image with Python, which reaching files takes. Ask an admin.")
        namespace = spec.ref.namespace
        claims.require(self._client, namespace, [spec.folder_id] if spec.must_exist else [])
        if spec.source or spec.new_workspace_gib:
            self._ensure_claim(spec)
        self._client.overwrite(objects.NETWORK_POLICIES, manifests.network_policy(namespace, self._config))
        theirs = self._pods(namespace, f"{USER_LABEL}={spec.user_id}")
        theirs.sort(key=lambda pod: (not _status(pod).is_over, pod["metadata"]["creationTimestamp"]), reverse=True)
        for pod in theirs[MOST_SERVERS_EACH - 1 :]:
            self.remove(_status(pod).ref)
        pod = self._client.ensure(objects.PODS, file_manifests.pod(spec, self._nodes(spec), self._config.owner))
        if spec.registry_credentials:  # After the pod, which it goes with. The kubelet tries again until it is there.
            self._client.overwrite(objects.SECRETS, file_manifests.pull_secret(spec, pod))
        return pod

    def _ensure_claim(self, spec: FileServerSpec) -> None:
        namespace = spec.ref.namespace
        found = self._client.ensure(objects.NAMESPACES, manifests.group_namespace(namespace, spec.group_id))
        if label(found, manifests.GROUP_LABEL) != spec.group_id:
            raise Rejected(f"The namespace {namespace} already exists, and gShare did not make it for this group.")
        if spec.source:
            claims.ensure(self._client, namespace, VolumeMount(spec.folder_id, "files", spec.source, spec.read_only))
        else:
            claim = manifests.workspace_claim(
                WorkspaceRef(namespace, spec.folder_id), spec.new_workspace_gib, self._config
            )
            self._client.ensure(objects.CLAIMS, claim)


def _status(pod: Json) -> FileServerStatus:
    ref = FileServerRef(pod["metadata"]["namespace"], name_of(pod).replace("-", "_"))
    # One that can go to only one node is as good as there.
    node = pod["spec"].get("nodeName") or annotation(pod, NODES_ANNOTATION)
    found = partial(FileServerStatus, ref, folder_id=label(pod, FOLDER_LABEL), node=node)
    if (status := pods.status(pod)).phase is Phase.ENDED or is_being_deleted(pod):
        return found(is_over=True)
    if pods.is_running(pod) and pod["status"].get("podIP"):
        # It has no probe, so only the silence of its node makes it unready.
        ready = objects.condition(pod, "Ready")
        return found(
            pod["status"]["podIP"], is_over=ready.get("status") == "False" and _is_old(pod, timedelta(minutes=1))
        )
    return found(
        reason=status.reason.replace("the workspace volume", "its storage"), is_over=_is_old(pod, LONGEST_START)
    )


def _is_old(pod: Json, age: timedelta) -> bool:
    return datetime.now(UTC) - datetime.fromisoformat(pod["metadata"]["creationTimestamp"]) > age


def _why_failed(pod: Json) -> str:
    """Only what another try would not change."""
    if (status := pods.status(pod)).phase is Phase.ENDED and status.pull_failure:
        return status.pull_failure
    for container in pod["status"].get("containerStatuses", []):
        ended = container.get("state", {}).get("terminated", {})
        if container["name"] == manifests.CONTAINER and (
            ended.get("exitCode") == 1 or ended.get("reason") == "StartError"
        ):
            said = " ".join(ended.get("message", "").split())[-300:]
            return f"It needs Python 3.8 or later in the image {container['image']}. {said}".strip()
    return ""


class _Forwarded:
    """A connection in the messages of a port that the API server forwards."""

    def __init__(self, messages: websocket.WebSocket, held: ExitStack) -> None:
        messages.settimeout(QUIET_SECONDS)
        self._messages, self._held = messages, held
        self._begun: set[bytes] = set()
        self._unread = memoryview(b"")
        self._users = 1  # As a socket does, it stays open for its files.

    def sendall(self, data: bytes, /) -> None:
        with _as_system_error():
            self._messages.send_binary(_DATA + data)

    def makefile(self, mode: str, /) -> io.BufferedReader:
        self._users += 1
        return io.BufferedReader(_Incoming(self))

    def close(self) -> None:
        self._users -= 1
        if not self._users:
            self._held.close()

    def take(self, most: int) -> memoryview:
        while not self._unread:
            with _as_system_error():
                message = self._messages.recv()
            if not (message and isinstance(message, bytes)):
                break
            if (stream := message[:1]) not in self._begun:
                self._begun.add(stream)  # Each stream begins with the port's number.
            elif stream != _DATA:
                raise ConnectionResetError("The pod does not take the connection.")
            else:
                self._unread = memoryview(message)[1:]
        taken, self._unread = self._unread[:most], self._unread[most:]
        return taken


class _Incoming(io.RawIOBase):
    def __init__(self, connection: _Forwarded) -> None:
        self._connection = connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        taken = self._connection.take(len(buffer))
        buffer[: len(taken)] = taken
        return len(taken)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._connection.close()


@contextmanager
def _as_system_error() -> Iterator[None]:
    try:
        yield
    except websocket.WebSocketException as error:
        raise ConnectionResetError(str(error)) from None
