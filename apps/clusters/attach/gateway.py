"""A cluster's own gateway, and the way from its session domain to it."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from apps.clusters.attach import manifests
from apps.clusters.attach.errors import CannotAttach
from apps.clusters.attach.programs import Installation
from apps.fleet.models import Cluster
from apps.runtimes.kubernetes import objects, tls
from apps.runtimes.kubernetes.client import Client
from apps.runtimes.kubernetes.objects import Json, Resource
from apps.runtimes.origins import Form, SessionDomain

INGRESS, LOAD_BALANCER = "ingress", "load-balancer"

_NAME = tls.GATEWAY_NAMESPACE
_ISSUED_SECRET = f"{_NAME}-tls"
_ENTRANCE = "gshare.io/entrance"
_TLS_FOLDER = "/etc/gshare-tls"
_HTTP_ROUTES = Resource("gateway.networking.k8s.io/v1", "httproutes")
_CERTIFICATES = Resource("cert-manager.io/v1", "certificates")


def present_entrance(client: Client) -> str:
    service = client.find(objects.SERVICES, _NAME, namespace=_NAME)
    return (objects.annotation(service, _ENTRANCE) if service else "") or INGRESS


@dataclass(frozen=True)
class GatewayInstallation(Installation):
    entrance: str = INGRESS  # Or LOAD_BALANCER, or the namespace/name of the Gateway that an HTTPRoute joins.
    settings: Cluster = field(default_factory=Cluster)  # As they will be.

    def manifests_from(self, deploy: Path, cluster: Cluster | None) -> list[Json]:
        *others, deployment = super().manifests_from(deploy, cluster)
        service, policy = (next(m for m in others if m["kind"] == kind) for kind in ("Service", "NetworkPolicy"))
        service["metadata"]["annotations"] = {_ENTRANCE: self.entrance}
        if self.entrance == LOAD_BALANCER:
            service["metadata"]["annotations"] |= self.settings.ingress_annotations
            service["spec"]["type"], service["spec"]["ports"][0]["port"] = "LoadBalancer", self._domain.ports[0]
            if self._tls_secret:
                _serve_https(deployment["spec"]["template"]["spec"], self._tls_secret)
            return [*others, *([self._certificate()] if self._needs_certificate else []), deployment]
        if controller := self.settings.ingress_namespace:
            selector = {"matchLabels": {"kubernetes.io/metadata.name": controller}}
            policy["spec"]["ingress"][0]["from"] = [{"namespaceSelector": selector}]
        return [*others, self._ingress(deploy) if self.entrance == INGRESS else self._http_route(deploy), deployment]

    def refuse_what_cannot_work(self, client: Client) -> None:
        super().refuse_what_cannot_work(client)
        if self._is_http_route and not client.serves(_HTTP_ROUTES):
            raise CannotAttach("The cluster has no HTTPRoute kind. Install the Gateway API, or change --entrance.")
        if self._needs_certificate and not client.serves(_CERTIFICATES):
            raise CannotAttach("The cluster has no cert-manager. Install it, or give --tls-secret.")
        if self.entrance == INGRESS and not client.items(objects.INGRESS_CLASSES) and not self.settings.ingress_class:
            raise CannotAttach(
                "The cluster has no ingress class. Add --install ingress, choose another --entrance, or give "
                "--no-gateway to reach its sessions through the API server."
            )

    def leftovers(self, client: Client) -> list[Json]:
        """What an earlier entrance needed."""
        wanted = {
            objects.INGRESSES: self.entrance == INGRESS,
            _HTTP_ROUTES: self._is_http_route,
            _CERTIFICATES: self.entrance != LOAD_BALANCER or self._needs_certificate,
        }
        unwanted = [resource for resource in wanted if not wanted[resource] and client.serves(resource)]
        return list(filter(None, (client.find(resource, _NAME, namespace=_NAME) for resource in unwanted)))

    def prepare(self, client: Client, cluster: Cluster) -> None:
        if self._tls_secret == tls.COPY and not self._is_http_route:
            copy_certificate(client, cluster, _NAME)

    @property
    def _domain(self) -> SessionDomain:
        return SessionDomain.parse(self.settings.session_domain, self.settings.session_scheme)

    @property
    def _hosts(self) -> list[str]:
        """No rule may name an IP address."""
        try:
            ipaddress.IPv4Address(self._domain.host)
        except ValueError:
            return [self.settings.session_domain.partition(":")[0]]
        return []

    @property
    def _path(self) -> str:
        return "/s" if self._domain.form is Form.PATHS else "/"

    @property
    def _is_http_route(self) -> bool:
        return self.entrance not in (INGRESS, LOAD_BALANCER)

    @property
    def _needs_certificate(self) -> bool:
        """For an Ingress, cert-manager makes the Certificate itself."""
        return self.entrance == LOAD_BALANCER and bool(self._tls_secret and self.settings.tls_issuer)

    @property
    def _tls_secret(self) -> str:
        if self.settings.session_scheme != "https":
            return ""
        if self.settings.tls_secret:
            return tls.name_in(_NAME, self.settings.tls_secret)
        return _ISSUED_SECRET if self.settings.tls_issuer else ""

    def _ingress(self, deploy: Path) -> Json:
        ingress: Json = yaml.safe_load((deploy / "gateway/ingress.yaml").read_text())
        annotations, [rule] = ingress["metadata"]["annotations"], ingress["spec"]["rules"]
        rule["http"]["paths"][0]["path"] = self._path
        if self._domain.form is Form.PATHS:  # It has to come before a console at the same host.
            del annotations["traefik.ingress.kubernetes.io/router.priority"]
        annotations |= self.settings.ingress_annotations
        ingress["spec"] = {"rules": [{"http": rule["http"]} | ({"host": self._hosts[0]} if self._hosts else {})]}
        if self.settings.ingress_class:
            ingress["spec"]["ingressClassName"] = self.settings.ingress_class
        if self._tls_secret:
            ingress["spec"]["tls"] = [
                {"secretName": self._tls_secret} | ({"hosts": self._hosts} if self._hosts else {})
            ]
            if self.settings.tls_issuer:
                annotations["cert-manager.io/cluster-issuer"] = self.settings.tls_issuer
        return ingress

    def _http_route(self, deploy: Path) -> Json:
        route: Json = yaml.safe_load((deploy / "gateway/http-route.yaml").read_text())
        namespace, _, name = self.entrance.partition("/")
        route["spec"] |= {"parentRefs": [{"namespace": namespace, "name": name}], "hostnames": self._hosts}
        route["spec"]["rules"][0]["matches"][0]["path"]["value"] = self._path
        return route

    def _certificate(self) -> Json:
        issuer = {"kind": "ClusterIssuer", "name": self.settings.tls_issuer}
        return {
            "apiVersion": _CERTIFICATES.api_version,
            "kind": "Certificate",
            "metadata": {"name": _NAME, "namespace": _NAME},
            "spec": {"secretName": _ISSUED_SECRET, "dnsNames": self._hosts, "issuerRef": issuer},
        }


def copy_certificate(client: Client, cluster: Cluster, namespace: str) -> None:
    """A missing original is the probe's to report."""
    if copy := tls.copy_for(client, cluster.tls_secret, namespace, owner=cluster.pk):
        manifests.apply(client, copy)


def _serve_https(pod: Json, secret: str) -> None:
    [container] = pod["containers"]
    pod.setdefault("volumes", []).append({"name": "tls", "secret": {"secretName": secret}})
    container.setdefault("volumeMounts", []).append({"name": "tls", "mountPath": _TLS_FOLDER, "readOnly": True})
    container["args"] += [f"--tls-certificate={_TLS_FOLDER}/tls.crt", f"--tls-key={_TLS_FOLDER}/tls.key"]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        container[probe]["httpGet"]["scheme"] = "HTTPS"
