"""What the monitoring page is looking at: a cluster, perhaps one of its nodes, and a range of time."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import QuerySet

from apps.fleet.models import Cluster, Device, Node

RANGES = {
    "1h": ("Last hour", timedelta(hours=1)),
    "6h": ("Last 6 hours", timedelta(hours=6)),
    "24h": ("Last 24 hours", timedelta(hours=24)),
    "7d": ("Last 7 days", timedelta(days=7)),
    "30d": ("Last 30 days", timedelta(days=30)),
}


@dataclass(frozen=True)
class Scope:
    cluster: Cluster
    node: Node | None
    duration: timedelta

    @property
    def nodes(self) -> QuerySet[Node]:
        nodes = self.cluster.nodes.filter(deleted=False)
        return nodes.filter(pk=self.node.pk) if self.node else nodes

    @property
    def cards(self) -> QuerySet[Device]:
        return Device.objects.filter(node__in=self.nodes, present=True).order_by("node__name", "index")
