"""Where a workspace or a volume is made when a copy comes before any run. Nothing is written.

Its storage may keep it on that node for good, so the node has to suit the runs that will want it.
"""

import hashlib
from collections import Counter
from typing import NamedTuple

from django.db.models import Count, Q

from apps.accounts.models import Group, User
from apps.fleet.models import Cluster, Node
from apps.scheduling.snapshot import Machine
from apps.sessions.capacity import Fleet
from apps.sessions.models import Session, SessionQuerySet
from apps.sessions.states import ENDED_STATES
from apps.storage.models import Volume


class Home(NamedTuple):
    cluster: Cluster
    node: str


def of_workspace(session: Session) -> Home | None:
    """The node that is reserved for it, or else one of those that placement would try first."""
    fleet = Fleet.load()
    if not (eligible := fleet.book.placer.eligible(fleet.request_of(session))):
        return None
    reserved = {row.node_id for row in fleet.reservations if row.session_id == session.pk}
    best = min(
        eligible,
        key=lambda each: (each.id not in reserved, _tier(each) != _tier(eligible[0]), _spread(session.pk, each.name)),
    )
    return Home(fleet.clusters[best.cluster], best.name)


def of_volume(volume: Volume, user: User, group: Group) -> str | None:
    """Beside the files of the sessions that wait to mount it, the cards that are wanted, and the person's own files."""
    live = Session.objects.filter(Q(cluster=volume.cluster) | Q(cluster=None)).exclude(state__in=ENDED_STATES)
    waiting, own = live.filter(volumes=volume), live.filter(owner=user, group=group, is_throwaway=False)
    volumes = Volume.objects.live().without_caches().filter(cluster=volume.cluster)
    needed = _files_by_node(waiting, [*volumes.filter(pk__in=waiting.values("volumes"))])
    near = _files_by_node(own, [*volumes.filter(owner=user, group=group)])
    with_gpu = Session.objects.exclude(offering=None).values_list("offering", flat=True)
    wanted = list(with_gpu.filter(pk__in=waiting)[:1]) or list(with_gpu.filter(owner=user)[:1])
    nodes = Node.objects.filter(cluster=volume.cluster)
    with_models = set(nodes.filter(devices__offering__in=wanted).values_list("name", flat=True))
    cards = dict(nodes.values_list("name").annotate(cards=Count("devices", filter=Q(devices__present=True))))

    def rank(node: Node) -> tuple[int, bool, bool, int, bool, bytes]:
        name, is_shared = node.name, not (node.pool and node.pool.tenant_id)
        return (
            -needed[name],
            name not in with_models,
            not cards.get(name),
            -near[name],
            is_shared,
            _spread(volume.pk, name),
        )

    best = min(_usable(volume.cluster, group), key=rank, default=None)
    return best.name if best else None


def usable_nodes(folder_id: str, cluster: Cluster, group: Group) -> list[str]:
    """In an order that stays the same for a folder, and differs between folders."""
    return sorted((node.name for node in _usable(cluster, group)), key=lambda name: _spread(folder_id, name))


def _usable(cluster: Cluster, group: Group) -> list[Node]:
    tenants = {None, group.pk, group.organization_id}
    nodes = Node.objects.filter(cluster=cluster, present=True, ready=True).select_related("pool", "cluster")
    ready = [node for node in nodes if node.state == "ready"]
    if group.archived_at:  # Its pool may have gone to next term, while its files are still to be downloaded.
        return ready
    return [node for node in ready if (node.pool and node.pool.tenant_id) in tenants]


def _files_by_node(sessions: SessionQuerySet, volumes: list[Volume]) -> Counter[str]:
    ties = [*sessions.values_list("workspace_nodes", flat=True), *(volume.nodes for volume in volumes)]
    return Counter(name for names in ties for name in names or ())


def _tier(machine: Machine) -> tuple[str | None, bool, bool, bool]:
    return machine.tenant, machine.standby, machine.last_resort, machine.to_be_drained


def _spread(folder_id: str, node: str) -> bytes:
    return hashlib.sha256(f"{folder_id} {node}".encode()).digest()
