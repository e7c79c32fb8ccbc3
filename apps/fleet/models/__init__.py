from apps.fleet.models.clusters import Cluster, ClusterQuerySet, MetricSource, stale_after
from apps.fleet.models.nodes import MAX_RESOURCE_NAME_LENGTH, NO_DRAIN, Device, Node, NodePool, NodeQuerySet
from apps.fleet.models.storage_classes import MAX_MONTHLY_RATE_CREDITS, StorageClass

__all__ = [
    "MAX_MONTHLY_RATE_CREDITS",
    "MAX_RESOURCE_NAME_LENGTH",
    "NO_DRAIN",
    "Cluster",
    "ClusterQuerySet",
    "Device",
    "MetricSource",
    "Node",
    "NodePool",
    "NodeQuerySet",
    "StorageClass",
    "stale_after",
]
