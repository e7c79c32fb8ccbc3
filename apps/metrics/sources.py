"""Choosing a cluster's source, and measuring its cards and pods with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from apps.fleet import runtimes
from apps.fleet.models import Cluster, MetricSource
from apps.metrics import recorded
from apps.metrics.prometheus import Prometheus, prometheus_for
from apps.runtimes.protocol import NoMonitor, Runtime, RuntimeFailure, Workload
from apps.runtimes.series import Window
from apps.runtimes.usage import CardUsage, HostUsage


@dataclass(frozen=True)
class Cards:
    source: MetricSource
    by_uuid: Mapping[str, CardUsage] = field(default_factory=dict)
    problems: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sources:
    cluster: Cluster
    runtime: Runtime
    prometheus: Prometheus | None

    def cards(self, workloads: Sequence[Workload], window: Window) -> Cards:
        """Raises `QueryError`. A Prometheus that is down is not made up for, so that it gets mended."""
        if self.prometheus:
            return Cards(MetricSource.PROMETHEUS, recorded.cards(self.prometheus, window))
        try:
            usage = self.runtime.gpu_usage(workloads, since=window.since)
        except NoMonitor:
            return Cards(MetricSource.NONE)
        except RuntimeFailure as failure:
            return Cards(configured_source(self.cluster), problems=(f"Cards could not be measured. {failure}",))
        return Cards(MetricSource.NVML if self.cluster.is_local else MetricSource.HAMI, usage.cards, usage.problems)

    def hosts(self, workloads: Sequence[Workload], window: Window) -> HostUsage:
        """Raises `QueryError`. The runtime is asked about the workloads that Prometheus has nothing on."""
        pods = recorded.pods(self.prometheus, window) if self.prometheus and workloads else {}
        found = {workload.run_id: pods[workload.pod] for workload in workloads if workload.pod in pods}
        if not (rest := [workload for workload in workloads if workload.run_id not in found]):
            return HostUsage(found)
        try:
            usage = self.runtime.host_usage(rest)
        except RuntimeFailure as failure:
            return HostUsage(found, (f"CPU use could not be measured. {failure}",))
        return HostUsage({**usage.runs, **found}, usage.problems)


def sources_of(cluster: Cluster) -> Sources:
    """Raises `QueryError` or `RuntimeFailure`. No exporter knows the local runtime's sessions."""
    return Sources(cluster, runtimes.runtime_for(cluster), None if cluster.is_local else prometheus_for(cluster))


def configured_source(cluster: Cluster) -> MetricSource:
    """The source as far as settings decide it. Whether there is a monitor to discover, only the cluster can say."""
    if cluster.is_local:
        return MetricSource.NVML
    if cluster.prometheus_url:
        return MetricSource.PROMETHEUS
    return MetricSource.HAMI if cluster.hami_monitor_url else MetricSource.UNKNOWN
