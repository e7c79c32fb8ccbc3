"""Use as Prometheus recorded it: three queries in all, each of stored samples, of which the peak counts."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from apps.metrics import expressions
from apps.metrics.prometheus import Prometheus
from apps.runtimes import exporters, gpu_series
from apps.runtimes.kubernetes.manifests import CONTAINER
from apps.runtimes.series import MAX_SAMPLE_AGE, Sample, Series, Window
from apps.runtimes.usage import CardUsage, HostUse, PodName

_CADVISOR_NAMES = (exporters.CADVISOR_CPU_SECONDS, exporters.CADVISOR_MEMORY_BYTES)


def cards(prometheus: Prometheus, window: Window) -> dict[str, CardUsage]:
    selector = prometheus.select(gpu_series.NAMES)
    return gpu_series.cards(prometheus.stored(selector, start=window.since - MAX_SAMPLE_AGE, end=window.until), window)


def pods(prometheus: Prometheus, window: Window) -> dict[PodName, HostUse]:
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
