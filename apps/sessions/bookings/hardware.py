"""Nodes and cards, as decisions about bookings see them."""

import math
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

from django.db.models import Q
from django.utils import timezone

from apps.fleet.models import Device, Node
from apps.scheduling.snapshot import WHOLE_CARD, Card, Machine


def machines(node_ids: Collection[str]) -> list[Machine]:
    """With only what others' pods use. What passes in minutes, such as a silent cluster, does not show."""
    cards = defaultdict(list)
    for device in Device.objects.filter(node__in=node_ids, present=True).select_related("offering"):
        is_healthy = device.healthy or device.withheld == Device.Excuse.PLUGIN_DOWN
        card = Card(
            id=device.pk,
            model=device.offering.gpu_model,
            slots=device.slots,
            healthy=is_healthy and not device.fenced,
            used_memory_milli=math.ceil(WHOLE_CARD * device.foreign_memory_mib / max(device.memory_mib, 1)),
            used_cores_milli=device.foreign_cores_percent * WHOLE_CARD // 100,
            used_slots=device.foreign_slots,
        )
        cards[device.node_id].append(card)
    return [
        Machine(
            id=node.pk,
            name=node.name,
            cluster=node.cluster_id,
            cpu_millis=node.cpu_millis,
            memory_mib=node.memory_mib,
            cards=tuple(cards[node.pk]),
            used_cpu_millis=node.foreign_cpu_millis,
            used_memory_mib=node.foreign_memory_mib,
            available=node.present
            and node.online
            and node.schedulable
            and not (node.cordoned or node.cluster.retired_at),
            tenant=node.pool.tenant_id if node.pool else None,
        )
        for node in Node.objects.filter(pk__in=node_ids).select_related("pool", "cluster")
    ]


def closing_times() -> dict[str, datetime]:
    """From when nodes are closed for an unknown time. A drained one stays cordoned, and some have gone for good."""
    closing = Node.objects.filter(Q(drain_at__isnull=False) | Q(deleted=True) | Q(cluster__retired_at__isnull=False))
    return {node.pk: closing_time(node) for node in closing.only("drain_at", "drain_mode")}


def closing_time(node: Node) -> datetime:
    """One whose drain will terminate what runs on it takes no new sessions, however far off that is."""
    return node.drain_at if node.drain_at and node.drain_mode != Node.DrainMode.TERMINATE else timezone.now()
