"""Having nodes pull images ahead of need, with pods that do nothing but end.

A pod that has ended holds nothing, and is kept for a while as the record that its pull was tried. So a node that has
no room to keep an image is not made to fetch it over and over.
"""

import hashlib
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from apps.runtimes.kubernetes import manifests, objects, pull_errors
from apps.runtimes.kubernetes.objects import MANAGED, Json, is_being_deleted, label, name_of
from apps.runtimes.protocol import Rejected, RuntimeFailure
from apps.runtimes.volumes import Identity

if TYPE_CHECKING:
    from apps.runtimes.kubernetes.client import Client

logger = logging.getLogger(__name__)

PULLER_LABEL = "gshare.io/pulls-for"
LONGEST_PULL = timedelta(hours=1)  # Also how long one that has failed is left before the next try.
PULLED_FOR = timedelta(days=1)
MOST_AT_ONCE = 10  # In a cluster, to spare its registry and its network.


@dataclass(frozen=True)
class Wanted:
    reference: str
    credentials: str = field(default="", repr=False)  # A .dockerconfigjson document.


@dataclass(frozen=True)
class Puller:
    client: "Client"
    namespace: str
    owner: str

    def keep(self, wanted: Mapping[str, Sequence[Wanted]], *, busy: Collection[str] = (), now: datetime) -> None:
        """Begin each node's next pull, one at a time: a kubelet makes a session's own pull wait behind these."""
        names = {self._name(node, image) for node, images in wanted.items() for image in images}
        pods = self.client.items(objects.PODS, namespace=self.namespace, labels=f"{PULLER_LABEL}={self.owner}")
        for pod in pods:
            if (name_of(pod) not in names or _is_spent(pod, now)) and not is_being_deleted(pod):
                self.client.delete(objects.SECRETS, name_of(pod), namespace=self.namespace)
                self.client.delete(objects.PODS, name_of(pod), namespace=self.namespace)
        tried, refused = set(map(name_of, pods)), set[Wanted]()
        pulling = {pod["spec"]["nodeName"] for pod in pods if _is_pulling(pod)}
        for node in self.client.items(objects.NODES) if names - tried else []:
            if len(pulling) >= MOST_AT_ONCE:
                return
            if (name := name_of(node)) in pulling or name in busy:
                continue
            for image in wanted.get(name, ()):
                if image in refused or self._name(name, image) in tried or _has(node, image.reference):
                    continue
                try:
                    self._begin(name, image)
                except Rejected as refusal:  # As by a policy on registries, which may admit the next.
                    logger.warning("Cannot pull %s ahead of need: %s", image.reference, refusal)
                    refused.add(image)
                else:
                    pulling.add(name)
                    break

    def _name(self, node: str, image: Wanted) -> str:
        return f"pull-{hashlib.sha256(f'{self.owner} {node} {image.reference}'.encode()).hexdigest()[:20]}"

    def _begin(self, node: str, image: Wanted) -> None:
        labels = {**MANAGED, "pod-security.kubernetes.io/enforce": "restricted"}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace, "labels": labels}}
        if label(self.client.ensure(objects.NAMESPACES, namespace), manifests.GROUP_LABEL):
            raise Rejected(f"The namespace {self.namespace} is a group's, so images are not pulled in it.")
        name = self._name(node, image)
        metadata = {"name": name, "namespace": self.namespace, "labels": {PULLER_LABEL: self.owner}}
        if not image.credentials:
            self.client.ensure(objects.PODS, _pod(metadata, node, image))
            return
        secret = {"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": image.credentials}}
        self.client.overwrite(objects.SECRETS, {"apiVersion": "v1", "kind": "Secret", "metadata": metadata} | secret)
        # gShare may not list secrets, so one that outlived its pod, as when a node is deleted, would stay for good.
        try:
            pod = self.client.ensure(objects.PODS, _pod(metadata, node, image))
        except RuntimeFailure:
            self.client.delete(objects.SECRETS, name, namespace=self.namespace)
            raise
        owners = [{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": pod["metadata"]["uid"]}]
        self.client.patch(objects.SECRETS, name, {"metadata": {"ownerReferences": owners}}, namespace=self.namespace)


def _pod(metadata: Json, node: str, image: Wanted) -> Json:
    container = {
        "name": "pull",
        "image": image.reference,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", ":"],
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
        # It asks for nothing, so that it never takes the room that gShare has promised to a session.
        "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": {"memory": "64Mi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {
            "nodeName": node,
            "tolerations": [{"key": manifests.TOLERATED_TAINT, "operator": "Exists"}],
            "imagePullSecrets": [{"name": metadata["name"]}] if image.credentials else [],
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": Identity().uid,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
        },
    }


def _container(pod: Json) -> Json:
    return next((each for each in pod["status"].get("containerStatuses", []) if each["name"] == "pull"), {})


def _is_pulling(pod: Json) -> bool:
    has_ended = pod["status"].get("phase") in ("Succeeded", "Failed") or is_being_deleted(pod)
    return not (has_ended or _container(pod).get("imageID") or pull_errors.of(_container(pod), []))


def _is_spent(pod: Json, now: datetime) -> bool:
    age = now - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
    return age > (PULLED_FOR if _container(pod).get("imageID") else LONGEST_PULL)


def _has(node: Json, reference: str) -> bool:
    """A node lists only its largest images, under their full names. A miss costs one pod that ends at once."""
    tagged = reference if ":" in reference.rpartition("/")[2] else f"{reference}:latest"
    spellings = {tagged, f"docker.io/{tagged}", f"docker.io/library/{tagged}"}
    return any(spellings.intersection(image.get("names") or ()) for image in node["status"].get("images", []))
