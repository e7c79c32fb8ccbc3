"""Who may mount a volume, and who may change one."""

from collections.abc import Iterable

from django.db.models import F, Q

from apps.accounts.models import Group, User
from apps.accounts.scopes import administers
from apps.core.errors import Forbidden
from apps.storage.models import Volume, VolumeGrant, VolumeShare


def rights(user: User, group: Group) -> dict[str, bool]:
    """The volumes that a person can mount in their sessions of a group: each one's id, and whether to write."""
    if not user.may_work_in(group):
        return {}
    granted = ceilings(group)
    shares = VolumeShare.objects.filter(Q(user=None) | Q(user=user), group=group, volume__deleted_at=None)
    # The group's share comes first, so that one for the person takes its place.
    ordered = shares.order_by(F("user_id").asc(nulls_first=True)).values_list("volume", "volume__group", "writable")
    found = {
        volume_id: writable and granted.get(volume_id, True)
        for volume_id, home, writable in ordered
        if home == group.pk or volume_id in granted
    }
    own = Q(owner=user)
    if administers(user, group):
        found, own = found | granted, own | Q(owner=None)
    return found | dict.fromkeys(group.volumes.filter(own, deleted_at=None).values_list("pk", flat=True), True)


def ceilings(group: Group) -> dict[str, bool]:
    """The registered volumes that a group was granted: each one's id, and whether it may be written to."""
    grants = VolumeGrant.objects.covering(group).filter(volume__deleted_at=None)
    return dict(grants.order_by("writable").values_list("volume", "writable"))


def mountable(user: User, groups: Iterable[Group]) -> dict[Volume, dict[Group, bool]]:
    """By volume, the groups in whose sessions a person can mount it, and whether to write."""
    by_group = {group: rights(user, group) for group in groups}
    volumes = Volume.objects.with_related().filter(pk__in={pk for found in by_group.values() for pk in found})
    return {
        volume: {group: found[volume.pk] for group, found in by_group.items() if volume.pk in found}
        for volume in volumes.filter(cluster__retired_at=None)
        if volume.cluster.is_open_to(user)
    }


def may_manage(user: User, volume: Volume) -> bool:
    """To expand or share it. Admins cannot open a personal volume to others, or spend its owner's credit."""
    if volume.group is None:
        return user.is_super_admin
    if volume.owner_id:
        return volume.owner_id == user.pk and user.may_work_in(volume.group)
    return administers(user, volume.group)


def may_restore(user: User, volume: Volume) -> bool:
    return may_manage(user, volume) or (volume.group is not None and administers(user, volume.group))


def may_delete(user: User, volume: Volume) -> bool:
    """An owner who has left its group can still stop paying for it."""
    return volume.owner_id == user.pk or may_restore(user, volume)


def check_manages(user: User, volume: Volume) -> None:
    if not may_manage(user, volume):
        raise Forbidden(f"Only {_manager(volume)} can change “{volume}”.")


def check_restores(user: User, volume: Volume) -> None:
    if not may_restore(user, volume):
        raise Forbidden(f"Only {_manager(volume)} can restore “{volume}”.")


def check_deletes(user: User, volume: Volume) -> None:
    if not may_delete(user, volume):
        raise Forbidden(f"Only {'its owner' if volume.owner_id else _manager(volume)} can delete “{volume}”.")


def check_shares(user: User, volume: Volume, group: Group) -> None:
    if not volume.is_registered:
        check_manages(user, volume)
    elif not administers(user, group):
        raise Forbidden(f"Only an admin of {group} can decide who gets “{volume}” there.")


def check_unshares(user: User, volume: Volume, group: Group) -> None:
    """An owner who has left its group still can, or whoever has it mounted could keep them from deleting it."""
    if volume.owner_id != user.pk:
        check_shares(user, volume, group)


def _manager(volume: Volume) -> str:
    if volume.is_registered:
        return "a super_admin"
    return f"its owner, while in {volume.group}," if volume.owner_id else f"an admin of {volume.group}"
