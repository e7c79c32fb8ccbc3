"""Telling the super_admins, once, when nodes or a whole cluster go away or come back."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from apps.audit import services as audit
from apps.core.locks import Lock, advisory_lock
from apps.core.tasks import nudge
from apps.core.wording import counted, listed
from apps.fleet.models import Cluster, Node, stale_after
from apps.notifications.services import notify_super_admins
from apps.runtimes.protocol import NodeReport, Withheld

# Kubernetes waits at least this long for a node's heartbeat, so a shorter gap makes no node look dead.
LONG_ABSENCE = timedelta(seconds=40)
PLUGIN_PATIENCE = timedelta(minutes=5)  # Longer than a restart or an upgrade of HAMi's device plugin.


def is_online(report: NodeReport, observed_at: datetime) -> bool:
    return report.ready and observed_at - (report.heartbeat_at or observed_at) <= stale_after()


@transaction.atomic
def note_silence(cluster: Cluster, error: str, *, asked_at: datetime) -> None:
    """Silence is found by asking, so gShare's own downtime is never blamed on a cluster."""
    advisory_lock(Lock.FLEET)
    cluster.refresh_from_db()
    if cluster.reached_at is None or cluster.reached_at >= asked_at:
        return
    if cluster.last_error and not cluster.is_silent and timezone.now() - cluster.reached_at > stale_after():
        _set_silent(cluster, True)
        nodes = counted(cluster.nodes.filter(present=True).count(), "node")
        tell_admins(cluster, f"Cluster {cluster} is silent", f"{error} Offline with it: {nodes}. No session is ended.")
    cluster.last_error = error
    cluster.save(update_fields=["last_error"])


def note_contact(cluster: Cluster, asked_at: datetime) -> None:
    """gShare itself got an answer. The caller holds the fleet lock, and has read `cluster` under it."""
    if cluster.reached_at and asked_at < cluster.reached_at <= timezone.now():
        return
    if cluster.last_error:
        nudge("probe_cluster", cluster.pk)  # A probe made while it was away would go on saying so.
    if cluster.is_silent:
        _set_silent(cluster, False)
        tell_admins(cluster, f"Cluster {cluster} is back", "It is reporting again.")
    cluster.reached_at, cluster.last_error = asked_at, ""
    cluster.save(update_fields=["reached_at", "last_error"])


def announce_nodes(cluster: Cluster, names: list[str], *, online: bool) -> None:
    """One notice for all that changed in one report."""
    if names:
        subject = f"Node {names[0]} of {cluster} is" if len(names) == 1 else f"{len(names)} nodes of {cluster} are"
        detail = "Reporting again" if online else "Not ready, silent, or no longer listed"
        tell_admins(cluster, f"{subject} {'back online' if online else 'offline'}", f"{detail}: {listed(names)}.")


def watch_plugins(cluster: Cluster, reports: Mapping[Node, NodeReport], observed_at: datetime) -> None:
    """One notice for each outage of a node's device plugin that lasts. The caller holds the fleet lock."""
    overdue = []
    for node, report in reports.items():
        is_down = node.online and any(card.withheld == Withheld.PLUGIN_DOWN for card in report.devices)
        since = (node.plugin_down_since or observed_at) if is_down else None
        is_told = since is not None and (node.plugin_down_told or observed_at - since > PLUGIN_PATIENCE)
        if is_told and not node.plugin_down_told:
            overdue.append(node.name)
        if (since, is_told) != (node.plugin_down_since, node.plugin_down_told):
            node.plugin_down_since, node.plugin_down_told = since, is_told
            node.save(update_fields=["plugin_down_since", "plugin_down_told"])
    if overdue:
        nudge("probe_cluster", cluster.pk)
        tell_admins(
            cluster,
            f"The cards of {counted(len(overdue), 'node')} of {cluster} are out of service",
            f"On {listed(overdue)}, HAMi's device plugin is down, or another plugin has nvidia.com/gpu. No session "
            "can start on those cards. The HAMi check on the cluster's page says what to do.",
        )


def tell_admins(cluster: Cluster, title: str, body: str) -> None:
    notify_super_admins(title, body, path=reverse("admin:fleet_cluster_change", args=[cluster.pk]))


def _set_silent(cluster: Cluster, is_silent: bool) -> None:
    cluster.is_silent = is_silent
    cluster.save(update_fields=["is_silent"])
    audit.record(
        "cluster.update", cluster, actor=None, before={"is_silent": not is_silent}, after={"is_silent": is_silent}
    )
