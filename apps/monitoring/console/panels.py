"""The monitoring page's charts. The browser names one of these, and never sends a query."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from apps.core.charts import units
from apps.core.charts.chart import COLOURS
from apps.metrics.prometheus import Prometheus
from apps.monitoring.console import host_queries, pod_queries
from apps.monitoring.console.card_queries import CARD_LABEL, CardQueries
from apps.monitoring.console.host_queries import HostQueries
from apps.monitoring.console.pod_queries import PodQueries
from apps.monitoring.console.scope import Scope

MOST_LINES = len(COLOURS)

_DCGM = "dcgm-exporter"
_DCGM_OR_HAMI = "dcgm-exporter or HAMi's monitor"
_NODE_EXPORTER = "node-exporter"
_KUBE_STATE = "kube-state-metrics"


class Query(NamedTuple):
    promql: str
    label_of: Callable[[Mapping[str, str]], str]  # Names the line for a series, given its labels.


@dataclass(frozen=True)
class Subject:
    """Writes the queries for one scope. However large that is, they give only a few series."""

    prometheus: Prometheus
    scope: Scope
    window: timedelta
    until: datetime

    def each_card(self, expression: Callable[[CardQueries], str]) -> list[Query]:
        names = self._card_names
        if 0 < len(names) <= MOST_LINES:
            return [Query(expression(self._cards), lambda labels: names.get(labels[CARD_LABEL], labels[CARD_LABEL]))]
        return _spread(expression(self._cards), "card")

    def xids(self) -> list[Query]:
        xid = self._cards.xid()
        return [
            _named("Any Xid", f"sum({xid} > bool 0) or 0 * count({self._cards.temperature()})"),
            Query(f'count_values("xid", {xid} > 0)', lambda labels: f"Xid {labels['xid']}"),
        ]

    def each_host(self, expression: Callable[[HostQueries], str]) -> list[Query]:
        if node := self.scope.node:
            return [_named(node.name, f"max({expression(self._hosts)})")]
        return _spread(expression(self._hosts), "host")

    def traffic(self, expression: Callable[[HostQueries, str], str], **labels: str) -> list[Query]:
        total = "max" if self.scope.node else "sum"  # A node's instances are all the same machine.
        return [_named(label, f"{total}({expression(self._hosts, verb)})") for verb, label in labels.items()]

    def pods(self) -> list[Query]:
        return [Query(self._pods.by_phase(), lambda labels: labels.get("phase", "Unknown"))]

    def restarts(self) -> list[Query]:
        restarts = self._pods.restarts()
        return [_named("All pods", f"sum({restarts})"), *self._highest_pods(f"{restarts} > 0", MOST_LINES - 1)]

    def busiest_pods(self, expression: Callable[[PodQueries], str]) -> list[Query]:
        return self._highest_pods(expression(self._pods), MOST_LINES)

    def _highest_pods(self, expression: str, count: int) -> list[Query]:
        highest = pod_queries.highest(expression, count, during=self.scope.duration, until=self.until)
        return [Query(highest, lambda labels: f"{labels.get('namespace', '')}/{labels.get('pod', '')}")]

    @property
    def _pods(self) -> PodQueries:
        return PodQueries(self.prometheus, self.window, self.scope.node.name if self.scope.node else None)

    @cached_property
    def _card_names(self) -> dict[str, str]:
        """By UUID. Of a whole cluster's cards, only enough to tell whether each can have a line."""
        cards = self.scope.cards.values_list("uuid", "node__name", "index")
        if self.scope.node:
            return {uuid: f"Card {index}" for uuid, _, index in cards}
        return {uuid: f"{node} #{index}" for uuid, node, index in cards[: MOST_LINES + 1]}

    @cached_property
    def _cards(self) -> CardQueries:
        are_all_named = self.scope.node or 0 < len(self._card_names) <= MOST_LINES
        return CardQueries(self.prometheus, self.window, list(self._card_names) if are_all_named else None)

    @cached_property
    def _hosts(self) -> HostQueries:
        if (node := self.scope.node) is None:
            return HostQueries(self.prometheus, self.window)
        instances = host_queries.instances_of(self.prometheus, node.name, at=self.until, within=self.scope.duration)
        return HostQueries(self.prometheus, self.window, instances)


def _named(label: str, promql: str) -> Query:
    return Query(promql, lambda _: label)


def _spread(expression: str, noun: str) -> list[Query]:
    labels = {"avg": "Mean", "max": f"Highest {noun}", "min": f"Lowest {noun}"}
    return [_named(label, f"{aggregation}({expression})") for aggregation, label in labels.items()]


@dataclass(frozen=True)
class Panel:
    name: str
    title: str
    unit: units.Unit
    exporter: str  # What Prometheus has to scrape for it.
    queries: Callable[[Subject], list[Query]]
    note: str = ""


def _of_cards(name: str, title: str, unit: units.Unit, exporter: str, of: Callable[[CardQueries], str]) -> Panel:
    return Panel(name, title, unit, exporter, lambda subject: subject.each_card(of))


def _of_hosts(name: str, title: str, of: Callable[[HostQueries], str], note: str = "") -> Panel:
    return Panel(name, title, units.PERCENT, _NODE_EXPORTER, lambda subject: subject.each_host(of), note)


def _of_traffic(name: str, title: str, of: Callable[[HostQueries, str], str], **labels: str) -> Panel:
    return Panel(name, title, units.BYTES_PER_SECOND, _NODE_EXPORTER, lambda subject: subject.traffic(of, **labels))


def _of_pods(name: str, title: str, of: Callable[[PodQueries], str], meaning: str) -> Panel:
    note = f"{meaning}, of the {MOST_LINES} busiest pods."
    return Panel(name, title, units.BYTES_PER_SECOND, "cAdvisor", lambda subject: subject.busiest_pods(of), note)


SECTIONS = {
    "GPUs": [
        _of_cards("gpu-utilization", "GPU utilization", units.PERCENT, _DCGM_OR_HAMI, CardQueries.utilization),
        _of_cards("gpu-memory", "GPU memory used", units.BYTES, _DCGM_OR_HAMI, CardQueries.memory_bytes),
        _of_cards("gpu-temperature", "Temperature", units.CELSIUS, _DCGM, CardQueries.temperature),
        _of_cards("gpu-power", "Power", units.WATTS, _DCGM, CardQueries.power),
        _of_cards("gpu-sm-clock", "SM clock", units.MEGAHERTZ, _DCGM, CardQueries.sm_clock),
        _of_cards("gpu-memory-clock", "Memory clock", units.MEGAHERTZ, _DCGM, CardQueries.memory_clock),
        Panel("gpu-xids", "Cards with an Xid", units.COUNT, _DCGM, Subject.xids, "A code stays after recovery."),
    ],
    "Hosts": [
        _of_hosts("host-cpu", "CPU", HostQueries.cpu_percent),
        _of_hosts("host-memory", "Memory used", HostQueries.memory_percent),
        _of_hosts("host-disk", "Disk space used", HostQueries.disk_percent, "Of a host's fullest file system."),
        _of_traffic("host-disk-traffic", "Disk traffic", HostQueries.disk_bytes, read="Read", written="Written"),
        _of_traffic("host-network", "Network", HostQueries.network_bytes, receive="Received", transmit="Sent"),
    ],
    "Pods": [
        Panel("pods", "Pods", units.COUNT, _KUBE_STATE, Subject.pods),
        Panel("pod-restarts", "Restarts", units.COUNT, _KUBE_STATE, Subject.restarts, "Since each pod was made."),
        _of_pods("pod-network", "Pods' network", PodQueries.network_bytes, "Received and sent"),
        _of_pods("pod-disk-traffic", "Pods' disk traffic", PodQueries.disk_bytes, "Read and written"),
    ],
}
PANELS = {panel.name: panel for panels in SECTIONS.values() for panel in panels}
