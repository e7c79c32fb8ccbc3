"""What a node's labels and counts say of devices that nothing else names.

One failed NIC can show in the device plugin's report, in a label and as a gap. Only the first of these counts.
"""

from collections import Counter
from datetime import datetime
from typing import Any

from apps.fleet.models import Node
from apps.health.models import DeviceHealth, Source
from apps.health.standing import inventory_time, is_fresh


def shows_trouble(resources: dict[str, Any], labelled_devices: list[dict[str, Any]]) -> bool:
    has_gap = any(counts["allocatable"] < counts["capacity"] for counts in resources.values())
    return has_gap or not all(device["healthy"] for device in labelled_devices)


def take_in(node: Node, devices: list[DeviceHealth]) -> None:
    """Rows are made when first needed, and `devices` is kept in step."""
    if at := inventory_time(node):
        _take_in_labels(node, devices, at)
        _take_in_gaps(node, devices, at)


def _take_in_labels(node: Node, devices: list[DeviceHealth], at: datetime) -> None:
    named = {device.kind for device in devices if device.reporter == Source.PLUGIN and device.is_listed}
    if named and not is_fresh(node.watch.plugin_at):
        named = set()
    labels = {(d["kind"], d["id"]): d["healthy"] for d in node.labelled_devices if d["kind"] not in named}
    known = {(device.kind, device.name): device for device in devices if device.reporter == Source.LABEL}
    for (kind, name), healthy in labels.items():
        if not healthy and (kind, name) not in known:
            known[kind, name] = DeviceHealth(
                node=node, kind=kind, name=name, resource=f"amd.com/{kind}", reporter=Source.LABEL
            )
            devices.append(known[kind, name])
    for key, device in known.items():
        counts = node.resources.get(device.resource)
        if key in labels:
            _note(device, at, is_failing=not labels[key])
        elif counts and counts["allocatable"] >= counts["capacity"] > 0:  # A missing label alone is no news.
            _note(device, at, is_failing=False)


def _take_in_gaps(node: Node, devices: list[DeviceHealth], at: datetime) -> None:
    known = {device.name: device for device in devices if device.reporter == Source.KUBELET}
    explained: Counter[str] = Counter()
    for device in devices:
        if device.reporter != Source.KUBELET and _has_failed(device):
            explained[device.resource] += device.card.slots if device.card else 1
    for name, counts in node.resources.items():
        has_gap = counts["capacity"] - counts["allocatable"] > explained[name]
        if has_gap and name not in known:
            known[name] = DeviceHealth(
                node=node, kind=DeviceHealth.Kind.UNNAMED, name=name, resource=name, reporter=Source.KUBELET
            )
            devices.append(known[name])
        if name not in known or not counts["capacity"]:  # The kubelet zeroes both some minutes after a plugin dies.
            continue
        if has_gap or known[name].faults.exists() or known[name].history.exists():
            _note(known[name], at, is_failing=has_gap)
        else:  # It closed, or was explained, before it came to anything.
            devices.remove(known[name])
            known[name].delete()


def _has_failed(device: DeviceHealth) -> bool:
    if not (device.is_present or device.needs_cordon):  # It has been replaced.
        return False
    card = device.card
    is_flagged = card is not None and card.present and not (card.healthy or card.withheld)
    return bool(is_flagged or (device.is_listed and device.failing_since) or (device.fault and device.fault.failed_at))


def _note(device: DeviceHealth, at: datetime, *, is_failing: bool) -> None:
    device.reported_at, device.failing_since = at, (device.failing_since or at) if is_failing else None
    device.save()
