"""gShare, as the operator calls it. `apps.clusters.api.operator` is the other end."""

from dataclasses import asdict

from apps.runtimes.protocol import Report
from workers.common.control_plane import Connection


class ControlPlane(Connection):
    role = "operator"
    timeout_seconds = (5, 60)  # A large cluster's first report takes a while.

    def node_selector(self) -> str:
        match self._request("GET", "settings"):
            case {"node_selector": str(selector)}:
                return selector
        raise self._not_gshare()

    def post_report(self, report: Report, *, cluster_uid: str) -> None:
        nodes = [asdict(node) for node in report.nodes]
        self._request("POST", "report", {"cluster_uid": cluster_uid, "observed_at": report.observed_at, "nodes": nodes})

    def post_hints(self, run_ids: list[str]) -> None:
        self._request("POST", "hints", {"run_ids": run_ids})
