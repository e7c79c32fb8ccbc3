"""Choosing a cluster's source, and measuring its cards and pods with it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from apps.fleet import runtimes
from apps.fleet.models import Cluster, MetricSource
from apps.metrics import expressions
from apps.metrics.prometheus import Prometheus, prometheus_for
from apps.runtimes import exporters, gpu_series
from apps.runtimes.kubernetes.manifests import CONTAINER
from apps.runtimes.protocol import NoMonitor, Runtime, RuntimeFailure, Workload
from apps.runtimes.series import MAX_SAMPLE_AGE, Sample, Series, Window
from apps.runtimes.usage import CardUsage, HostUsage, HostUse, PodName

_CADVISOR_NAMES = (exporters.CADVISOR_CPU_SECONDS, exporters.CADVISOR_MEMORY_BYTES)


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
            return Cards(MetricSource.PROMETHEUS, recorded_cards(self.prometheus, window))
        try:
            usage = self.runtime.gpu_usage(workloads, since=window.since)
        except NoMonitor:
            return Cards(MetricSource.NONE)
        except RuntimeFailure as failure:
            return Cards(configured_source(self.cluster), problems=(f"Cards could not be measured. {failure}",))
        return Cards(MetricSource.NVML if self.cluster.is_local else MetricSource.HAMI, usage.cards, usage.problems)

    def hosts(self, workloads: Sequence[Workload], window: Window) -> HostUsage:
        """Raises `QueryError`. The runtime is asked about the workloads that Prometheus has nothing on."""
        pods = recorded_pods(self.prometheus, window) if self.prometheus and workloads else {}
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


def recorded_cards(prometheus: Prometheus, window: Window) -> dict[str, CardUsage]:
    """Use as Prometheus recorded it: stored samples, of which the peak counts."""
    selector = prometheus.select(gpu_series.NAMES)
    return gpu_series.cards(prometheus.stored(selector, start=window.since - MAX_SAMPLE_AGE, end=window.until), window)


def recorded_pods(prometheus: Prometheus, window: Window) -> dict[PodName, HostUse]:
    """Leaves out a pod whose CPU was not recorded throughout."""
    start = window.since - 2 * MAX_SAMPLE_AGE  # A rate also takes the sample before.
    of_pod = defaultdict(list)
    for label in ("container", "exported_container"):
        selector = prometheus.select(_CADVISOR_NAMES, expressions.equal(label, CONTAINER))
        for series in prometheus.stored(selector, start=start, end=window.until):
            of_pod[exporters.pod_of(series.labels)].append(series)
    return {pod: use for pod, series in of_pod.items() if (use := _host_use(series, window))}


def _host_use(series: list[Series], window: Window) -> HostUse | None:
    rates = [_rates(_numbers(each)) for each in series if each.name == exporters.CADVISOR_CPU_SECONDS]
    sizes = [_numbers(each) for each in series if each.name == exporters.CADVISOR_MEMORY_BYTES]
    if not window.is_covered_by(rates):
        return None
    size = window.peak(sizes)
    return HostUse(memory_bytes=None if size is None else round(size), cpu_cores=window.peak(rates))


def _numbers(series: Series) -> list[Sample]:
    return [sample for sample in series.samples if math.isfinite(sample.value)]


def _rates(counts: Sequence[Sample]) -> list[Sample]:
    return [
        Sample(later.at, (later.value - earlier.value) / (later.at - earlier.at).total_seconds())
        for earlier, later in pairwise(counts)
        if later.value >= earlier.value and later.at > earlier.at
    ]
