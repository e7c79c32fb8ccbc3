"""Keeping each cluster's row true to its sources. These use the network, so never call them in a transaction."""

from dataclasses import asdict
from datetime import timedelta

from django.utils import timezone

from apps.fleet import runtimes
from apps.fleet.models import Cluster, Device, MetricSource
from apps.fleet.prometheus_credentials import Credentials
from apps.fleet.services import clusters, probing
from apps.metrics import checks
from apps.metrics.backends import Store
from apps.metrics.errors import QueryError
from apps.metrics.prometheus import Prometheus
from apps.metrics.sources import Sources, configured_source, sources_of
from apps.runtimes.protocol import Check, RuntimeFailure

CHECK_EVERY = timedelta(minutes=5)


def examine(cluster: Cluster, access: probing.Access, credentials: Credentials | None) -> probing.Candidate:
    """As `probing.examine`, and find its sources too."""
    candidate = probing.examine(cluster, access, credentials)
    runtime = runtimes.runtime_for(cluster, kubeconfig=candidate.kubeconfig)
    store = Store(cluster, credentials=candidate.credentials, kubeconfig=candidate.kubeconfig)
    client = Prometheus(store) if cluster.prometheus_url else None
    uuids = [device.uuid for node in candidate.report.nodes for device in node.devices]
    for name, value in _columns(*checks.run(Sources(cluster, runtime, client), uuids)).items():
        setattr(cluster, name, value)
    return candidate


def probe(cluster_id: str) -> None:
    """Run every check again: the cluster's own, and its sources'."""
    clusters.probe(cluster_id)
    if cluster := Cluster.objects.registered().filter(pk=cluster_id).first():
        _check_sources(cluster)


def check_sources_if_due(cluster: Cluster) -> None:
    """For a sweep to call, so that an edit, or a monitor that is installed later, shows without being asked for."""
    if cluster.metrics_checked_at is None or timezone.now() - cluster.metrics_checked_at >= CHECK_EVERY:
        _check_sources(cluster)


def _check_sources(cluster: Cluster) -> None:
    uuids = list(Device.objects.filter(node__cluster=cluster, present=True).values_list("uuid", flat=True))
    try:
        source, found = checks.run(sources_of(cluster), uuids)
    except (QueryError, RuntimeFailure) as error:
        source, found = configured_source(cluster), [checks.unusable(error)]
    # If it has been edited meanwhile, these findings are about other sources.
    unchanged = {name: getattr(cluster, name) for name in Cluster.METRIC_INPUTS}
    Cluster.objects.filter(pk=cluster.pk, **unchanged).update(**_columns(source, found))


def _columns(source: MetricSource, found: list[Check]) -> dict[str, object]:
    return {"metric_source": source, "metric_checks": list(map(asdict, found)), "metrics_checked_at": timezone.now()}
