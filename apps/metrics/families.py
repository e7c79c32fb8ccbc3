"""Writing gShare's own series."""

from collections.abc import Iterable, Mapping

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

# Not "cluster", which a site's Prometheus usually sets itself, to the one that it runs in.
CLUSTER_LABEL = "gshare_cluster"


def gauge(name: str, description: str, samples: Iterable[tuple[Mapping[str, str], float]]) -> Metric:
    family = GaugeMetricFamily(f"gshare_{name}", description)
    for labels, value in samples:
        family.add_sample(family.name, dict(labels), float(value))
    return family
