"""Asking every cluster what it has. No transaction may be open."""

from dataclasses import dataclass

from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.runtimes.protocol import Claim, Rejected, RuntimeFailure, WorkloadStatus


@dataclass(frozen=True)
class Sighting:
    cluster: Cluster
    workloads: tuple[WorkloadStatus, ...] = ()
    claims: tuple[Claim, ...] | None = None
    silence: str = ""  # Why it gave no answer.
    claims_problem: str = ""  # Why it answered, but not about its claims.


def survey() -> list[Sighting]:
    return [_look_at(cluster) for cluster in Cluster.objects.registered().order_by("name")]


def live_handles(cluster: Cluster) -> list[str]:
    """Its pods on nodes that answer. None if it is silent, since no wait would tell more."""
    try:
        return [status.handle for status in runtimes.runtime_for(cluster).observe().workloads if not status.node_down]
    except RuntimeFailure:
        return []


def _look_at(cluster: Cluster) -> Sighting:
    try:
        runtime = runtimes.runtime_for(cluster)
        workloads = runtime.observe().workloads
        try:
            return Sighting(cluster, workloads, runtime.claims())
        except Rejected as refusal:
            return Sighting(cluster, workloads, claims_problem=str(refusal))
    except RuntimeFailure as error:
        return Sighting(cluster, silence=str(error) or "It gave no answer.")
