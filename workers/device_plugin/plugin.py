"""Three jobs, a thread each, so that a slow exporter, kubelet or gShare holds up neither of the others."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from apps.runtimes.health import NodeHealth, PluginDevice
from workers.agent.control_plane import ControlPlane
from workers.common.control_plane import ControlPlaneAway, Refused
from workers.common.jobs import STUCK_AFTER_SECONDS, Jobs, Outages
from workers.device_plugin import kubelet_api
from workers.device_plugin.endpoint import Endpoint
from workers.device_plugin.inventory import Device, Inventory
from workers.device_plugin.rpc import CallFailed
from workers.device_plugin.service import Service

_KUBELET_TIMEOUT_SECONDS = 3


@dataclass(frozen=True)
class Pace:
    poll_seconds: float = 5  # Of sysfs and the exporter.
    registration_seconds: float = 1
    watch_due_seconds: float = 5  # From registering until the kubelet should be watching.
    holders_seconds: float = 5
    repeat_report_seconds: float = 20  # With a slow look for the holders, still under 30 s.
    first_retry_seconds: float = 1
    longest_retry_seconds: float = 15


class Reporter:
    """Tells gShare how each NIC is, and which pod has it."""

    def __init__(
        self, node: str, control_plane: ControlPlane, inventory: Inventory, *, kubelet_dir: Path, pace: Pace
    ) -> None:
        self._node = node
        self._control_plane = control_plane
        self._inventory = inventory
        self._pace = pace
        self._socket = kubelet_dir / kubelet_api.POD_RESOURCES_SOCKET
        self._outages = Outages()
        self._holders: dict[tuple[str, str], tuple[str, str]] = {}  # Namespace and pod, by resource and address.

    def keep_reporting(self) -> Iterator[None]:
        """A job. It starts again after a failure, and so with a post."""
        snapshot, posted, repeat_at = self._inventory.snapshot, None, -math.inf
        while True:
            if snapshot.devices:
                self._look_up_holders()
            news = tuple(map(self._described, snapshot.devices)), snapshot.exporter_problem
            if news != posted or time.monotonic() >= repeat_at:
                posted, repeat_at = news, time.monotonic() + self._pace.repeat_report_seconds
                self._post(*news)
            yield
            snapshot = self._inventory.next_after(snapshot, timeout_seconds=self._pace.holders_seconds)

    def _post(self, devices: tuple[PluginDevice, ...], exporter_problem: str | None) -> None:
        health = NodeHealth(self._node, datetime.now(UTC), plugin_devices=devices, exporter_problem=exporter_problem)
        try:
            self._control_plane.post_health(health)
        except Refused as refusal:
            # The agent exits at this. A plugin that did would take the node's NICs with it.
            raise ControlPlaneAway(str(refusal)) from refusal

    def _described(self, device: Device) -> PluginDevice:
        namespace, pod = self._holders.get((device.resource, device.nic.address), ("", ""))
        return PluginDevice(device.resource, device.nic.address, not device.fault, namespace, pod)

    def _look_up_holders(self) -> None:
        """Pods outlive a kubelet's restart, so its silence leaves them as they were."""
        try:
            pods = kubelet_api.LIST_PODS.call(self._socket, timeout_seconds=_KUBELET_TIMEOUT_SECONDS).pod_resources
        except CallFailed as error:
            outage = CallFailed(f"The kubelet does not say which pod has which NIC: {error}.")
            self._outages.note_failure("holders", "The kubelet's list of pods", outage)
            return
        self._outages.note_success("holders")
        self._holders = {
            (devices.resource_name, address): (pod.namespace, pod.name)
            for pod in pods
            for container in pod.containers
            for devices in container.devices
            for address in devices.device_ids
        }


class Plugin:
    def __init__(
        self, inventory: Inventory, reporter: Reporter | None, *, kubelet_dir: Path, host_dev: Path, pace: Pace
    ) -> None:
        self._inventory = inventory
        self._reporting = [reporter.keep_reporting] if reporter else []
        self._pace = pace
        services = [Service(resource.name, inventory, host_dev) for resource in inventory.resources]
        self._endpoints = [Endpoint(each, kubelet_dir, watch_due_seconds=pace.watch_due_seconds) for each in services]
        self._jobs = Jobs(
            "device plugin",
            first_retry_seconds=pace.first_retry_seconds,
            longest_retry_seconds=pace.longest_retry_seconds,
        )

    def run(self) -> bool:
        """Work until stopped, or return False if a job breaks."""
        self._inventory.refresh()  # First, so that the kubelet never hears that a failed NIC is healthy.
        is_polled_often = self._pace.poll_seconds < STUCK_AFTER_SECONDS / 2
        vital = [self._stay_registered, self._poll] if is_polled_often else [self._stay_registered]
        try:
            return self._jobs.run([self._poll, self._stay_registered, *self._reporting], vital=vital)
        finally:
            for endpoint in self._endpoints:
                endpoint.close()

    def stop(self) -> None:
        self._jobs.stop()

    def _poll(self) -> Iterator[None]:
        while True:
            time.sleep(self._pace.poll_seconds)
            yield
            self._inventory.refresh()

    def _stay_registered(self) -> Iterator[None]:
        outages = Outages()
        while True:
            for endpoint in self._endpoints:
                try:
                    endpoint.stay_registered()
                    outages.note_success(endpoint.resource)
                except CallFailed as error:
                    outage = CallFailed(f"{endpoint.resource} cannot be registered: {error}.")
                    outages.note_failure(endpoint.resource, "The kubelet", outage)
            time.sleep(self._pace.registration_seconds)
            yield
