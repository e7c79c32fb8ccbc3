"""Adding a cluster, once `probing` has examined it."""

from django.db import transaction

from apps.accounts.models import User
from apps.audit import services as audit
from apps.clusters.services import cluster_reports
from apps.core import secret_store
from apps.core.errors import Refusal
from apps.fleet import prometheus_credentials, runtimes
from apps.fleet.models import Cluster
from apps.fleet.services import clusters, inventory
from apps.fleet.services.probing import Candidate


class AlreadyRegistered(Refusal):
    code = "already_registered"


@transaction.atomic
def register(candidate: Candidate, *, actor: User | None) -> Cluster:
    inventory.lock_fleet()
    cluster = candidate.cluster
    if known := Cluster.objects.registered().filter(uid=cluster.uid).first():
        raise AlreadyRegistered(f"This cluster is already registered, as “{known}”.", cluster=known.pk)
    clusters.check_told_apart(cluster, has_credentials=bool(candidate.credentials))
    cluster.full_clean()  # Before the secret is written, which no rollback would undo.
    cluster.kubeconfig_reference = secret_store.put(candidate.kubeconfig)
    cluster.prometheus_credentials_reference = prometheus_credentials.store(candidate.credentials)
    audit.create(cluster, actor=actor)
    cluster_reports.take_in_inventory(cluster, candidate.report)
    inventory.take_in_storage_classes(cluster, candidate.storage_classes)
    return cluster


def register_local_runtime(*, simulated: bool) -> Cluster:
    """Make sure that this machine is a cluster, and take stock of it."""
    cluster = Cluster.objects.filter(kind=Cluster.Kind.LOCAL).first() or audit.create(
        Cluster(
            name="This machine (simulated cards)" if simulated else "This machine",
            kind=Cluster.Kind.LOCAL,
            uid="local",
            simulated=simulated,
            session_scheme=Cluster.Scheme.HTTP,
        ),
        actor=None,
    )
    cluster_reports.take_in_inventory(cluster, runtimes.runtime_for(cluster).observe())
    inventory.discover_storage(cluster.pk)
    return cluster
