"""Bringing objects in a cluster into line with manifests."""

import base64
from typing import Any

from apps.clusters.attach.errors import CannotAttach
from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.client import Client
from apps.runtimes.kubernetes.objects import Json, Resource, name_of
from apps.runtimes.protocol import Rejected


def describe(manifest: Json) -> str:
    path = "/".join(filter(None, [manifest["metadata"].get("namespace"), name_of(manifest)]))
    return f"{manifest['kind']} {path}"


def needed_change(client: Client, manifest: Json) -> str:
    """Return "create", "update" or nothing."""
    found = client.find(_resource_of(manifest), name_of(manifest), namespace=manifest["metadata"].get("namespace", ""))
    if found is None:
        return "create"
    if release := objects.annotation(found, "meta.helm.sh/release-name"):
        raise CannotAttach(
            f"{describe(manifest)} belongs to the Helm release {release}. A cluster that has gShare's chart "
            "registers itself, with bootstrapLocalCluster."
        )
    return "" if _holds(found, manifest) else "update"


def apply(client: Client, manifest: Json) -> None:
    try:
        client.overwrite(_resource_of(manifest), manifest)
    except Rejected as error:
        reason = str(error).partition(": ")[2]
        raise CannotAttach(f"The cluster refused {describe(manifest)}: {reason}") from None


def delete(client: Client, manifest: Json) -> None:
    client.delete(_resource_of(manifest), name_of(manifest), namespace=manifest["metadata"].get("namespace", ""))


def secret(namespace: str, name: str, contents: dict[str, str]) -> Json:
    data = {key: base64.b64encode(text.encode()).decode() for key, text in contents.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "data": data}


def read_secret(client: Client, namespace: str, name: str) -> dict[str, str]:
    found = client.find(objects.SECRETS, name, namespace=namespace) or {}
    return {key: base64.b64decode(text).decode(errors="replace") for key, text in found.get("data", {}).items()}


def _resource_of(manifest: Json) -> Resource:
    kind = manifest["kind"].lower()
    plural = {"ingress": "ingresses", "networkpolicy": "networkpolicies"}.get(kind, f"{kind}s")
    return Resource(manifest["apiVersion"], plural)


def _holds(found: Any, wanted: Any) -> bool:
    """Whether all that is wanted is there. The API server adds defaults of its own."""
    match wanted:
        case dict():
            return isinstance(found, dict) and all(_holds(found.get(key), value) for key, value in wanted.items())
        case list():
            return isinstance(found, list) and len(found) == len(wanted) and all(map(_holds, found, wanted))
        case _:
            return bool(found == wanted)
