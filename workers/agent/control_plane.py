"""gShare, as a node's own programs call it."""

from dataclasses import asdict

from apps.runtimes.health import NodeHealth
from workers.common.control_plane import Connection


class ControlPlane(Connection):
    """Each call raises `ControlPlaneAway` or `Refused`, from `workers.common.control_plane`."""

    role = "agent"
    timeout_seconds = (5, 15)

    def post_health(self, health: NodeHealth) -> None:
        self._request("POST", "health", asdict(health))
