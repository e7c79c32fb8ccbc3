"""PromQL for pods. Unless it says otherwise, an expression gives one series for each namespace and pod."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from apps.metrics import expressions
from apps.metrics.prometheus import Prometheus
from apps.monitoring import scraped
from apps.monitoring.console.host_queries import LEAST_RATE_WINDOW, over

_POD = "namespace, pod"
_SAMPLES_FOR_RANKING = 120


@dataclass(frozen=True)
class PodQueries:
    prometheus: Prometheus
    window: timedelta
    node_name: str | None

    def by_phase(self) -> str:
        """One series for each `phase`."""
        phases = f"max by ({_POD}, phase) ({self._state('kube_pod_status_phase')})"
        return f"sum by (phase) ({self._on_node(phases)})"

    def restarts(self) -> str:
        """Since each pod was made. An increase would miss those that fall between a long range's samples."""
        return self._on_node(f"sum by ({_POD}) (max by ({_POD}, container) ({self._state(scraped.POD_RESTARTS)}))")

    def network_bytes(self) -> str:
        """Each second, both ways. A pod on the host's network reports all of the host's traffic, and is left out."""
        on_host = self._state("kube_pod_info", expressions.equal("host_network", "true"))
        return f"{self._traffic(scraped.POD_NETWORK, 'interface')} unless on ({_POD}) {on_host}"

    def disk_bytes(self) -> str:
        """Each second, read and written. The pod's own cgroup has no container, and would count them twice."""
        return self._traffic(scraped.POD_DISK, "container, device", 'container!=""')

    def _traffic(self, names: tuple[str, str], apart: str, *matchers: str) -> str:
        def total(name: str) -> str:
            series = over(self.prometheus.select(name, 'pod!=""', *matchers), max(self.window, LEAST_RATE_WINDOW))
            return f"sum by ({_POD}) (max by ({_POD}, {apart}) (rate({series})))"

        return self._on_node(f"({' + '.join(map(total, names))})")

    def _on_node(self, expression: str) -> str:
        if self.node_name is None:
            return expression
        prefixed = self._state("kube_pod_info", expressions.equal("exported_node", self.node_name))
        unprefixed = expressions.equal("exported_node", ""), expressions.equal("node", self.node_name)
        return f"({expression} and on ({_POD}) ({prefixed} or {self._state('kube_pod_info', *unprefixed)}))"

    def _state(self, name: str, *matchers: str) -> str:
        """From kube-state-metrics."""
        series = f"last_over_time({over(self.prometheus.select(name, *matchers), self.window)})"
        for label in ("namespace", "pod"):  # Where the scrape has taken these for the exporter's, a pod's are prefixed.
            series = f'label_replace({series}, "{label}", "$1", "exported_{label}", "(.+)")'
        return series


def highest(expression: str, count: int, *, during: timedelta, until: datetime) -> str:
    """The pods with the highest peaks, and the same ones all along: a plain `topk` chooses anew at each step."""
    seconds, pinned = round(during.total_seconds()), f"@ {until.timestamp():.0f}"
    peaks = f"max_over_time(({expression})[{seconds}s:{seconds // _SAMPLES_FOR_RANKING}s] {pinned})"
    return f"({expression}) and on ({_POD}) topk({count}, {peaks})"
