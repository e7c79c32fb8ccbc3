"""PromQL for hosts. An expression gives one series for each of node-exporter's instances."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from apps.metrics import expressions
from apps.metrics.prometheus import Prometheus
from apps.runtimes import exporters

LEAST_RATE_WINDOW = timedelta(minutes=3)  # A rate takes two samples, and scrapes may be a minute apart.
# What goes through a bridge, a tunnel, a bond or a partition also goes through one of these, and would count twice.
_NETWORK_CARDS = expressions.matching("device", "(eth|en|em|ib|wl|p[0-9]+p)[^.]*")
_WHOLE_DISKS = expressions.matching("device", "nvme[0-9]+n[0-9]+|(sd|vd|xvd)[a-z]+")
_WRITABLE_DISKS = expressions.matching("fstype", "ext[234]|xfs|btrfs|zfs")


@dataclass(frozen=True)
class HostQueries:
    prometheus: Prometheus
    window: timedelta
    instances: Collection[str] | None = None  # None is every host.

    def cpu_percent(self) -> str:
        idle = self._rate("node_cpu_seconds_total", expressions.equal("mode", "idle"))
        return f"clamp_min(100 - 100 * avg by (instance) ({idle}), 0)"

    def memory_percent(self) -> str:
        return self._percent_used("node_memory_MemAvailable_bytes", "node_memory_MemTotal_bytes")

    def disk_percent(self) -> str:
        """Of its fullest file system."""
        return self._percent_used("node_filesystem_avail_bytes", "node_filesystem_size_bytes", _WRITABLE_DISKS)

    def disk_bytes(self, verb: str) -> str:
        """Each second, "read" or "written"."""
        return self._over_devices(f"node_disk_{verb}_bytes_total", _WHOLE_DISKS)

    def network_bytes(self, verb: str) -> str:
        """Each second, to "receive" or to "transmit"."""
        return self._over_devices(f"node_network_{verb}_bytes_total", _NETWORK_CARDS)

    def _percent_used(self, free: str, size: str, *matchers: str) -> str:
        free, size = (f"avg_over_time({self._range(name, self.window, *matchers)})" for name in (free, size))
        return f"max by (instance) (100 - 100 * {free} / ({size} > 0))"

    def _over_devices(self, name: str, devices: str) -> str:
        return f"sum by (instance) (max by (instance, device) ({self._rate(name, devices)}))"

    def _rate(self, name: str, *matchers: str) -> str:
        return f"rate({self._range(name, max(self.window, LEAST_RATE_WINDOW), *matchers)})"

    def _range(self, name: str, window: timedelta, *matchers: str) -> str:
        picking = [] if self.instances is None else [expressions.one_of("instance", self.instances)]
        return over(self.prometheus.select(name, *picking, *matchers), window)


def instances_of(prometheus: Prometheus, node_name: str, *, at: datetime, within: timedelta) -> list[str]:
    """An instance is usually an address, so the node is looked for under every label that may name it."""
    matchers = [expressions.equal(label, node_name) for label in ("nodename", *exporters.NODE_LABELS)]
    matchers.append(expressions.matching("instance", f"{expressions.escape_regex(node_name)}(:[0-9]+)?"))
    seen = (f"last_over_time({over(prometheus.select('node_uname_info', each), within)})" for each in matchers)
    found = prometheus.instant(f"group by (instance) ({' or '.join(seen)})", at=at)
    return [series.labels.get("instance", "") for series in found]


def over(selector: str, window: timedelta) -> str:
    return f"{selector}[{window.total_seconds():.0f}s]"
