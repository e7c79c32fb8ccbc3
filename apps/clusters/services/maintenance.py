"""Taking nodes out of service, and with them the sessions that they run."""

from datetime import datetime, timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core import suspension
from apps.core.errors import Refusal
from apps.core.tasks import for_each, nudge
from apps.core.wording import format_moment, listed
from apps.fleet.models import NO_DRAIN, Node, stale_after
from apps.fleet.services import nodes
from apps.fleet.services.inventory import lock_fleet
from apps.sessions.models import Session
from apps.sessions.services import billing, planned_stops, runs, timeline
from apps.sessions.states import ENDED_STATES, RunPhase
from apps.storage.services import notices

FURTHEST_DRAIN = timedelta(days=366)


class NodeOnline(Refusal):
    code = "node_online"


class WorkspacesOnNode(Refusal):
    code = "confirmation_required"


@transaction.atomic
def drain(
    node: Node, *, mode: str = Node.DrainMode.MOVE, at: datetime | None = None, note: str = "", actor: User | None
) -> None:
    """Clear a node by `at`, or as soon as fair notice allows. It takes sessions until shortly before."""
    suspension.refuse_if_suspended()
    now = timezone.now()
    if at and not now - planned_stops.SHORTEST_NOTICE <= at <= now + FURTHEST_DRAIN:
        raise ValidationError({"at": "Give a time within the next year."})
    deadline = max(at or now, now + planned_stops.SHORTEST_NOTICE)
    lock_fleet()
    node = audit.update(node, {"drain_at": deadline, "drain_mode": mode, "drain_note": note}, actor=actor)
    if deadline <= now + planned_stops.NOTICE:
        nodes.cordon(node, actor=actor)
    for run in node.runs.unsettled().select_related("session__owner"):
        billing.tick(run.pk)  # Announces the stop, if it is near and no other comes first.
        run.refresh_from_db(fields=["phase", "stop_cause"])
        if run.phase != RunPhase.STOPPING and run.stop_cause != run.drain_cause:
            notice = planned_stops.describe(deadline, run.drain_cause, run)
            timeline.tell_owner(run.session, f"must leave {node} by {format_moment(deadline)}", f"{notice} {note}")


def advance_drains() -> None:
    near = Node.objects.filter(drain_at__lte=timezone.now() + planned_stops.NOTICE)
    for_each(near.values_list("pk", flat=True), _advance_drain)


@transaction.atomic
def delete_node(node: Node, *, confirm: bool = False, actor: User | None) -> None:
    """Forget an offline node. This is the admin's word that it is off, so its runs end and its cards go."""
    suspension.refuse_if_suspended()
    lock_fleet()
    node = Node.objects.get(pk=node.pk)
    if not node.is_offline:
        raise NodeOnline(f"{node} is {node.state}. Only an offline node can be deleted.")
    if node.ready and node.runs.live().filter(alive_at__gt=timezone.now() - stale_after()).exists():
        raise NodeOnline(f"{node} is not listed, perhaps because of the node selector, but sessions still run on it.")
    stranded = _workspaces_only_on(node)
    if stranded and not confirm:
        raise WorkspacesOnNode(
            f"These sessions have their files only on {node}, and cannot resume without it: "
            f"{listed([f'{session} ({session.owner})' for session in stranded])}. Confirm to delete it anyway.",
            sessions=[session.pk for session in stranded],
        )
    volumes = [volume for volume in node.cluster.volumes.live().without_caches() if volume.nodes == [node.name]]
    if volumes and not confirm:
        raise WorkspacesOnNode(
            f"These volumes are only on {node}: {listed([volume.name for volume in volumes])}. "
            "Confirm to delete it anyway.",
            volumes=[volume.pk for volume in volumes],
        )
    for volume in volumes:
        notices.tell_managers(volume, "cannot be mounted", f"Its files are on {node}, which an admin has removed.")
    for run in node.runs.live():
        with timeline.locked_run(run) as run:
            runs.mark_lost(run)
            audit.update(run, {"node_is_off": True}, actor=actor)
            nudge("reconcile_run", run.pk)
    if node.pool_id:  # It is about to leave its pool, and must not come back open to everyone.
        nodes.cordon(node, actor=actor)
    for session in stranded:
        timeline.tell_owner(session, "cannot resume", f"Its files are on {node}, which an admin has removed.")
    audit.update(node, {"deleted": True, "present": False, "online": False, "pool": None, **NO_DRAIN}, actor=actor)
    node.devices.update(present=False)


@transaction.atomic
def _advance_drain(node_id: str) -> None:
    """Running sessions are stopped by the billing tick, which also announces it."""
    lock_fleet()
    node = Node.objects.get(pk=node_id)
    if node.drain_at is None:
        return
    if not node.cordoned or node.cordoned_for_fault:  # That one would be lifted when the device recovers.
        nodes.cordon(node, actor=None)
    if node.drain_at <= timezone.now():
        for run in node.runs.filter(phase=RunPhase.STARTING):
            with timeline.locked_run(run) as run:
                if run.phase == RunPhase.STARTING:
                    planned_stops.carry_out(run, run.drain_cause)
        if not node.runs.unsettled().exists():
            audit.update(node, NO_DRAIN, actor=None)


def _workspaces_only_on(node: Node) -> list[Session]:
    tied = Session.objects.filter(cluster=node.cluster_id, workspace_nodes__isnull=False)
    return [s for s in tied.exclude(state__in=ENDED_STATES).select_related("owner") if s.workspace_nodes == [node.name]]
