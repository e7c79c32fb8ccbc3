"""Where workspaces can be mounted, and deleting those of terminated sessions."""

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.audit import services as audit
from apps.core.tasks import nudge
from apps.fleet import runtimes
from apps.fleet.models import Node
from apps.sessions.models import Run, Session, SessionQuerySet
from apps.sessions.states import ENDED_STATES, State
from apps.storage.models import Volume
from apps.storage.services import upkeep


def locate(session_id: str) -> None:
    session = Session.objects.select_related("cluster").get(pk=session_id)
    if session.cluster is None:
        return
    names = runtimes.runtime_for(session.cluster).workspace_nodes(session.workspace)
    if names is None or names:  # With no node at all, what was last known says more: it may come back.
        unmoved = Session.objects.filter(pk=session_id, cluster=session.cluster)
        unmoved.update(workspace_nodes=None if names is None else sorted(names))
    for volume in session.chosen_volumes:
        if not volume.is_registered:
            upkeep.locate(volume.pk)


def hand_over(run: Run, uid: int) -> int | None:
    """Record the UID that a run gets, and return the one that last wrote to its workspace if that was another."""
    if uid != run.uid:
        Run.objects.filter(pk=run.pk).update(uid=uid)
    earlier = run.session.runs.filter(ready_at__isnull=False).order_by("-ready_at", "-pk")
    former = earlier.values_list("uid", flat=True).first()
    return None if former == uid else former


def nudge_stranded() -> None:
    """Ask again about workspaces whose nodes have all gone: a zone's volume outlives the zone's nodes."""
    present = set(Node.objects.filter(present=True).values_list("cluster", "name"))
    tied = Session.objects.filter(workspace_nodes__isnull=False, cluster__last_error="").exclude(state__in=ENDED_STATES)
    for session_id, cluster_id, names in tied.values_list("pk", "cluster", "workspace_nodes"):
        if present.isdisjoint((cluster_id, name) for name in names or ()):
            nudge("locate_workspace", session_id)
    volumes = Volume.objects.live().filter(nodes__isnull=False, cluster__last_error="")
    for volume_id, cluster_id, names in volumes.values_list("pk", "cluster", "nodes"):
        if present.isdisjoint((cluster_id, name) for name in names or ()):
            nudge("locate_volume", volume_id)


def nudge_purges() -> None:
    can_be_reached = Q(cluster=None) | Q(cluster__retired_at=None, cluster__last_error="")
    for session_id in _due().filter(can_be_reached).values_list("pk", flat=True):
        nudge("purge_workspace", session_id)


def purge(session_id: str) -> None:
    with transaction.atomic():  # The lock waits out a restore that began just in time.
        session = _due().locked().filter(pk=session_id).first()
    if session is None:
        return
    # More than one only if a first start left an empty volume behind in another cluster.
    places = {(run.node.cluster, run.ref.workspace) for run in session.runs.select_related("node__cluster")}
    if session.cluster and session.namespace:  # A copy makes one without a run.
        places.add((session.cluster, session.workspace))
    for cluster, workspace in places:
        if cluster.pk == session.cluster_id or not cluster.retired_at:
            runtimes.runtime_for(cluster).delete_workspace(workspace)
    with transaction.atomic():
        if _due().filter(pk=session_id).update(purge_due_at=None):
            audit.record("session.delete_files", session, actor=None)


def _due() -> SessionQuerySet:
    expired = Session.objects.filter(state=State.TERMINATED, purge_due_at__lte=timezone.now())
    return expired.exclude(pk__in=Run.objects.live().values("session"))
