"""MetricAccess resources, and the Secrets that they name. deploy/metric-access/crd.yaml has the rights needed."""

import base64
from dataclasses import dataclass
from typing import TYPE_CHECKING

from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.objects import Json, Resource, is_being_deleted, label, name_of
from apps.runtimes.protocol import Rejected

if TYPE_CHECKING:
    from apps.runtimes.kubernetes.client import Client

METRIC_ACCESSES = Resource("gshare.io/v1alpha1", "metricaccesses")
SECRET_LABEL = "gshare.io/metric-access"  # noqa: S105

_DEFINITIONS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions")


@dataclass(frozen=True)
class Declaration:
    """One resource, as it was listed."""

    uid: str
    namespace: str
    name: str
    generation: int
    version: str
    spec: object
    status: Json


def declarations(client: "Client") -> list[Declaration] | None:
    """The oldest first. None if the kind is not served, which only `is_undefined` can tell from a fault."""
    if not client.serves(METRIC_ACCESSES):
        return None
    items = sorted(client.items(METRIC_ACCESSES), key=lambda item: item["metadata"]["creationTimestamp"])
    return [
        Declaration(
            uid=item["metadata"]["uid"],
            namespace=item["metadata"]["namespace"],
            name=name_of(item),
            generation=item["metadata"]["generation"],
            version=item["metadata"]["resourceVersion"],
            spec=item.get("spec", {}),
            status=item.get("status", {}),
        )
        for item in items
        if not is_being_deleted(item)
    ]


def is_undefined(client: "Client") -> bool:
    return client.find(_DEFINITIONS, f"{METRIC_ACCESSES.plural}.{METRIC_ACCESSES.group}") is None


def write_status(client: "Client", declaration: Declaration, status: Json) -> None:
    """Nothing is written to a resource that has changed or gone since it was listed."""
    metadata = {"name": declaration.name, "namespace": declaration.namespace, "resourceVersion": declaration.version}
    kind = {"apiVersion": METRIC_ACCESSES.api_version, "kind": "MetricAccess"}
    client.update_status(METRIC_ACCESSES, {**kind, "metadata": metadata, "status": status})


def password(client: "Client", namespace: str, name: str, key: str) -> str:
    """The label is the consent of someone who may write the Secret. Without it, any could be sent anywhere."""
    secret = client.find(objects.SECRETS, name, namespace=namespace)
    if not secret or label(secret, SECRET_LABEL) != "true" or key not in secret.get("data", {}):
        raise Rejected(f"{namespace} has no Secret {name} with the label {SECRET_LABEL}=true and the key {key!a}.")
    return base64.b64decode(secret["data"][key]).decode(errors="replace").rstrip("\r\n")
