"""Noticing a card that has gone from under a run without anything saying that it failed.

HAMi never marks a card that has fallen off the bus. Its plugin panics at the next scan, and leaves its list as it was.
If it starts again, it lists the other cards.
"""

from datetime import timedelta

from apps.fleet.models import Device, Node
from apps.health.models import DeviceHealth
from apps.health.standing import inventory_time, is_fresh
from apps.runtimes.kubernetes import hami

_SEVERAL_POSTS = timedelta(seconds=30)  # The agent posts every 15 seconds.


def take_in(node: Node, devices: list[DeviceHealth]) -> None:
    at, cards = inventory_time(node), {device: device.card for device in devices if device.card}
    is_listed = any(card.present for card in cards.values()) or _lists_none_reliably(node)
    for device, card in cards.items():
        since = None
        is_missing = _is_unreadable(device, card) if card.present else is_listed
        has_failed = device.fault and device.fault.failed_at
        if at and is_missing and not has_failed and (device.missing_since or card.reserved_slots):
            # While the agent or DCGM still reads it, it is only the list that is wrong.
            since = max(filter(None, [device.missing_since or at, device.reported_at, device.dcgm_quiet_at]))
        if since != device.missing_since:
            device.missing_since = since
            device.save(update_fields=["missing_since"])


def _lists_none_reliably(node: Node) -> bool:
    """Not if this machine's driver is silent, or if the kubelet counts cards that HAMi's annotation has lost."""
    if node.cluster.is_local:
        return bool(node.cuda_version)
    return not node.resources.get(hami.SLOTS, {}).get("allocatable")


def _is_unreadable(device: DeviceHealth, card: Device) -> bool:
    """HAMi's plugin is down, and the agent goes on reporting without a figure from a card that used to give some."""
    if card.withheld != Device.Excuse.PLUGIN_DOWN or device.reported_at is None:
        return False
    posted_at = device.node.watch.cards_at
    return posted_at is not None and is_fresh(posted_at) and posted_at - device.reported_at > _SEVERAL_POSTS
