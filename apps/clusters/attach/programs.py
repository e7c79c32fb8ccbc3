"""The programs in a cluster: their manifests, and the Secrets from which they learn who they are."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import yaml

from apps.clusters.attach import manifests
from apps.clusters.attach.errors import CannotAttach
from apps.fleet.models import Cluster
from apps.fleet.services import operators
from apps.fleet.services.operators import Program
from apps.runtimes.kubernetes.client import Client
from apps.runtimes.kubernetes.objects import Json

_ISSUERS = {
    Program.OPERATOR: operators.issue_token,
    Program.AGENT: operators.issue_agent_token,
    Program.GATEWAY: operators.issue_gateway_token,
}
_CA_FOLDER = "/etc/gshare"


@dataclass(frozen=True)
class Identity:
    """A Secret with the cluster's id and a program's token."""

    program: Program
    namespace: str
    name: str
    url: str = ""  # Of gShare, unless the program's pod is told that some other way.

    def is_current(self, client: Client, cluster: Cluster) -> bool:
        found = self._read(client)
        token = found.get(self._token_key, "")
        is_whole = self._contents(cluster, token).items() <= found.items()
        return is_whole and operators.is_current(cluster, token, self.program)

    def settle(self, client: Client, cluster: Cluster) -> None:
        """Keep a token that still works, as a new one would lock out whatever holds the old."""
        token = self._read(client).get(self._token_key, "")
        if not operators.is_current(cluster, token, self.program):
            token = _ISSUERS[self.program](cluster, actor=None)
            cluster.refresh_from_db()
        manifests.apply(client, manifests.secret(self.namespace, self.name, self._contents(cluster, token)))

    def refuse_if_foreign(self, client: Client) -> None:
        found = self._read(client)
        url, cluster_id = found.get("GSHARE_URL", self.url), found.get("GSHARE_CLUSTER_ID", "")
        if url != self.url and not Cluster.objects.filter(pk=cluster_id).exists():
            raise CannotAttach(
                f"The {self.program} in this cluster reports to another gShare, at {url}. "
                f"To take it over, delete the Secret {self.namespace}/{self.name} first."
            )

    @property
    def _token_key(self) -> str:
        return f"GSHARE_{self.program.upper()}_TOKEN"

    def _read(self, client: Client) -> dict[str, str]:
        return manifests.read_secret(client, self.namespace, self.name)

    def _contents(self, cluster: Cluster, token: str) -> dict[str, str]:
        contents = {"GSHARE_CLUSTER_ID": cluster.pk, self._token_key: token}
        return contents | {"GSHARE_URL": self.url} if self.url else contents


@dataclass(frozen=True)
class Installation:
    """A program as its manifest in `deploy` has it."""

    program: Program
    image: str
    url: str
    certificate_authority: str = ""  # PEM, if gShare's certificate is a private CA's.
    pull_secret: str = ""
    runtime_class: str = ""  # Under which a pod sees the cards.

    @property
    def identity(self) -> Identity:
        name = f"gshare-{self.program}"
        return Identity(self.program, name, name, self.url)

    def manifests_from(self, deploy: Path, cluster: Cluster | None) -> list[Json]:
        """The namespace comes first, and the workload last."""
        *others, workload = yaml.safe_load_all((deploy / self.program / f"{self.program}.yaml").read_text())
        template = workload["spec"]["template"]
        pod, [container] = template["spec"], template["spec"]["containers"]
        container["image"] = self.image
        # A pod reads its Secret and its CA only as it starts, so a change to either must replace it.
        inputs = f"{self.url} {getattr(cluster, self.program.digest_field, '')} {self.certificate_authority}"
        template["metadata"]["annotations"] = {"gshare.io/settings": hashlib.sha256(inputs.encode()).hexdigest()}
        if self.runtime_class and self.program is Program.AGENT:
            pod["runtimeClassName"] = self.runtime_class
            # Other nodes lack the class's handler. This is the label that HAMi's plugin waits for.
            pod["nodeSelector"]["gpu"] = "on"
        if self.pull_secret:
            pod["imagePullSecrets"] = [{"name": self.pull_secret}]
        if self.certificate_authority:
            metadata = {"name": "gshare-ca", "namespace": self.identity.namespace}
            data = {"ca.crt": self.certificate_authority}
            others.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
            pod.setdefault("volumes", []).append({"name": "ca", "configMap": {"name": metadata["name"]}})
            container.setdefault("volumeMounts", []).append({"name": "ca", "mountPath": _CA_FOLDER})
            variable = "SSL_CERT_FILE" if self.program is Program.GATEWAY else "REQUESTS_CA_BUNDLE"
            container.setdefault("env", []).append({"name": variable, "value": f"{_CA_FOLDER}/ca.crt"})
        return [*others, workload]

    def refuse_what_cannot_work(self, client: Client) -> None:
        self.identity.refuse_if_foreign(client)

    def prepare(self, client: Client, cluster: Cluster) -> None:
        """Make whatever else its workload needs, once its namespace is there."""

    def leftovers(self, client: Client) -> list[Json]:
        """Objects of its own that are no longer wanted."""
        return []
