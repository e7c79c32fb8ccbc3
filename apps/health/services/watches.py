"""The rows that everything else hangs on, and their lock."""

from apps.fleet.models import Cluster, Device, Node
from apps.health.models import DeviceHealth, NodeWatch, Source
from apps.runtimes.kubernetes import hami


def lock_node(node_id: str) -> NodeWatch:
    """Become the one writer of the health of this node's devices."""
    return NodeWatch.objects.locked().get_or_create(node_id=node_id)[0]


def devices_of(node: Node) -> list[DeviceHealth]:
    """They share this one `node`, so that each sees what is done to it."""
    devices = list(node.device_healths.with_standing())
    for device in devices:
        device.node = node
    return devices


def watch_new_cards(cluster: Cluster) -> None:
    DeviceHealth.objects.bulk_create(
        DeviceHealth(
            id=card.pk,
            node_id=card.node_id,
            card=card,
            kind=DeviceHealth.Kind.GPU,
            name=card.uuid,
            resource=hami.SLOTS,
            reporter=Source.AGENT,
        )
        for card in Device.objects.filter(node__cluster=cluster, health=None)
    )


def of_card(card: Device) -> DeviceHealth:
    return DeviceHealth.objects.with_standing().get(card=card)
