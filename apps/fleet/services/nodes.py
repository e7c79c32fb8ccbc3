"""What is decided about a node. Drains, deletion and pools touch sessions, so they are in the apps above."""

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.tasks import nudge
from apps.fleet import runtimes
from apps.fleet.models import NO_DRAIN, Cluster, Device, Node
from apps.fleet.services.inventory import lock_fleet


def cordon(node: Node, *, actor: User | None) -> None:
    """Take no new sessions here. Those that run go on."""
    _set_cordon(node, True, {}, actor)


def uncordon(node: Node, *, actor: User | None) -> None:
    """Take sessions again, and call off any drain."""
    _set_cordon(node, False, NO_DRAIN, actor)
    nudge("place_queued")


def cordon_for_fault(node: Node) -> None:
    """Only for a node that is open, since a person's cordon must stay theirs."""
    _set_cordon(node, True, {"cordoned_for_fault": True}, None)


def lift_fault_cordon(node: Node) -> None:
    """A drain that has been planned meanwhile stays."""
    _set_cordon(node, False, {}, None)
    nudge("place_queued")


def cordon_for_drain(node: Node, *, actor: User | None) -> None:
    """A fault's cordon becomes a lasting one, or it would be lifted when the device recovers."""
    if not node.cordoned or node.cordoned_for_fault:
        _set_cordon(node, True, {"cordoned_for_drain": not node.cordoned}, actor)


def lift_drain_cordon(node: Node, *, actor: User | None) -> None:
    """For a drain that has been put off."""
    _set_cordon(node, False, {}, actor)
    nudge("place_queued")


def set_fence(card: Device, reason: str) -> None:
    """With no reason, the card is in service. The caller holds the fleet lock, and audits what lies behind it."""
    if (card.fenced, card.fence_reason) != (bool(reason), reason):
        card.fenced, card.fence_reason = bool(reason), reason
        card.save(update_fields=["fenced", "fence_reason"])
        nudge("push_fences", card.node_id)
        nudge("place_queued")


def set_fenced_resources(node: Node, counts: dict[str, int]) -> None:
    """As `set_fence`, for the devices that placement only counts."""
    if node.fenced_resources != counts:
        node.fenced_resources = counts
        node.save(update_fields=["fenced_resources"])
        nudge("place_queued")


def push_cordon(node_id: str) -> None:
    """Tell the cluster. Until it has been told, its reports cannot undo the decision."""
    pending = Node.objects.filter(pk=node_id, cordon_synced_at=None, cluster__retired_at=None)
    if node := pending.select_related("cluster").first():
        runtimes.runtime_for(node.cluster).set_cordoned(node.name, node.cordoned)
        pending.filter(cordoned=node.cordoned).update(cordon_synced_at=timezone.now())


def push_fences(node_id: str) -> None:
    """Close the node's fenced cards to workloads that are not gShare's too, and open those that are back."""
    if node := Node.objects.filter(pk=node_id, cluster__retired_at=None).select_related("cluster").first():
        fenced = list(node.devices.filter(fenced=True).values_list("uuid", flat=True))
        if opened := runtimes.runtime_for(node.cluster).set_fenced_cards(node.name, fenced):
            _note_opened(node, opened)


def nudge_fence_pushes(cluster: Cluster) -> None:
    """For each node where HAMi's cordons, as last reported, are not the fences. A message may have been lost."""
    differs = Q(fenced=True, healthy=True) | Q(fenced=False, withheld=Device.Excuse.CORDONED)
    cards = Device.objects.filter(differs, present=True, node__cluster=cluster)
    for node_id in () if cluster.is_local else set(cards.values_list("node", flat=True)):
        nudge("push_fences", node_id)


@transaction.atomic
def note_agents_cuda_version(node: Node, version: str) -> None:
    """It counts from the cluster's next report, unless that has a version of its own."""
    lock_fleet()
    Node.objects.filter(pk=node.pk).update(agents_cuda_version=version)


@transaction.atomic
def _note_opened(node: Node, uuids: frozenset[str]) -> None:
    """Otherwise the queue would wait for the next report to say so."""
    lock_fleet()
    for card in node.devices.filter(uuid__in=uuids, withheld=Device.Excuse.CORDONED):
        audit.update(card, {"healthy": True, "withheld": ""}, actor=None)
    nudge("place_queued")


@transaction.atomic
def _set_cordon(node: Node, cordoned: bool, changes: audit.Changes, actor: User | None) -> None:
    lock_fleet()
    row = Node.objects.filter(pk=node.pk)
    if not cordoned:
        row.filter(cordoned=True).update(uncordoned_at=timezone.now())
    causes = {"cordoned_for_fault": False, "cordoned_for_drain": False}
    audit.update(node, {"cordoned": cordoned, **causes, **changes}, actor=actor)
    row.update(cordon_synced_at=None)
    nudge("push_cordon", node.pk)
