"""Writing gShare's own series."""

from collections.abc import Iterable, Mapping, Sequence

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

# Not "cluster", which a site's Prometheus usually sets itself, to the one that it runs in.
CLUSTER_LABEL = "gshare_cluster"


def gauge(
    name: str, description: str, samples: Iterable[tuple[Mapping[str, str], float]], *, labels: Sequence[str] = ()
) -> Metric:
    """The labels are declared, so that the manual can list them without a sample."""
    family = GaugeMetricFamily(f"gshare_{name}", description, labels=labels)
    for values, value in samples:
        family.add_metric([values[label] for label in labels], float(value))
    return family
