"""What people ask of a volume. The fleet lock comes first, since sessions are admitted against the same quotas."""

from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts import workplaces
from apps.accounts.models import Group, User
from apps.accounts.services import personal_group
from apps.audit import services as audit
from apps.core.errors import Forbidden, InUse, LimitReached, Refusal
from apps.core.tasks import nudge
from apps.core.wording import counted, format_moment
from apps.fleet.models import StorageClass
from apps.fleet.services.inventory import lock_fleet
from apps.storage import access, quotas
from apps.storage.limits import MAX_VOLUMES_PER_HOLDER
from apps.storage.models import Volume, VolumeQuerySet
from apps.storage.services import notices, rent


class NameTaken(Refusal):
    code = "name_taken"


class NotExpandable(Refusal):
    code = "not_expandable"


class Deleted(Refusal):
    code = "deleted"


@transaction.atomic
def create(
    *,
    name: str,
    size_gib: int,
    storage_class: StorageClass,
    group: Group | None = None,
    personal: bool = True,
    actor: User,
) -> Volume:
    """Its cluster hears of it only when a session first mounts it."""
    lock_fleet()
    group, owner = (_home_for(actor, group), actor) if personal else (_administered(actor, group), None)
    offered = StorageClass.objects.offered().select_related("cluster").filter(pk=storage_class.pk).first()
    if offered is None or not offered.cluster.is_open_to(actor):
        raise Refusal(f"The storage class {storage_class.name} is not offered.")
    volume = Volume(name=name, group=group, owner=owner, size_gib=size_gib, storage_class=offered)
    volume.cluster, volume.any_node = offered.cluster, offered.any_node
    volume.monthly_rate_micros = offered.monthly_rate_micros
    volume.clean_fields()
    held = (owner.volumes.all() if owner else group.volumes.filter(owner=None)).without_caches()
    if held.kept().count() >= MAX_VOLUMES_PER_HOLDER:
        raise LimitReached(
            f"{owner or group} can keep {MAX_VOLUMES_PER_HOLDER} volumes, until deleted ones are erased."
        )
    check_name_is_free(volume, held.filter(group=group))
    quotas.check_room_for_more(size_gib, group=group, person=owner)
    rent.check_affordable(volume, group, size_gib)
    return audit.create(volume, actor=actor)


@transaction.atomic
def expand(volume: Volume, size_gib: int, *, actor: User) -> None:
    access.check_manages(actor, volume)
    volume = lock_live(volume)
    if not (volume.group and volume.storage_class and volume.size_gib):
        raise NotExpandable("A registered volume's size is not gShare's to change.")
    volume.group.check_not_archived()
    if size_gib == volume.size_gib:
        return
    if size_gib < volume.size_gib:
        raise NotExpandable(f"A volume never shrinks, and this one has {volume.size_gib} GiB.")
    if not volume.can_grow:
        raise NotExpandable(
            f"The storage class {volume.storage_class.name} does not let volumes grow. "
            "Make a larger one, and copy the files over in a session that has both."
        )
    quotas.check_room_for_more(size_gib - volume.size_gib, group=volume.group, person=volume.owner)
    rent.settle(volume)
    rent.check_affordable(volume, volume.group, size_gib)
    audit.update(volume, {"size_gib": size_gib}, actor=actor)
    nudge("expand_volume", volume.pk)


@transaction.atomic
def delete(volume: Volume, *, actor: User) -> None:
    """Put it out of reach, to be erased after the grace period. Of a registered one, only gShare's record is."""
    access.check_deletes(actor, volume)
    volume = _lock(volume)
    if volume.deleted_at:
        return
    check_unmounted(volume)
    rent.settle(volume)
    volume.deleted_at = timezone.now()
    volume.purge_due_at = volume.deleted_at + timedelta(hours=settings.WORKSPACE_RETENTION_HOURS)
    volume.save(update_fields=["deleted_at", "purge_due_at"])
    audit.record("volume.delete", volume, actor=actor, after={"purge_due_at": volume.purge_due_at})
    nudge("purge_volume", volume.pk)  # It is due at once where there is no grace period.
    until = format_moment(volume.purge_due_at, notices.zone_of(volume))
    details = f"{actor} deleted it. It can be restored until {until}."
    notices.tell_managers(volume, "was deleted", details, but=actor)


def check_unmounted(volume: Volume) -> None:
    if mounted := Volume.objects.filter(pk=volume.pk).mounted().count():
        raise InUse(
            f"“{volume}” is mounted in {counted(mounted, 'session')}. Pause each, or stop sharing it with its owner."
        )


@transaction.atomic
def restore(volume: Volume, *, actor: User) -> None:
    """With its shares. Its rent goes on from where it stopped, or deleting would be a way to keep files for free."""
    access.check_restores(actor, volume)
    volume = _lock(volume)
    if volume.deleted_at is None:
        return
    check_restorable(volume, actor)
    volume.deleted_at = volume.purge_due_at = None
    volume.save(update_fields=["deleted_at", "purge_due_at"])
    audit.record("volume.restore", volume, actor=actor)
    notices.tell_managers(volume, "was restored", f"{actor} restored it.", but=actor)


def check_restorable(volume: Volume, actor: User) -> None:
    access.check_restores(actor, volume)
    group_ends_at = volume.group.files_kept_until if volume.group else None
    if not volume.can_restore or (group_ends_at and group_ends_at <= timezone.now()):
        raise Deleted(f"The time for restoring “{volume}” has passed.")
    if volume.group and volume.size_gib:
        quotas.check_room(volume.size_gib, group=volume.group, person=volume.owner, asker=actor)
    elif Volume.objects.live().leading_to_the_same_files_as(volume).exists():
        raise NameTaken("Its files have been registered again since.")


@transaction.atomic
def erase(volume: Volume, *, actor: User) -> None:
    """End a deleted volume's grace period now."""
    access.check_erases(actor, volume)
    volume = _lock(volume)
    if volume.deleted_at is None:
        raise InUse(f"“{volume}” is not deleted. Delete it first.")
    if volume.can_restore:
        end_grace_period(volume, f"{actor} had it erased.", actor=actor)
        nudge("purge_volume", volume.pk)


@transaction.atomic
def erase_with_group(volume: Volume, reason: str) -> None:
    """On the day that was announced at the end of its group's term, so without a grace period."""
    volume = _lock(volume)
    if not (volume.deleted_at or Volume.objects.filter(pk=volume.pk).mounted().exists()):
        volume.deleted_at = volume.purge_due_at = timezone.now()
        volume.save(update_fields=["deleted_at", "purge_due_at"])
        audit.record("volume.delete", volume, actor=None, after={"purge_due_at": volume.purge_due_at})
        notices.tell_managers(volume, "was erased", reason)
        nudge("purge_volume", volume.pk)


def end_grace_period(volume: Volume, reason: str, *, actor: User | None) -> None:
    """For a caller that holds the fleet's lock."""
    volume.purge_due_at = timezone.now()
    volume.save(update_fields=["purge_due_at"])
    audit.record("volume.end_grace_period", volume, actor=actor)
    notices.tell_managers(volume, "can no longer be restored", reason, but=actor)


def lock_live(volume: Volume) -> Volume:
    volume = _lock(volume)
    if volume.deleted_at:
        raise Deleted(f"“{volume}” is deleted. Restore it first.")
    return volume


def check_name_is_free(volume: Volume, neighbours: VolumeQuerySet) -> None:
    if namesake := next((other for other in neighbours.live().only("name") if other.folder == volume.folder), None):
        raise NameTaken(f"There is already a volume “{namesake}”. Choose another name.")


def _lock(volume: Volume) -> Volume:
    lock_fleet()
    if (locked := Volume.objects.with_related().locked().filter(pk=volume.pk).first()) is None:
        raise Deleted(f"“{volume}” has been erased.")
    return locked


def _home_for(user: User, group: Group | None) -> Group:
    group = group or workplaces.default_group(user)
    if group._state.adding:  # A request beside this one may have made it since.
        group = workplaces.own_group(user)
    if group._state.adding and user.may_get_own_group():
        return personal_group(user)
    if group._state.adding or not user.may_work_in(group):
        raise Forbidden(f"Only members of {group.name or 'a group'} can keep volumes in it.")
    return group


def _administered(user: User, group: Group | None) -> Group:
    if group is None or group._state.adding:
        raise ValidationError({"group": "Say which group the volume is for."})
    user.check_administers(group)
    group.check_not_archived()
    return group
