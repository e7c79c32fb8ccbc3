"""Noticing a card that has gone from under a run without anything saying that it failed.

HAMi never marks a card that has fallen off the bus. Its plugin panics at the next scan, and leaves its list as it was.
If it starts again, it lists the other cards.
"""

from collections.abc import Collection
from datetime import timedelta

from apps.fleet.models import Device, Node
from apps.health.models import DeviceHealth
from apps.health.standing import inventory_time, is_fresh
from apps.runtimes.kubernetes import hami

_SEVERAL_POSTS = timedelta(seconds=30)  # The agent posts every 15 seconds.
_ONE_EVENT = timedelta(minutes=10)  # HAMi's plugin falls within a minute of a card, but the news can be late.


def take_in(node: Node, devices: list[DeviceHealth]) -> None:
    at, cards = inventory_time(node), {device: device.card for device in devices if device.card}
    is_listed = any(card.present for card in cards.values()) or _lists_none_reliably(node)
    for device, card in cards.items():
        since = None
        is_missing = _has_fallen(device, card, cards) if card.present else is_listed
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


def _has_fallen(device: DeviceHealth, card: Device, all_cards: Collection[DeviceHealth]) -> bool:
    """HAMi's plugin is down, and the agent goes on reporting without a figure from a card that used to give some.

    A plugin is also down while it is upgraded, and an agent's container can lose its access to every card. So the agent
    must still read another card or, on a node with only one, have read that until now.
    """
    if card.withheld != Device.Excuse.PLUGIN_DOWN or device.reported_at is None:
        return False
    posted_at = device.node.watch.cards_at
    if posted_at is None or not is_fresh(posted_at) or posted_at - device.reported_at <= _SEVERAL_POSTS:
        return False
    if others := [each for each in all_cards if each != device and each.is_present]:
        return any(each.reported_at and posted_at - each.reported_at <= _SEVERAL_POSTS for each in others)
    return posted_at - device.reported_at < _ONE_EVENT
