"""Keeping up with the storage classes that clusters have."""

from collections.abc import Iterable

from django.db import transaction

from apps.core.tasks import nudge
from apps.fleet import runtimes
from apps.fleet.models import Cluster, StorageClass
from apps.fleet.services.inventory import lock_fleet
from apps.runtimes.volumes import StorageClassReport


def nudge_discoveries() -> None:
    for cluster_id in Cluster.objects.registered().filter(last_error="").values_list("pk", flat=True):
        nudge("discover_storage", cluster_id)


def discover(cluster_id: str) -> None:
    if cluster := Cluster.objects.registered().filter(pk=cluster_id).first():
        take_in(cluster, runtimes.runtime_for(cluster).storage_classes())


@transaction.atomic
def take_in(cluster: Cluster, reports: Iterable[StorageClassReport]) -> None:
    """A cluster's classes wait for a super_admin to offer them. This machine's has nothing to be decided."""
    lock_fleet()
    rows = [
        StorageClass(
            cluster=cluster,
            name=report.name,
            provisioner=report.provisioner,
            expandable=report.expandable,
            enabled=cluster.is_local,
            any_node=cluster.is_local,
        )
        for report in reports
    ]
    StorageClass.objects.bulk_create(
        rows,
        update_conflicts=True,
        unique_fields=["cluster", "name"],
        update_fields=["provisioner", "expandable", "present"],
    )
    cluster.storage_classes.exclude(name__in=[row.name for row in rows]).update(present=False)
