"""Keeping each cluster's row true to its sources. These use the network, so never call them in a transaction."""

from collections.abc import Collection
from dataclasses import asdict
from datetime import timedelta

from django.utils import timezone

from apps.core.wording import counted
from apps.fleet import runtimes
from apps.fleet.models import Cluster, Device, MetricSource
from apps.fleet.prometheus_credentials import Credentials
from apps.fleet.services import clusters, probing
from apps.metrics.backends import Store
from apps.metrics.errors import QueryError
from apps.metrics.prometheus import Prometheus
from apps.metrics.sources import Cards, Sources, configured_source, sources_of
from apps.runtimes import exporters
from apps.runtimes.protocol import HOST_USAGE_CHECK, Check, RuntimeFailure, Verdict
from apps.runtimes.series import Window

CHECK_EVERY = timedelta(minutes=5)

GPU_CHECK = "GPU use"

_NO_SOURCE = (
    "There is no Prometheus, and HAMi's monitor was not found, so idle reclamation of GPU sessions is off and only "
    "the maximum runtime applies. Set a Prometheus URL or a HAMi monitor URL, with --prometheus-url or "
    "--hami-monitor-url of `gshare cluster edit`."
)
_ADVICE = {
    MetricSource.PROMETHEUS: "Have it scrape every HAMi monitor pod at least once a minute, and check the matcher.",
    MetricSource.HAMI: "Each GPU node needs its monitor read, and a Service's outside address leads to only one.",
    MetricSource.NVML: "Check nvidia-smi.",
}


def examine(cluster: Cluster, access: probing.Access, credentials: Credentials | None) -> probing.Candidate:
    """As `probing.examine`, and find its sources too."""
    candidate = probing.examine(cluster, access, credentials)
    runtime = runtimes.runtime_for(cluster, kubeconfig=candidate.kubeconfig)
    store = Store(cluster, credentials=candidate.credentials, kubeconfig=candidate.kubeconfig)
    client = Prometheus(store) if cluster.prometheus_url else None
    uuids = [device.uuid for node in candidate.report.nodes for device in node.devices]
    for name, value in _columns(*_run_checks(Sources(cluster, runtime, client), uuids)).items():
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
        if not cluster.is_local and any(check["verdict"] != Verdict.OK for check in cluster.checks):
            clusters.probe(cluster.pk)  # Or a fault that has been mended would go on showing.
        _check_sources(cluster)


def _check_sources(cluster: Cluster) -> None:
    uuids = list(Device.objects.filter(node__cluster=cluster, present=True).values_list("uuid", flat=True))
    try:
        source, found = _run_checks(sources_of(cluster), uuids)
    except (QueryError, RuntimeFailure) as error:
        source, found = configured_source(cluster), [_unusable(error)]
    # If it has been edited meanwhile, these findings are about other sources.
    unchanged = {name: getattr(cluster, name) for name in Cluster.METRIC_INPUTS}
    Cluster.objects.filter(pk=cluster.pk, **unchanged).update(**_columns(source, found))


def _columns(source: MetricSource, found: list[Check]) -> dict[str, object]:
    return {"metric_source": source, "metric_checks": list(map(asdict, found)), "metrics_checked_at": timezone.now()}


def _run_checks(sources: Sources, card_uuids: Collection[str]) -> tuple[MetricSource, list[Check]]:
    """Whether the sources work and, where they do not, what to do about it. None of it stops sessions running."""
    now = timezone.now()
    others = list(sources.runtime.probe_usage())
    try:
        cards = sources.cards([], Window(now, now))
        if sources.prometheus and _has_cadvisor(sources.prometheus):
            others = [check for check in others if check.name != HOST_USAGE_CHECK]
            others.insert(0, Check(HOST_USAGE_CHECK, Verdict.OK, "Prometheus has cAdvisor's series."))
    except QueryError as error:
        return MetricSource.PROMETHEUS, [_unusable(error), *others]
    return cards.source, [_coverage(cards, card_uuids), *others]


def _unusable(error: Exception) -> Check:
    return Check(GPU_CHECK, Verdict.WARNING, f"{error} Until that is mended, no session can be found idle.")


def _coverage(cards: Cards, uuids: Collection[str]) -> Check:
    if cards.source is MetricSource.NONE:
        return Check(GPU_CHECK, Verdict.WARNING, _NO_SOURCE)
    if cards.problems:
        return Check(GPU_CHECK, Verdict.WARNING, " ".join(cards.problems))
    if not uuids:
        return Check(GPU_CHECK, Verdict.OK, "There are no cards to measure.")
    measured = [card for uuid in uuids if (card := cards.by_uuid.get(uuid)) and card.percent is not None]
    found = f"{cards.source.label} measures {len(measured)} of {counted(len(uuids), 'card')}."
    if len(measured) < len(uuids):
        consequence = "Sessions on the others are never found idle."
    elif not all(card.lists_users for card in measured):
        consequence = "It cannot tell sessions apart on all of them, so a busy one hides its idle neighbours."
    else:
        return Check(GPU_CHECK, Verdict.OK, found)
    return Check(GPU_CHECK, Verdict.WARNING, f"{found} {consequence} {_ADVICE[cards.source]}")


def _has_cadvisor(prometheus: Prometheus) -> bool:
    return bool(prometheus.instant(f"count({prometheus.select(exporters.CADVISOR_CPU_SECONDS)})", at=timezone.now()))
