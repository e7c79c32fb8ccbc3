"""What admins decide about a node. Drains and deletion touch sessions, so they are in that app."""

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.tasks import Task, nudge
from apps.fleet import runtimes
from apps.fleet.models import NO_DRAIN, Node, NodePool
from apps.fleet.services.inventory import lock_fleet


def cordon(node: Node, *, actor: User | None) -> None:
    """Take no new sessions here. Those that run go on."""
    _set_cordon(node, True, {}, actor)


def uncordon(node: Node, *, actor: User | None) -> None:
    """Take sessions again, and call off any drain."""
    _set_cordon(node, False, NO_DRAIN, actor)
    nudge(Task.PLACE_QUEUED)


@transaction.atomic
def assign(node: Node, pool: NodePool | None, *, actor: User | None) -> None:
    """Sessions that already run on it go on."""
    lock_fleet()
    audit.update(node, {"pool": pool}, actor=actor)
    nudge(Task.PLACE_QUEUED)


def push_cordon(node_id: str) -> None:
    """Tell the cluster. Until it has been told, its reports cannot undo the decision."""
    pending = Node.objects.filter(pk=node_id, cordon_synced_at=None, cluster__retired_at=None)
    if node := pending.select_related("cluster").first():
        runtimes.runtime_for(node.cluster).set_cordoned(node.name, node.cordoned)
        pending.filter(cordoned=node.cordoned).update(cordon_synced_at=timezone.now())


@transaction.atomic
def _set_cordon(node: Node, cordoned: bool, changes: audit.Changes, actor: User | None) -> None:
    lock_fleet()
    audit.update(node, {"cordoned": cordoned, **changes}, actor=actor)
    Node.objects.filter(pk=node.pk).update(cordon_synced_at=None)
    nudge(Task.PUSH_CORDON, node.pk)
