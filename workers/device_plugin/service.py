"""The calls that the kubelet makes about one resource."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import grpc

from workers.device_plugin.inventory import Device, Inventory
from workers.device_plugin.kubelet_api import ALLOCATE, GET_OPTIONS, HEALTHY, LIST_AND_WATCH, OPTIONS, PREFER, UNHEALTHY
from workers.device_plugin.rpc import Message
from workers.device_plugin.sysfs import Nic

logger = logging.getLogger(__name__)

_HANG_UP_NOTICED_SECONDS = 0.25


class Service:
    def __init__(self, resource: str, inventory: Inventory, host_dev: Path) -> None:
        self.resource = resource
        self._inventory = inventory
        self._host_dev = host_dev
        self._watches: set[grpc.ServicerContext] = set()

    @property
    def is_watched(self) -> bool:
        return bool(self._watches)

    @property
    def devices(self) -> dict[str, Device]:
        return self._inventory.snapshot.devices_of(self.resource)

    def handlers(self) -> list[grpc.GenericRpcHandler]:
        return [
            GET_OPTIONS.answered_by(lambda _request, _context: GET_OPTIONS.response(**OPTIONS)),
            LIST_AND_WATCH.streamed_by(self._list_and_watch),
            PREFER.answered_by(self._prefer),
            ALLOCATE.answered_by(self._allocate),
        ]

    def _list_and_watch(self, _request: Message, context: grpc.ServicerContext) -> Iterator[Message]:
        self._watches.add(context)
        if not context.add_callback(lambda: self._watches.discard(context)):
            self._watches.discard(context)  # It has hung up already.
        snapshot, sent = self._inventory.snapshot, None
        while context.is_active():
            if (devices := snapshot.devices_of(self.resource)) != sent:
                yield LIST_AND_WATCH.response(devices=map(_listed, devices.values()))
                sent = devices
            snapshot = self._inventory.next_after(snapshot, timeout_seconds=_HANG_UP_NOTICED_SECONDS)

    def _prefer(self, request: Message, _context: grpc.ServicerContext) -> Message:
        """Left to itself, the kubelet could give a session the very NIC that it was moved off, once that recovers."""
        choices = []
        for each in request.container_requests:
            others = self._inventory.soundest_first(set(each.available_deviceIDs) - set(each.must_include_deviceIDs))
            choices.append({"deviceIDs": [*each.must_include_deviceIDs, *others][: each.allocation_size]})
        return PREFER.response(container_responses=choices)

    def _allocate(self, request: Message, context: grpc.ServicerContext) -> Message:
        devices = self.devices
        for address in (address for each in request.container_requests for address in each.devices_ids):
            if address not in devices:
                context.abort(grpc.StatusCode.NOT_FOUND, f"{address} is no device of {self.resource}.")
            if fault := devices[address].fault:  # The kubelet chose it just before it heard.
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"{address} is unhealthy: {fault}.")
        wanted = [[devices[address].nic for address in sorted(each.devices_ids)] for each in request.container_requests]
        return ALLOCATE.response(container_responses=map(self._hand_over, wanted))

    def _hand_over(self, nics: list[Nic]) -> dict[str, object]:
        logger.info("Handing %s to a container.", ", ".join(nic.address for nic in nics))
        variables = _environment(self.resource, nics)
        return {
            "envs": [{"key": name, "value": value} for name, value in variables.items()],
            "devices": [
                {"container_path": f"/dev/{file}", "host_path": str(self._host_dev / file), "permissions": "rw"}
                for file in _device_files(nics)
            ],
        }


def _listed(device: Device) -> dict[str, object]:
    numa_node = device.nic.numa_node
    return {
        "ID": device.nic.address,
        "health": UNHEALTHY if device.fault else HEALTHY,
        "topology": None if numa_node is None else {"nodes": [{"ID": numa_node}]},
    }


def _device_files(nics: Sequence[Nic]) -> list[str]:
    """Relative to /dev, and each only once: NICs share some."""
    return sorted(
        {file for nic in nics for kinds in _files(nic).values() for files in kinds.values() for file in files}
    )


def _environment(resource: str, nics: Sequence[Nic]) -> dict[str, str]:
    """The variables are those of the SR-IOV plugin, on which AMD's is built."""
    variable = "PCIDEVICE_" + re.sub(r"[./]", "_", resource).upper()
    return {
        variable: ",".join(nic.address for nic in nics),
        f"{variable}_INFO": json.dumps({nic.address: _info(nic) for nic in nics}, separators=(",", ":")),
    }


def _files(nic: Nic) -> dict[str, dict[str, list[str]]]:
    """By the section and key under which a container is told of them."""
    sections = {}
    if rdma := nic.rdma:
        kinds = {"uverbs": rdma.uverbs, "umad": rdma.umad, "rdma_cm": rdma.rdma_cm}
        sections["rdma"] = {kind: [f"infiniband/{name}" for name in names] for kind, names in kinds.items() if names}
    if nic.vfio_group:
        sections["vfio"] = {"mount": ["vfio/vfio"], "dev-mount": [f"vfio/{nic.vfio_group}"]}
    return sections


def _info(nic: Nic) -> dict[str, dict[str, str]]:
    info = {"generic": {"deviceID": nic.address}}
    for section, kinds in _files(nic).items():
        info[section] = {kind: ",".join(f"/dev/{file}" for file in files) for kind, files in kinds.items()}
    if nic.rdma:
        info["rdma"]["rdma_dev"] = nic.rdma.name
    return info
