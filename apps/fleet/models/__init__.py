from apps.fleet.models.clusters import SHORTEST_SILENCE, Cluster, ClusterQuerySet, MetricSource, stale_after
from apps.fleet.models.nodes import NO_DRAIN, Device, Node, NodePool

__all__ = [
    "NO_DRAIN",
    "SHORTEST_SILENCE",
    "Cluster",
    "ClusterQuerySet",
    "Device",
    "MetricSource",
    "Node",
    "NodePool",
    "stale_after",
]
