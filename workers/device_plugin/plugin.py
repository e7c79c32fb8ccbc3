"""Three jobs, a thread each, so that a slow exporter, kubelet or gShare holds up neither of the others."""

import time
from collections.abc import Iterator
from pathlib import Path

from workers.common.jobs import Jobs
from workers.common.outages import Outages
from workers.device_plugin.endpoint import Endpoint
from workers.device_plugin.inventory import Inventory
from workers.device_plugin.pace import Pace
from workers.device_plugin.reporter import Reporter
from workers.device_plugin.rpc import CallFailed
from workers.device_plugin.service import Service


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
        try:
            return self._jobs.run([self._poll, self._stay_registered, *self._reporting])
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
