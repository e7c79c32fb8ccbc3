"""Bringing the network policies of running sessions into line with the settings. A start writes its own."""

from typing import Protocol, runtime_checkable

from apps.core.tasks import for_each, nudge
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.sessions.models import Run


@runtime_checkable
class HasNetworkPolicies(Protocol):
    def apply_network_policy(self, namespace: str) -> None: ...


def nudge_all() -> None:
    answering = Cluster.objects.registered().filter(last_error="")
    for cluster_id in answering.filter(pk__in=Run.objects.live().values("node__cluster")).values_list("pk", flat=True):
        nudge("keep_network_policies", cluster_id)


def keep(cluster_id: str) -> None:
    runtime = runtimes.runtime_for(Cluster.objects.get(pk=cluster_id))
    if isinstance(runtime, HasNetworkPolicies):
        # Only a pod that has been seen shows that gShare made its namespace.
        runs = Run.objects.live().filter(node__cluster=cluster_id, seen_at__isnull=False)
        for_each(
            sorted({run.ref.workspace.namespace for run in runs.select_related("session")}),
            runtime.apply_network_policy,
        )
