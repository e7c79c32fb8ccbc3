"""Which NICs each resource has, and how they are. One thread writes it, and any number wait for its changes."""

import logging
import math
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from workers.device_plugin import sysfs
from workers.device_plugin.config import Resource
from workers.device_plugin.exporter import Exporter
from workers.device_plugin.sysfs import Nic

logger = logging.getLogger(__name__)

_GONE = "it has left the bus, or lost its driver"


@dataclass(frozen=True)
class Device:
    resource: str
    nic: Nic  # Without the facts that its selector keeps from the kubelet and from containers.
    asks_exporter: bool
    fault: str = ""


@dataclass(frozen=True)
class Snapshot:
    devices: tuple[Device, ...] = ()
    exporter_problem: str | None = None  # None if no device here depends on the exporter.

    def devices_of(self, resource: str) -> dict[str, Device]:
        return {device.nic.address: device for device in self.devices if device.resource == resource}


class Inventory:
    def __init__(self, resources: Sequence[Resource], sysfs_root: Path, exporter: Exporter) -> None:
        self.resources = resources
        self._sysfs_root = sysfs_root
        self._exporter = exporter
        self._owners: dict[str, str] = {}  # Each address's resource.
        self._failed_at: dict[str, float] = {}  # When each address was last seen unhealthy.
        self._changed = threading.Condition()
        self.snapshot = Snapshot()

    def discover(self) -> dict[str, Device]:
        """By address, those that are selected now."""
        return {nic.address: device for nic in sysfs.nics(self._sysfs_root) if (device := self._claim(nic))}

    def refresh(self) -> None:
        """A NIC that has left stays listed, as unhealthy: whoever was using it needs to be moved."""
        before = {device.nic.address: device for device in self.snapshot.devices}
        gone = {address: replace(device, fault=_GONE) for address, device in before.items()}
        found = self.discover()
        if watched := {address for address, device in found.items() if device.asks_exporter}:
            self._exporter.ask_about(watched)
        for address in watched & self._exporter.unhealthy:
            found[address] = replace(found[address], fault="AMD's exporter says so")
        devices = tuple(device for _, device in sorted((gone | found).items()))
        _log_changes(before, devices)
        self._failed_at |= {device.nic.address: time.monotonic() for device in devices if device.fault}
        with self._changed:
            self.snapshot = Snapshot(devices, self._exporter.problem if watched else None)
            self._changed.notify_all()

    def soundest_first(self, addresses: Iterable[str]) -> list[str]:
        """Those that have never failed, and then those that recovered longest ago."""
        return sorted(addresses, key=lambda address: (self._failed_at.get(address, -math.inf), address))

    def next_after(self, seen: Snapshot, *, timeout_seconds: float) -> Snapshot:
        """Wait for one that differs. If none comes, return the same."""
        with self._changed:
            self._changed.wait_for(lambda: self.snapshot != seen, timeout_seconds)
            return self.snapshot

    def _claim(self, nic: Nic) -> Device | None:
        """The first resource that selects it keeps it for good, or two pods could be given the same NIC."""
        for resource in self.resources:
            selector = next((each for each in resource.selectors if each.matches(nic)), None)
            if selector and self._owners.setdefault(nic.address, resource.name) == resource.name:
                numa_node = None if selector.excludes_topology else nic.numa_node
                offered = replace(nic, numa_node=numa_node, rdma=nic.rdma if selector.is_rdma else None)
                return Device(resource.name, offered, resource.asks_exporter)
        return None


def _log_changes(before: dict[str, Device], devices: Sequence[Device]) -> None:
    for device in devices:
        earlier = before.get(device.nic.address)
        if earlier and (earlier.resource, earlier.fault) == (device.resource, device.fault):
            continue
        if device.fault:
            logger.warning("%s of %s is unhealthy: %s.", device.nic.address, device.resource, device.fault)
        else:
            logger.info("%s of %s is healthy.", device.nic.address, device.resource)
