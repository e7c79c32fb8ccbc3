from apps.fleet.models.clusters import SHORTEST_SILENCE, Cluster, ClusterQuerySet, MetricSource, stale_after
from apps.fleet.models.nodes import MAX_RESOURCE_NAME_LENGTH, NO_DRAIN, Device, Node, NodePool

__all__ = [
    "MAX_RESOURCE_NAME_LENGTH",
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
