"""Finding the pods behind Services, and which namespaces exist.

It needs `get` and `list` on `services`, and `list` on `endpointslices` and `namespaces`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.addresses import ServiceUrl
from apps.runtimes.kubernetes.objects import Json, Resource, name_of

if TYPE_CHECKING:  # It takes a second to import.
    from apps.runtimes.kubernetes.client import Client

ENDPOINT_SLICES = Resource("discovery.k8s.io/v1", "endpointslices")

_PROMETHEUS_PORT = 9090
_PORT_NAMES = ("web", "http-web", "http")  # As the operator and the common charts name it.


@dataclass(frozen=True)
class Endpoint:
    namespace: str
    pod: str
    ip: str
    port: int
    scheme: str
    prefix: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.pod}"

    @property
    def url(self) -> str:
        host = f"[{self.ip}]" if ":" in self.ip else self.ip
        return f"{self.scheme}://{host}:{self.port}{self.prefix}"

    @property
    def proxy_path(self) -> str:
        pod = objects.PODS.path(f"{self.scheme}:{self.pod}:{self.port}", namespace=self.namespace)
        return f"{pod}/proxy{self.prefix}"


def behind(client: "Client", url: ServiceUrl) -> list[Endpoint]:
    service = client.find(objects.SERVICES, url.name, namespace=url.namespace)
    ports = [port for port in service["spec"].get("ports", []) if port["port"] == url.port] if service else []
    return list(_endpoints(client, url.namespace, url.name, ports[0], url.scheme, url.target)) if ports else []


def labelled(client: "Client", namespace: str, labels: str) -> list[Endpoint]:
    """The pods of every Service with these labels, at its port 9090, else its web port, else its first."""
    found: list[Endpoint] = []
    for service in client.items(objects.SERVICES, namespace=namespace, labels=labels):
        if ports := service["spec"].get("ports"):
            port = min(ports, key=lambda each: (each["port"] != _PROMETHEUS_PORT, each.get("name") not in _PORT_NAMES))
            found += _endpoints(client, namespace, name_of(service), port, "http", "")
    return found


def namespace_metadata(client: "Client") -> dict[str, Json]:
    return {name_of(each): each["metadata"] for each in client.items(objects.NAMESPACES)}


def _endpoints(client: "Client", namespace: str, name: str, port: Json, scheme: str, prefix: str) -> Iterator[Endpoint]:
    """Pods that are not ready are among them, so that an admin sees a replica fail and not just vanish."""
    for piece in client.items(ENDPOINT_SLICES, namespace=namespace, labels=f"kubernetes.io/service-name={name}"):
        numbers = [each["port"] for each in piece.get("ports") or () if each.get("name", "") == port.get("name", "")]
        for endpoint in piece.get("endpoints") or ():
            target = endpoint.get("targetRef", {})
            if numbers and target.get("kind") == "Pod" and objects.is_name(target["name"]):
                yield Endpoint(namespace, target["name"], endpoint["addresses"][0], numbers[0], scheme, prefix)
