"""The vocabulary of Kubernetes objects, which gShare handles as plain JSON."""

import math
import re
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

Json = dict[str, Any]

MANAGED = {"app.kubernetes.io/managed-by": "gshare"}
SYSTEM_PREFIX = "kube-"  # Kubernetes keeps the namespaces with such names for itself.

_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?")
_QUANTITY = re.compile(r"(?P<number>.+?)(?P<suffix>[KMGTPE]i|[numkMGTPE]?)")
_FACTORS = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", 1)},
}


@dataclass(frozen=True)
class Resource:
    api_version: str
    plural: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, name: str = "", *, namespace: str = "") -> str:
        root = "apis" if self.group else "api"
        scope = f"namespaces/{namespace}" if namespace else ""
        return "/" + "/".join(filter(None, [root, self.api_version, scope, self.plural, name]))


ACCESS_REVIEWS = Resource("authorization.k8s.io/v1", "selfsubjectaccessreviews")
CLAIMS = Resource("v1", "persistentvolumeclaims")
CSI_DRIVERS = Resource("storage.k8s.io/v1", "csidrivers")
EVENTS = Resource("v1", "events")
INGRESS_CLASSES = Resource("networking.k8s.io/v1", "ingressclasses")
INGRESSES = Resource("networking.k8s.io/v1", "ingresses")
LEASES = Resource("coordination.k8s.io/v1", "leases")
NAMESPACES = Resource("v1", "namespaces")
NETWORK_POLICIES = Resource("networking.k8s.io/v1", "networkpolicies")
NODES = Resource("v1", "nodes")
POD_METRICS = Resource("metrics.k8s.io/v1beta1", "pods")
PODS = Resource("v1", "pods")
RUNTIME_CLASSES = Resource("node.k8s.io/v1", "runtimeclasses")
SECRETS = Resource("v1", "secrets")
SERVICES = Resource("v1", "services")
STORAGE_CLASSES = Resource("storage.k8s.io/v1", "storageclasses")
VOLUMES = Resource("v1", "persistentvolumes")


def name_of(item: Json) -> str:
    return str(item["metadata"]["name"])


def is_name(text: str) -> bool:
    """Whether an object could have this name. Any other text could lead a request to another path."""
    return bool(_NAME.fullmatch(text))


def dns_label(identifier: str) -> str:
    return identifier.lower().replace("_", "-")


def label(item: Json, key: str) -> str:
    return str(item["metadata"].get("labels", {}).get(key, ""))


def annotation(item: Json, key: str) -> str:
    return str(item["metadata"].get("annotations", {}).get(key, ""))


def condition(item: Json, kind: str) -> Json:
    """Return the condition of this type, or an empty one."""
    return next((found for found in item["status"].get("conditions", []) if found["type"] == kind), {})


def is_ready(item: Json) -> bool:
    return condition(item, "Ready").get("status") == "True"


def is_being_deleted(item: Json) -> bool:
    return "deletionTimestamp" in item["metadata"]


def renewal_of(lease: Json | None) -> datetime | None:
    renewed = lease["spec"].get("renewTime") if lease else None
    return datetime.fromisoformat(renewed) if renewed else None


def quantity(text: str) -> Decimal:
    """Read an amount as the API server writes it: "250m", "1.5Gi", "129e6"."""
    match = _QUANTITY.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not a quantity")
    return Decimal(match["number"]) * _FACTORS[match["suffix"]]


def millis(cpus: Decimal) -> int:
    return math.ceil(cpus * 1000)


def mib(size_bytes: Decimal) -> int:
    return int(size_bytes // 2**20)
