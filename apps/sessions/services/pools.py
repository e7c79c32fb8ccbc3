"""Changing whom nodes are for, which shuts other groups out of the files that are only there."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from django.db import transaction

from apps.accounts.models import Group, User
from apps.audit import services as audit
from apps.core.plans import Consequence, comfort, loss, remark
from apps.core.tasks import nudge
from apps.core.wording import counted, listed
from apps.fleet.models import Node, NodePool
from apps.fleet.services.inventory import lock_fleet
from apps.sessions.bookings.models import Booking
from apps.sessions.models import Run, Session
from apps.sessions.services import timeline
from apps.sessions.states import ENDED_STATES
from apps.storage.models import Volume
from apps.storage.services import notices

_SHUT_OUT = (
    "Its files are on a node that is now dedicated to another group. They are kept, but once nothing of yours runs "
    "there, they are out of your reach until an admin opens that node to your group again."
)
_LET_IN = "The node that has its files is open to your group again."


@dataclass(frozen=True)
class PoolPlan:
    lost_workspaces: list[Session]
    lost_volumes: list[Volume]
    regained_workspaces: list[Session]
    regained_volumes: list[Volume]
    running: list[Session]  # Of the groups that are shut out.
    bookings: list[Booking]

    @property
    def consequences(self) -> list[Consequence]:
        """Empty if nobody is affected."""
        by_group: defaultdict[Group | None, list[str]] = defaultdict(list)
        for session in self.lost_workspaces:
            by_group[session.group].append(f"the workspace of “{session}” ({session.owner})")
        for volume in self.lost_volumes:
            by_group[volume.group].append(f"the volume “{volume}”")
        said = [loss(f"{group} loses the use of", f"{listed(names, 20)}.") for group, names in by_group.items()]
        if by_group:
            detail = "Their owners are told, and cannot resume, mount or download them until the nodes are open again."
            said.append(comfort("No files are deleted.", detail))
        if self.running:
            names = listed([f"“{session}” ({session.owner})" for session in self.running])
            said.append(remark(f"These go on running there, but cannot restart or resume there: {names}."))
        if self.bookings:
            names = listed([f"“{booking}” of {booking.owner} ({booking.slot})" for booking in self.bookings])
            headline = f"Other groups have {counted(len(self.bookings), 'booking')} there."
            said.append(loss(headline, f"These move if they can, and are otherwise refunded: {names}."))
        return said


def plan_assignment(nodes: Collection[Node], pool: NodePool | None) -> PoolPlan:
    return _plan({node.pk: pool.tenant_id if pool else None for node in nodes})


def plan_dedication(pool: NodePool, tenant_id: str | None) -> PoolPlan:
    """`tenant_id` is a group's or an organization's, or None for everyone."""
    return _plan(dict.fromkeys(pool.nodes.values_list("pk", flat=True), tenant_id))


@transaction.atomic
def assign(node: Node, pool: NodePool | None, *, actor: User | None) -> PoolPlan:
    lock_fleet()
    plan = plan_assignment([node], pool and NodePool.objects.get(pk=pool.pk))
    audit.update(node, {"pool": pool}, actor=actor)
    return _carry_out(plan)


@transaction.atomic
def change(pool: NodePool, changes: audit.Changes, *, actor: User | None) -> PoolPlan:
    """Its `name`, `group`, `organization` or `passed_to`."""
    lock_fleet()
    changed = NodePool.objects.get(pk=pool.pk)
    for name, value in changes.items():
        setattr(changed, name, value)
    changed.clean()
    plan = plan_dedication(pool, changed.tenant_id)
    audit.update(pool, changes, actor=actor)
    return _carry_out(plan)


def _carry_out(plan: PoolPlan) -> PoolPlan:
    timeline.tell_owners(dict.fromkeys(plan.lost_workspaces, _SHUT_OUT), "is shut out of its node")
    timeline.tell_owners(dict.fromkeys(plan.regained_workspaces, _LET_IN), "can use its node again")
    for volume in plan.lost_volumes:
        notices.tell_managers(volume, "is shut out of its node", _SHUT_OUT)
    for volume in plan.regained_volumes:
        notices.tell_managers(volume, "can be mounted again", _LET_IN)
    nudge("place_queued")
    return plan


class _Tenancy:
    """Whom each node of some clusters is for."""

    def __init__(self, nodes: Iterable[Node], changed: Mapping[str, str | None]) -> None:
        self._tenants: defaultdict[str | None, dict[str, str | None]] = defaultdict(dict)
        for node in nodes:
            self._tenants[node.cluster_id][node.name] = changed.get(node.pk, node.pool.tenant_id if node.pool else None)
        self._in_cluster = {pk: set(by_name.values()) for pk, by_name in self._tenants.items()}

    def reaches(self, row: Session | Volume) -> bool:
        """Files that any node can mount still stay in their cluster."""
        names, by_name = row.workspace_nodes if isinstance(row, Session) else row.nodes, self._tenants[row.cluster_id]
        tied = {by_name[name] for name in names or () if name in by_name}
        tenants = self._in_cluster.get(row.cluster_id, set()) if names is None else tied
        return any(_is_open(tenant, row.group) for tenant in tenants)


def _plan(tenants: Mapping[str, str | None]) -> PoolPlan:
    """`tenants` has the new tenant of each node that changes."""
    clusters = Node.objects.filter(pk__in=tenants).values("cluster")
    nodes = list(Node.objects.filter(cluster__in=clusters, deleted=False).select_related("pool"))
    before, after = _Tenancy(nodes, {}), _Tenancy(nodes, tenants)
    sessions = Session.objects.exclude(state__in=ENDED_STATES).select_related("owner", "group").order_by("pk")
    placed = list(sessions.filter(cluster__in=clusters, is_throwaway=False).exclude(namespace=""))
    made = Volume.objects.live().without_caches().filter(cluster__in=clusters).exclude(group=None)
    volumes = list(made.select_related("owner", "group").order_by("pk"))
    was_for = {node.pk: node.pool.tenant_id if node.pool else None for node in nodes}

    def is_shut_out(group: Group, node_id: str) -> bool:
        return node_id in tenants and _is_open(was_for.get(node_id), group) and not _is_open(tenants[node_id], group)

    runs = Run.objects.unsettled().filter(node__in=tenants).select_related("session__owner", "session__group")
    booked = Booking.objects.upcoming().perhaps_on(list(tenants)).with_related().order_by("starts_at", "pk")
    return PoolPlan(
        lost_workspaces=[each for each in placed if before.reaches(each) and not after.reaches(each)],
        lost_volumes=[each for each in volumes if before.reaches(each) and not after.reaches(each)],
        regained_workspaces=[each for each in placed if after.reaches(each) and not before.reaches(each)],
        regained_volumes=[each for each in volumes if after.reaches(each) and not before.reaches(each)],
        running=[run.session for run in runs.defer("log_tail") if is_shut_out(run.session.group, run.node_id)],
        bookings=[each for each in booked if any(is_shut_out(each.group, pk) for pk in each.node_ids)],
    )


def _is_open(tenant_id: str | None, group: Group | None) -> bool:
    return tenant_id is None or (group is not None and tenant_id in (group.pk, group.organization_id))
