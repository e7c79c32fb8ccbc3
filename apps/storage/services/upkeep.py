"""Bringing clusters into line with volumes' rows: growing them, finding their nodes and erasing them."""

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from apps.accounts.models import Group
from apps.audit import services as audit
from apps.core.tasks import nudge
from apps.fleet import runtimes
from apps.fleet.services.inventory import lock_fleet
from apps.runtimes.protocol import Rejected
from apps.runtimes.volumes import ExistingClaim, VolumeRef
from apps.storage import access
from apps.storage.models import Volume, VolumeQuerySet
from apps.storage.services import notices, rent


def nudge_unfinished() -> None:
    for task, rows in [("expand_volume", _growing()), ("purge_volume", _due() | _revoked())]:
        for volume_id in rows.filter(cluster__retired_at=None, cluster__last_error="").values_list("pk", flat=True):
            nudge(task, volume_id)


def expand(volume_id: str) -> None:
    volume = _growing().with_related().filter(pk=volume_id).first()
    if volume is None or volume.size_gib is None:
        return
    try:
        runtime = runtimes.runtime_for(volume.cluster)
        is_only_a_number = volume.is_counted and volume.storage_class and not volume.storage_class.expandable
        if is_only_a_number or runtime.expand_volume(VolumeRef(volume.namespace, volume.pk), volume.size_gib):
            unfinished = Volume.objects.filter(pk=volume.pk, claimed_gib__lt=volume.size_gib)
            unfinished.filter(size_gib__gte=volume.size_gib).update(claimed_gib=volume.size_gib)
    except Rejected as refusal:
        _give_up_growing(volume, str(refusal))


def locate(volume_id: str) -> None:
    volume = Volume.objects.live().exclude(namespace="", claim="").with_related().filter(pk=volume_id).first()
    if volume is None:
        return
    runtime = runtimes.runtime_for(volume.cluster)
    if isinstance(source := volume.source, ExistingClaim):
        names = runtime.examine_source(source).nodes
    else:
        names = runtime.volume_nodes(VolumeRef(volume.namespace, volume.pk))
    if names is None or names:  # With no node at all, what was last known says more: it may come back.
        Volume.objects.filter(pk=volume.pk).update(nodes=None if names is None else sorted(names))


def purge(volume_id: str) -> None:
    """Delete the claims that a volume should no longer have: all after its grace period, or a revoked grant's."""
    if revoked := _revoked().with_related().filter(pk=volume_id).first():
        _withdraw(revoked)
    with transaction.atomic():  # The lock waits out a restore that began just in time.
        volume = _due().with_related().locked().filter(pk=volume_id).first()
    if volume is None:
        return
    for namespace in _namespaces(volume):
        runtimes.runtime_for(volume.cluster).delete_volume(VolumeRef(namespace, volume.pk), volume.source)
    forget(volume, action="volume.unregister" if volume.is_registered else "volume.erase")


@transaction.atomic
def forget(volume: Volume, *, action: str) -> None:
    lock_fleet()
    if _due().filter(pk=volume.pk).update(purge_due_at=None):
        audit.record(action, volume, actor=None)
        volume.shares.all().delete()
        volume.grants.all().delete()
        # With no history to name it in, its row would only stand in the way of deleting its group.
        Volume.objects.filter(pk=volume.pk, charged_micros=0, mounts=None).delete()


def _withdraw(volume: Volume) -> None:
    """A claim left in a group's namespace would let any pod there reach the files."""
    groups = _namespaces(volume)
    granted = {each.pk for each in Group.objects.filter(pk__in=groups.values()) if volume.pk in access.ceilings(each)}
    theirs = {namespace for namespace, group_id in groups.items() if group_id not in granted}
    in_use = theirs.intersection(volume.mounts.live().values_list("run__namespace", flat=True))
    for namespace in theirs - in_use:
        runtimes.runtime_for(volume.cluster).delete_volume(VolumeRef(namespace, volume.pk), volume.source)
    if not in_use:
        Volume.objects.filter(pk=volume.pk, revoked_at=volume.revoked_at).update(revoked_at=None)


@transaction.atomic
def _give_up_growing(asked: Volume, why: str) -> None:
    """So that nobody pays, in credit or in quota, for room that they did not get."""
    volume = _growing().with_related().locked().filter(pk=asked.pk, size_gib=asked.size_gib).first()
    if volume:
        rent.settle(volume)
        audit.update(volume, {"size_gib": volume.claimed_gib}, actor=None)
        notices.tell_managers(volume, "could not grow", f"It stays at {volume.claimed_gib} GiB. {why}")


def _namespaces(volume: Volume) -> dict[str, str]:
    """Those in which it may have a claim, each with its group's id."""
    mounted = volume.mounts.order_by().values_list("run__namespace", "run__session__group").distinct()
    return {**(volume.opened_in or {}), **dict(mounted)}


def _growing() -> VolumeQuerySet:
    return Volume.objects.live().filter(claimed_gib__lt=F("size_gib"))


def _revoked() -> VolumeQuerySet:
    return Volume.objects.kept().filter(group=None, revoked_at__isnull=False)


def _due() -> VolumeQuerySet:
    return Volume.objects.filter(purge_due_at__lte=timezone.now()).exclude(pk__in=Volume.objects.mounted())
