"""gShare, as a node's own programs call it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from apps.runtimes.health import NodeHealth
from apps.runtimes.live import Sample
from workers.common.control_plane import Connection


@dataclass(frozen=True)
class SessionPod:
    """gShare says which pods are its runs, so that the agent needs no right to the Kubernetes API or to pods' files."""

    run_id: str
    pod_uid: str
    card_uuids: tuple[str, ...] = ()


class ControlPlane(Connection):
    """Each call raises `ControlPlaneAway` or `Refused`, from `workers.common.control_plane`."""

    role = "agent"
    timeout_seconds = (5, 15)

    def post_health(self, health: NodeHealth) -> None:
        body = asdict(health)
        if (
            health.cuda_version is None
        ):  # So that a gShare that is still being upgraded takes an Xid that is sent alone.
            del body["cuda_version"]
        self._request("POST", "health", body)

    def post_samples(self, node: str, samples: Sequence[Sample]) -> list[SessionPod]:
        """Return what runs on the node now."""
        match self._request("POST", "samples", {"node": node, "sent_at": datetime.now(UTC), "samples": samples}):
            case {"runs": list(runs)}:
                return list(map(self._session_pod, runs))
        raise self._not_gshare()

    def _session_pod(self, run: object) -> SessionPod:
        match run:
            case {"id": str(run_id), "pod_uid": str(pod_uid), "card_uuids": list(card_uuids)}:
                return SessionPod(run_id, pod_uid, tuple(card_uuids))
        raise self._not_gshare()
