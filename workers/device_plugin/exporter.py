"""What AMD's metrics exporter has said of each NIC. Its silence changes nobody's health."""

import logging
from collections.abc import Set
from pathlib import Path

from workers.common.jobs import Outages
from workers.device_plugin.rpc import CallFailed, Package
from workers.device_plugin.sysfs import pci_address

logger = logging.getLogger(__name__)

SOCKET = Path("/var/lib/amd-metrics-exporter/amdnic_device_metrics_exporter_grpc.socket")
MAX_PROBLEM_LENGTH = 400

_LIST = Package(
    "nicmetricssvc",
    Empty={},
    NICStateResponse={1: "repeated NICState states"},
    NICState={1: "string Device", 2: "string Health"},
).method("MetricsService", "List", "Empty", "NICStateResponse")


class Exporter:
    """`memory` is a file of the unhealthy addresses, so that a restart during an outage does not heal them."""

    def __init__(self, socket: Path, memory: Path, *, timeout_seconds: float = 5) -> None:
        self._socket = socket
        self._memory = memory
        self._timeout_seconds = timeout_seconds
        self._outages = Outages()
        self._unlisted: Set[str] = set()
        self.unhealthy = self._recall()
        self.problem = ""  # Why it did not answer last time.

    def ask_about(self, addresses: Set[str]) -> None:
        try:
            states = _LIST.call(self._socket, timeout_seconds=self._timeout_seconds).states
        except CallFailed as error:
            self.problem = str(error)[:MAX_PROBLEM_LENGTH].rstrip(".") + "."
            outage = CallFailed(f"AMD's exporter is away, so NICs keep their last known health: {self.problem}")
            self._outages.note_failure("health", "AMD's exporter", outage)
            return
        self.problem = ""
        self._outages.note_success("health")
        verdicts = [(pci_address(state.Device) or "", state.Health.strip().lower()) for state in states]
        listed = {address for address, _ in verdicts}
        failed = {address for address, health in verdicts if health != "healthy"}
        self._remember((self.unhealthy - listed) | (failed & addresses))
        for address in sorted(addresses - listed - self._unlisted):
            logger.warning("AMD's exporter does not list %s, which keeps its last known health.", address)
        self._unlisted = addresses - listed

    def _recall(self) -> set[str]:
        try:
            return set(self._memory.read_text(errors="replace").split())
        except FileNotFoundError:
            return set()
        except OSError as error:
            logger.warning("The last known health cannot be read from %s: %s.", self._memory, error.strerror)
            return set()

    def _remember(self, unhealthy: set[str]) -> None:
        if unhealthy == self.unhealthy:
            return
        self.unhealthy = unhealthy
        draft = self._memory.with_suffix(".new")
        try:
            self._memory.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text("".join(f"{address}\n" for address in sorted(unhealthy)))
            draft.replace(self._memory)
        except OSError as error:
            logger.warning("The last known health cannot be kept in %s: %s.", self._memory, error.strerror)
