"""The volumes that gShare makes for a person's jobs. The caller holds the fleet lock.

Outputs go to one ordinary volume. Projects and setups lie in a cache, of which there is one for each node unless the
storage reaches all. Both are chosen only once a run has its node, so that neither ever ties a job to one.
"""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from apps.audit import services as audit
from apps.core.amounts import format_credits
from apps.core.errors import Refusal
from apps.fleet.models import Cluster, Node, StorageClass
from apps.sessions.models import Mount, Run, Session
from apps.storage import quotas
from apps.storage.models import Volume, VolumeQuerySet
from apps.storage.services import notices, rent

OUTPUTS_NAME = "Job outputs"


class NoStorage(Refusal):
    code = "no_storage"


def check_room_for_outputs(session: Session) -> None:
    if not _for_outputs(session).exists():
        try:
            quotas.check_room_for_more(1, group=session.group, person=session.owner)
        except quotas.StorageQuotaExceeded as refusal:
            message = f"There is no room for a volume for its outputs. {refusal.message}"
            raise quotas.StorageQuotaExceeded(message, **refusal.details) from None


def for_outputs(run: Run) -> Volume:
    """The person's newest of that name, unless its node has been removed."""
    session, present = run.session, Node.objects.filter(cluster=run.node.cluster_id, present=True)
    for volume in _for_outputs(session).filter(cluster=run.node.cluster_id).order_by("-created_at", "-pk"):
        if volume.nodes is None or present.filter(name__in=volume.nodes).exists():
            return volume
    taken = {volume.folder for volume in session.owner.volumes.live().filter(group=session.group)}
    names = (f"{OUTPUTS_NAME} {number}".removesuffix(" 1") for number in range(1, len(taken) + 2))
    volume = _draft(run, next(name for name in names if Volume(name=name).folder not in taken))
    volume.size_gib = volume.claimed_gib = size_gib = _size_for_outputs(session)
    volume.monthly_rate_micros = volume.storage_class.monthly_rate_micros if volume.storage_class else 0
    rent.check_affordable(volume, session.group, size_gib)
    audit.create(volume, actor=session.owner)
    if cost := volume.monthly_cost_micros:
        details = f"It has {size_gib} GiB, and costs {format_credits(cost)} credits a month until you delete it."
        notices.tell_managers(volume, "was made for your jobs", details)
    return volume


def cache_for(run: Run) -> Volume:
    theirs = run.session.owner.volumes.live().filter(
        is_cache=True, group=run.session.group, cluster=run.node.cluster_id
    )
    if cache := next((each for each in theirs.order_by("pk") if can_mount(run, each)), None):
        return cache
    cache = _draft(run, "Job cache")
    cache.is_cache, cache.size_gib, cache.claimed_gib = True, settings.JOB_CACHE_GIB, settings.JOB_CACHE_GIB
    return audit.create(cache, actor=None)


def can_mount(run: Run, volume: Volume) -> bool:
    is_here = volume.cluster_id == run.node.cluster_id and volume.namespace in ("", run.namespace)
    if not is_here or volume.group_id != run.session.group_id:
        return False
    elsewhere = Mount.objects.live().filter(volume=volume).exclude(run__node=run.node_id)
    return (volume.nodes is None or run.node.name in volume.nodes) and (volume.any_node or not elsewhere.exists())


def discard(caches: VolumeQuerySet) -> None:
    """Each is erased once no run has it."""
    now = timezone.now()
    caches.live().filter(is_cache=True).update(deleted_at=now, purge_due_at=now - timedelta(seconds=1))


def _for_outputs(session: Session) -> VolumeQuerySet:
    theirs = Volume.objects.live().filter(owner=session.owner_id, group=session.group_id)
    return theirs.filter(name__iregex=rf"^{OUTPUTS_NAME}( [0-9]+)?$")


def _size_for_outputs(session: Session) -> int:
    """Nobody asked for it, so it takes at most half of what the quota has left."""
    size_gib: int = settings.JOB_OUTPUTS_GIB
    while size_gib > 1:
        try:
            quotas.check_room_for_more(2 * size_gib, group=session.group, person=session.owner)
        except quotas.StorageQuotaExceeded:
            size_gib //= 2
        else:
            return size_gib
    quotas.check_room_for_more(1, group=session.group, person=session.owner)
    return 1


def _draft(run: Run, name: str) -> Volume:
    storage_class = _class_on(run.node.cluster)
    return Volume(
        name=name,
        owner=run.session.owner,
        group=run.session.group,
        cluster=run.node.cluster,
        namespace=run.namespace,
        storage_class=storage_class,
        any_node=storage_class.any_node,
        nodes=None if storage_class.any_node else [run.node.name],
    )


def _class_on(cluster: Cluster) -> StorageClass:
    """One that is free and reaches every node spares all copying. Otherwise it is the one that workspaces are on."""

    def is_for_workspaces(each: StorageClass) -> bool:
        return each.name == cluster.storage_class if cluster.storage_class else each.is_default

    def rank(each: StorageClass) -> tuple[bool, bool, int]:
        return (
            bool(each.monthly_rate_micros) or not each.any_node,
            not is_for_workspaces(each),
            each.monthly_rate_micros,
        )

    usable = [each for each in cluster.storage_classes.filter(present=True) if each.enabled or is_for_workspaces(each)]
    if not usable:
        raise NoStorage(f"{cluster} has no storage class for jobs' files. Ask an admin to offer one.")
    return min(usable, key=rank)
