"""Taking nodes out of service, and with them the sessions that they run."""

from datetime import datetime

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.clusters.drain_plans import plan_drain
from apps.core import suspension
from apps.core.errors import Refusal
from apps.core.tasks import for_each, nudge
from apps.core.wording import format_moment, listed
from apps.fleet.models import NO_DRAIN, Node, stale_after
from apps.fleet.services import nodes
from apps.fleet.services.inventory import lock_fleet
from apps.sessions.models import Session
from apps.sessions.services import billing, planned_stops, runs, timeline
from apps.sessions.states import ENDED_STATES, RunPhase, StopCause
from apps.storage.services import notices

_DRAIN_CAUSES = (StopCause.DRAIN, StopCause.DRAIN_TERMINATE)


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
    lock_fleet()
    plan = plan_drain(Node.objects.get(pk=node.pk), mode=mode, at=at)
    audit.update(node, {"drain_at": plan.deadline, "drain_mode": mode, "drain_note": note}, actor=actor)
    Node.objects.filter(pk=node.pk, drain_announced_at=None).update(drain_announced_at=timezone.now())
    if plan.closes_now:
        nodes.cordon_for_drain(plan.node, actor=actor)
    elif plan.reopens:
        nodes.lift_drain_cordon(plan.node, actor=actor)
    for run in plan.runs:
        billing.tick(run.pk)  # Announces the stop, if it is near and no other comes first.
        run.refresh_from_db(fields=["phase", "stop_cause"])
        if run.phase != RunPhase.STOPPING and run.stop_cause != run.drain_cause:
            notice = planned_stops.describe(plan.deadline, run.drain_cause, run)
            by = format_moment(plan.deadline, run.session.owner.zone)
            timeline.tell_owner(run.session, f"must leave {node} by {by}", f"{notice} {note}")


def advance_drains() -> None:
    is_near = Q(drain_at__lte=timezone.now() + planned_stops.NOTICE)
    is_called_off = Q(drain_at=None, drain_announced_at__isnull=False)
    for_each(Node.objects.filter(is_near | is_called_off).values_list("pk", flat=True), _advance_drain)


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
    _forget_announcement(node)


@transaction.atomic
def _advance_drain(node_id: str) -> None:
    """Running sessions are stopped by the billing tick, which also announces it."""
    lock_fleet()
    node = Node.objects.get(pk=node_id)
    if node.drain_at is None:
        _tell_of_calling_off(node)
        return
    nodes.cordon_for_drain(node, actor=None)
    if node.drain_at <= timezone.now():
        for run in node.runs.filter(phase=RunPhase.STARTING):
            with timeline.locked_run(run) as run:
                if run.phase == RunPhase.STARTING:
                    planned_stops.carry_out(run, run.drain_cause)
        if not node.runs.unsettled().exists():
            audit.update(node, NO_DRAIN, actor=None)
            _forget_announcement(node)


def _tell_of_calling_off(node: Node) -> None:
    """However it was, in gShare or with kubectl. Those who paused because of the notice are told too."""
    if node.drain_announced_at is None:
        return
    warned = node.runs.filter(Q(stopped_at=None) | Q(stopped_at__gte=node.drain_announced_at))
    stopping_soon = warned.filter(phase=RunPhase.RUNNING, planned_stop_at__isnull=False, stop_cause__in=_DRAIN_CAUSES)
    ticked = list(stopping_soon.order_by("session").values_list("pk", flat=True))
    for run_id in ticked:
        billing.tick(run_id)  # Which says that its stop is called off.
    untold = warned.exclude(pk__in=ticked).exclude(stop_cause__in=_DRAIN_CAUSES)
    sessions = Session.objects.filter(pk__in=untold.values("session")).exclude(state__in=ENDED_STATES)
    news = "The drain of its node is called off, so nothing is stopped or deleted because of it."
    timeline.tell_owners(dict.fromkeys(sessions.select_related("owner"), news), f"does not have to leave {node}")
    _forget_announcement(node)


def _forget_announcement(node: Node) -> None:
    Node.objects.filter(pk=node.pk).update(drain_announced_at=None)


def _workspaces_only_on(node: Node) -> list[Session]:
    tied = Session.objects.filter(cluster=node.cluster_id, workspace_nodes__isnull=False)
    return [s for s in tied.exclude(state__in=ENDED_STATES).select_related("owner") if s.workspace_nodes == [node.name]]
