"""Registering a cluster, or bringing its row up to date if it is registered already."""

from dataclasses import dataclass, field
from typing import Any

from apps.clusters.attach.errors import CannotAttach
from apps.clusters.services import registration
from apps.core import secret_store
from apps.fleet.models import Cluster
from apps.fleet.prometheus_credentials import Credentials
from apps.fleet.services import clusters
from apps.fleet.services.probing import Access
from apps.metrics import services as metrics
from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.client import Client


@dataclass(frozen=True)
class Enrolment:
    """What is asked for. A setting that is not named keeps its value."""

    name: str
    settings: dict[str, Any]
    prometheus_credentials: Credentials | None = field(default=None, repr=False)
    cluster_id: str = ""  # In place of a minted one.

    def draft(self) -> Cluster:
        return Cluster(name=self.name, **self.settings, **({"id": self.cluster_id} if self.cluster_id else {}))

    def changes_to(self, cluster: Cluster) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if getattr(cluster, name) != value}

    def applied_to(self, known: Cluster | None) -> Cluster:
        """An unsaved row, as the cluster's will be."""
        draft = Cluster.objects.get(pk=known.pk) if known else self.draft()
        for name, value in self.settings.items():
            setattr(draft, name, value)
        return draft

    def validate(self, known: Cluster | None) -> None:
        """Refuse what the database would, before anything is made in the cluster."""
        if known and self.cluster_id not in ("", known.pk):
            raise CannotAttach(f"This cluster is registered as {known.pk}, so its id cannot be {self.cluster_id}.")
        if not known and Cluster.objects.registered().filter(name=self.name).exists():
            raise CannotAttach(f"Another cluster is named “{self.name}”.")
        draft = self.applied_to(known)
        draft.full_clean(validate_constraints=False)
        if self.prometheus_credentials:
            self.prometheus_credentials.validate_for(draft)


def find_registered(client: Client) -> Cluster | None:
    namespace = client.find(objects.NAMESPACES, "kube-system")
    return Cluster.objects.registered().filter(uid=namespace["metadata"]["uid"]).first() if namespace else None


def register(enrolment: Enrolment, access: Access) -> Cluster:
    candidate = metrics.examine(enrolment.draft(), access, enrolment.prometheus_credentials)
    return registration.register(candidate, actor=None)


def update(cluster: Cluster, enrolment: Enrolment, access: Access) -> Cluster:
    """Write only what differs, and run the checks again."""
    new_access = None if has_credential(cluster, access) else access
    changes, credentials = enrolment.changes_to(cluster), enrolment.prometheus_credentials
    if changes or new_access or credentials:
        clusters.edit(cluster, changes, new_access, credentials, actor=None)
    metrics.probe(cluster.pk)
    return Cluster.objects.get(pk=cluster.pk)


def has_credential(cluster: Cluster, access: Access) -> bool:
    return secret_store.get(cluster.kubeconfig_reference) == access.rebuilt().text
