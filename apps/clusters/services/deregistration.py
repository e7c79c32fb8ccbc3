"""Taking a cluster out of the fleet. Its rows stay, because history refers to them."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.clusters.services import image_pulls
from apps.core.errors import InUse, Refusal
from apps.core.limits import MAX_PAGE_SIZE
from apps.core.suspension import is_suspended
from apps.core.tasks import for_each, nudge
from apps.core.wording import counted, format_moment, listed
from apps.fleet.models import NO_DRAIN, Cluster, ClusterQuerySet, Device
from apps.fleet.services import clusters, revocation
from apps.fleet.services.inventory import lock_fleet
from apps.fleet.services.revocation import ACCOUNT, NAMESPACE, SECRET, Fate
from apps.notifications.services import notify, notify_super_admins
from apps.runtimes.protocol import RuntimeFailure
from apps.sessions.models import Run, Session
from apps.sessions.projects.services import volumes as job_volumes
from apps.sessions.services import timeline
from apps.sessions.states import RunPhase, State
from apps.sessions.workspaces.services import workspaces
from apps.storage.models import Volume
from apps.storage.services import upkeep
from apps.storage.services.volumes import end_grace_period

logger = logging.getLogger(__name__)

# After this long, a cluster that does not answer keeps the files of its terminated sessions, and its credential.
CLEAN_UP_PATIENCE = timedelta(days=1)

_BY_HAND = f"kubectl -n {NAMESPACE} delete serviceaccount {ACCOUNT}"
_OF_THE_CREDENTIAL = {
    Fate.REVOKED: f"Its credential is revoked: the Secret {NAMESPACE}/{SECRET} is gone.",
    Fate.PENDING: "Its credential still works. gShare tries for a day to delete the last files there and then to "
    f"revoke it, and tells the super_admins what remains. To revoke it now, leaving those files: {_BY_HAND}",
    Fate.UNREACHED: "Its credential could not be revoked, so it still works if the cluster exists. "
    f"gShare has erased its own copy, but older backups hold it. To revoke it: {_BY_HAND}",
    Fate.NOT_OURS: "Its credential still works, since attach_cluster did not make it. gShare has erased its own "
    "copy, but older backups hold it, so revoke it where it was issued.",
    Fate.THE_CHARTS: "Its credential still works, since it belongs to the Helm release. "
    "To revoke it, upgrade the chart with bootstrapLocalCluster=false.",
    Fate.IN_USE_AGAIN: "Its credential was kept, because the cluster has been registered again with it.",
}


@dataclass(frozen=True)
class Remains:
    """What an admin is told is left in a cluster after deregistering it."""

    credential: Fate
    lines: list[str]


def deregister(
    cluster: Cluster, *, erase_workspaces: bool = False, erase_volumes: bool = False, actor: User | None
) -> Remains:
    """Not for use in a transaction: with no files left to delete, it revokes the credential before it returns."""
    cluster = _retire(cluster, erase_workspaces=erase_workspaces, erase_volumes=erase_volumes, actor=actor)
    if not (_leftovers(cluster) or is_suspended()) and (remains := _finish(cluster)):
        return remains
    nudge("clean_up_cluster", cluster.pk)
    return _remains_of(cluster, Fate.PENDING, abandoned=[])


def plan_erasing(cluster: Cluster, *, workspaces: bool, volumes: bool) -> tuple[list[Session], list[Volume]]:
    """What could still be restored, and would be erased. It refuses whatever deregistering would."""
    if cluster.is_local:
        raise Refusal("The local runtime is turned off with GSHARE_LOCAL_RUNTIME=off.")
    restorable = list(
        cluster.sessions.filter(purge_due_at__gt=timezone.now()).exclude(namespace="").select_related("owner")
    )
    deleted = list(cluster.volumes.restorable_with_files().with_related())
    _refuse_if_in_use(cluster, [] if workspaces else restorable, [] if volumes else deleted)
    return restorable, deleted


def nudge_clean_ups() -> None:
    for cluster_id in _awaiting_clean_up().values_list("pk", flat=True):
        nudge("clean_up_cluster", cluster_id)


def clean_up(cluster_id: str) -> None:
    """Delete the files of a deregistered cluster's terminated sessions and deleted volumes, and then its credential."""
    if (cluster := _awaiting_clean_up().filter(pk=cluster_id).first()) is None:
        return
    volumes = cluster.volumes.exclude(purge_due_at=None)
    if _has_patience(cluster):
        for_each(cluster.sessions.exclude(purge_due_at=None).values_list("pk", flat=True), workspaces.purge)
        for_each(volumes.values_list("pk", flat=True), upkeep.purge)
        if _leftovers(cluster):
            return
    _finish(cluster)


@transaction.atomic
def _retire(cluster: Cluster, *, erase_workspaces: bool, erase_volumes: bool, actor: User | None) -> Cluster:
    lock_fleet()
    now = timezone.now()
    restorable, deleted = plan_erasing(cluster, workspaces=erase_workspaces, volumes=erase_volumes)
    reason = f"An admin took {cluster} out of service, and its files are deleted now."
    _tell_owners(restorable, reason)
    for volume in deleted:
        end_grace_period(volume, reason, actor=actor)
    cluster = audit.update(cluster, {"retired_at": now}, actor=actor)
    cluster.nodes.update(deleted=True, present=False, pool=None, **NO_DRAIN)
    Device.objects.filter(node__cluster=cluster).update(present=False)
    cluster.sessions.exclude(purge_due_at=None).update(purge_due_at=now)  # This is the last chance.
    cluster.volumes.exclude(purge_due_at=None).update(purge_due_at=now)
    job_volumes.discard(cluster.volumes.all())
    return cluster


def _tell_owners(erased: Sequence[Session], reason: str) -> None:
    """One notice for each owner, since every job with a workspace of its own may have left a session."""
    by_owner = defaultdict(list)
    for session in erased:
        by_owner[session.owner].append(session)
    for owner, sessions in by_owner.items():
        if len(sessions) == 1:
            timeline.tell_owner(sessions[0], "can no longer be restored", reason)
        else:
            names = listed([f"“{session}”" for session in sessions])
            notify(owner, f"{len(sessions)} terminated sessions can no longer be restored", f"{names}. {reason}")


def _finish(cluster: Cluster) -> Remains | None:
    """Revoke and forget the credential, and tell the admins what remains. None is for trying again later."""
    with suppress(RuntimeFailure):  # Revoking meets the same trouble, and says so.
        image_pulls.clear(cluster)
    try:
        fate = revocation.revoke(cluster)
    except RuntimeFailure as error:
        logger.warning("The credential of %s is not revoked yet: %s", cluster, error)
        if _has_patience(cluster):
            return None
        fate = Fate.UNREACHED
    remains = _remains_of(cluster, fate, abandoned=_leftovers(cluster))
    for volume in cluster.volumes.exclude(purge_due_at=None):
        upkeep.forget(volume, action="volume.abandon")
    with transaction.atomic():
        lock_fleet()
        if _awaiting_clean_up().filter(pk=cluster.pk).exists():  # Or a sweep beside this one has been quicker.
            if abandoned := _leftovers(cluster):
                audit.record("cluster.abandon_files", cluster, actor=None, after={"sessions": abandoned})
                cluster.sessions.update(purge_due_at=None)
            clusters.forget_secrets(cluster)
            audit.record("cluster.clean_up", cluster, actor=None, after={"credential": fate})
            notify_super_admins(f"{cluster} is deregistered", "\n".join(remains.lines))
    return remains


def _has_patience(cluster: Cluster) -> bool:
    return cluster.retired_at is None or timezone.now() - cluster.retired_at < CLEAN_UP_PATIENCE


def _leftovers(cluster: Cluster) -> list[str]:
    """The sessions and volumes whose files have yet to be deleted."""
    kinds = (cluster.sessions, cluster.volumes)
    return [pk for rows in kinds for pk in rows.exclude(purge_due_at=None).values_list("pk", flat=True)]


def _awaiting_clean_up() -> ClusterQuerySet:
    return Cluster.objects.exclude(retired_at=None).exclude(kubeconfig_reference="")


def _refuse_if_in_use(cluster: Cluster, restorable: Sequence[Session], deleted: Sequence[Volume]) -> None:
    """Name all that is in the way, so that one try tells the admin everything."""
    living = cluster.sessions.exclude(state=State.TERMINATED).select_related("owner")
    sessions, volumes = list(living[:MAX_PAGE_SIZE]), list(cluster.volumes.live().without_caches()[:MAX_PAGE_SIZE])
    runs = list(Run.objects.live().filter(node__cluster=cluster)[:MAX_PAGE_SIZE])
    advice = []
    if sessions:
        names = listed([f"{session} ({session.owner}, {session.state})" for session in sessions])
        advice.append(
            f"It has {counted(living.count(), 'session')} to terminate first, with their workspaces: {names}."
        )
    if lost := [run.pk for run in runs if run.phase == RunPhase.LOST or not sessions]:
        advice.append(f"Lost runs still hold cards: {listed(lost)}. Delete their nodes first.")
    if volumes:
        advice.append(f"It has volumes to delete first: {listed([volume.name for volume in volumes])}.")
    if restorable:
        names = listed([f"{session} ({session.owner})" for session in restorable])
        advice.append(f"Terminated sessions can still be restored, {_until(restorable)}: {names}.")
        advice.append(
            "Wait until then, or choose to erase their workspaces now (--erase-workspaces on the command line)."
        )
    if deleted:
        names = listed([volume.name for volume in deleted])
        advice.append(f"Deleted volumes can still be restored, {_until(deleted)}: {names}.")
        advice.append("Wait until then, or choose to erase those volumes now (--erase-volumes on the command line).")
    if advice:
        raise InUse(
            " ".join([f"{cluster} is in use.", *advice]),
            sessions=[{"id": s.pk, "name": s.name, "owner": s.owner_id, "state": s.state} for s in sessions],
            workspaces=[session.pk for session in [*sessions, *restorable[:MAX_PAGE_SIZE]] if session.namespace],
            allocations=[{"run": run.pk, "session": run.session_id, "node": run.node_id} for run in runs],
            volumes=[volume.pk for volume in [*volumes, *deleted[:MAX_PAGE_SIZE]]],
        )


def _until(rows: Sequence[Session | Volume]) -> str:
    return f"the last of them until {format_moment(max(row.purge_due_at for row in rows if row.purge_due_at))}"


def _remains_of(cluster: Cluster, credential: Fate, *, abandoned: list[str]) -> Remains:
    lines = [_OF_THE_CREDENTIAL[credential]]
    if abandoned:
        lines.append(f"The files of these could not be deleted, and remain: {listed(abandoned)}.")
    if credential in (Fate.PENDING, Fate.IN_USE_AGAIN):
        return Remains(credential, lines)
    if namespaces := sorted(set(cluster.sessions.exclude(namespace="").values_list("namespace", flat=True))):
        lines.append(f"The groups' namespaces remain: {listed(namespaces)}.")
    if credential != Fate.THE_CHARTS:
        lines += [
            "Whatever attach_cluster installed remains: add-ons, the operator, agent and gateway, whose tokens gShare "
            "now refuses, and the service account with its role. To remove all but the add-ons:",
            _BY_HAND,
            "kubectl delete --ignore-not-found clusterroles,clusterrolebindings gshare gshare-operator",
            "kubectl delete --ignore-not-found -n kube-node-lease roles,rolebindings gshare-operator",
            "kubectl delete --ignore-not-found namespaces gshare-operator gshare-agent gshare-gateway",
        ]
    return Remains(credential, lines)
