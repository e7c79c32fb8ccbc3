"""The pods behind a tenant's Service. It takes the rights to get services and to list pods.

They are found by the Service's selector, never by its endpoints, in which a tenant could write any address.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.manifests import RUN_LABEL
from apps.runtimes.kubernetes.objects import Json, is_being_deleted, is_ready, label, name_of
from apps.runtimes.protocol import Rejected

if TYPE_CHECKING:
    from apps.runtimes.kubernetes.client import Client


@dataclass(frozen=True)
class TenantPod:
    namespace: str
    name: str
    ip: str
    port: int
    disk: str  # Changes when what the pod has stored is gone.
    problem: str  # Why nothing may be sent to it now.

    def proxy_path(self, scheme: str) -> str:
        """Sending through it takes the right to create pods/proxy."""
        return objects.PODS.path(f"{scheme}:{self.name}:{self.port}", namespace=self.namespace) + "/proxy"

    def origin(self, scheme: str) -> str:
        return f"{scheme}://{f'[{self.ip}]' if ':' in self.ip else self.ip}:{self.port}"


def behind_service(client: "Client", namespace: str, name: str, port: int) -> list[TenantPod]:
    if not (service := client.find(objects.SERVICES, name, namespace=namespace)):
        raise Rejected(f"There is no Service {name} in {namespace}.")
    spec = service["spec"]
    if spec.get("type") == "ExternalName" or not spec.get("selector"):
        raise Rejected(f"The Service {name} is an ExternalName or has no selector, so it could lead anywhere.")
    targets = [each.get("targetPort", port) for each in spec.get("ports", []) if each["port"] == port]
    if not targets:
        raise Rejected(f"The Service {name} has no port {port}.")
    labels = ",".join(f"{key}={value}" for key, value in spec["selector"].items())
    pods = client.items(objects.PODS, namespace=namespace, labels=labels)
    live = (pod for pod in pods if pod["status"].get("phase") not in ("Succeeded", "Failed"))
    return [_tenant_pod(pod, targets[0]) for pod in sorted(live, key=name_of)]


def _tenant_pod(pod: Json, target_port: int | str) -> TenantPod:
    declared = [port for container in pod["spec"]["containers"] for port in container.get("ports", [])]
    numbers = {port.get("name"): port["containerPort"] for port in declared}
    port = target_port if isinstance(target_port, int) else numbers.get(target_port, 0)
    volumes = pod["spec"].get("volumes", [])
    claims = [each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each]
    return TenantPod(
        namespace=pod["metadata"]["namespace"],
        name=name_of(pod),
        ip=pod["status"].get("podIP", ""),
        port=port,
        disk=min(claims, default=pod["metadata"]["uid"]),
        problem=_problem(pod) or ("" if port else f"It has no port named {target_port}."),
    )


def _problem(pod: Json) -> str:
    if pod["spec"].get("hostNetwork"):
        return "It uses the host's network, so its address is the node's."
    if label(pod, RUN_LABEL):
        return "It is somebody's session."
    if is_being_deleted(pod) or not (is_ready(pod) and pod["status"].get("podIP")):
        return "Its pod is not ready."
    return ""
