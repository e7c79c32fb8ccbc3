"""Taking a cluster out of the fleet. Its rows stay, because history refers to them."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.errors import InUse, Refusal
from apps.core.limits import MAX_PAGE_SIZE
from apps.core.tasks import Task, for_each, nudge
from apps.core.wording import counted, format_moment, listed
from apps.fleet.models import NO_DRAIN, Cluster, ClusterQuerySet, Device
from apps.fleet.services import clusters
from apps.fleet.services.inventory import lock_fleet
from apps.sessions.models import Run
from apps.sessions.services import workspaces
from apps.sessions.states import State
from apps.storage.services import upkeep

# After this long, a cluster that does not answer keeps the volumes of its terminated sessions.
CLEAN_UP_PATIENCE = timedelta(days=1)


@transaction.atomic
def deregister(cluster: Cluster, *, actor: User | None) -> None:
    lock_fleet()
    if cluster.is_local:
        raise Refusal("The local runtime is turned off with GSHARE_LOCAL_RUNTIME=off.")
    _refuse_if_in_use(cluster)
    now = timezone.now()
    audit.update(cluster, {"retired_at": now}, actor=actor)
    cluster.nodes.update(deleted=True, present=False, pool=None, **NO_DRAIN)
    Device.objects.filter(node__cluster=cluster).update(present=False)
    cluster.sessions.exclude(purge_due_at=None).update(purge_due_at=now)  # This is the last chance.
    cluster.volumes.exclude(purge_due_at=None).update(purge_due_at=now)
    nudge(Task.CLEAN_UP_CLUSTER, cluster.pk)


def nudge_clean_ups() -> None:
    for cluster_id in _awaiting_clean_up().values_list("pk", flat=True):
        nudge(Task.CLEAN_UP_CLUSTER, cluster_id)


def clean_up(cluster_id: str) -> None:
    """Delete the files of a deregistered cluster's terminated sessions and deleted volumes, and then its credential."""
    cluster = _awaiting_clean_up().filter(pk=cluster_id).first()
    if cluster is None or cluster.retired_at is None:
        return
    leftovers = cluster.sessions.exclude(purge_due_at=None).values_list("pk", flat=True)
    volumes = cluster.volumes.exclude(purge_due_at=None)
    if timezone.now() - cluster.retired_at < CLEAN_UP_PATIENCE:
        for_each(leftovers.all(), workspaces.purge)
        for_each(volumes.values_list("pk", flat=True), upkeep.purge)
        if leftovers.exists() or volumes.exists():
            return
    for volume in volumes:
        upkeep.forget(volume, action="volume.abandon")
    with transaction.atomic():
        if abandoned := list(leftovers):
            audit.record("cluster.abandon_files", cluster, actor=None, after={"sessions": abandoned})
            cluster.sessions.update(purge_due_at=None)
        clusters.forget_secrets(cluster)


def _awaiting_clean_up() -> ClusterQuerySet:
    return Cluster.objects.exclude(retired_at=None).exclude(kubeconfig_reference="")


def _refuse_if_in_use(cluster: Cluster) -> None:
    living = cluster.sessions.exclude(state=State.TERMINATED).select_related("owner")
    sessions, runs = (
        list(living[:MAX_PAGE_SIZE]),
        list(Run.objects.live().filter(node__cluster=cluster)[:MAX_PAGE_SIZE]),
    )
    volumes = list(cluster.volumes.live()[:MAX_PAGE_SIZE])
    if sessions:
        names = listed([f"{session} ({session.owner}, {session.state})" for session in sessions])
        advice = f"It has {counted(living.count(), 'session')} to terminate first, with their workspaces: {names}."
    elif runs:
        advice = f"Lost runs still hold cards: {listed([run.pk for run in runs])}. Delete their nodes first."
    elif volumes:
        advice = f"It has volumes to delete first: {listed([volume.name for volume in volumes])}."
    elif volumes := list(cluster.volumes.restorable_with_files().order_by("-purge_due_at")[:MAX_PAGE_SIZE]):
        until = format_moment(max(volume.purge_due_at for volume in volumes if volume.purge_due_at))
        names = listed([volume.name for volume in volumes])
        advice = f"Its deleted volumes can still be restored, the last of them until {until}: {names}."
    else:
        return
    raise InUse(
        f"{cluster} is in use. {advice}",
        sessions=[{"id": s.pk, "name": s.name, "owner": s.owner_id, "state": s.state} for s in sessions],
        workspaces=[session.pk for session in sessions if session.namespace],
        allocations=[{"run": run.pk, "session": run.session_id, "node": run.node_id} for run in runs],
        volumes=[volume.pk for volume in volumes],
    )
