"""Who may mount a volume, and who may change one."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from django.db.models import Q

from apps.accounts.models import ADMIN_ROLES, Group, Membership, Role, User
from apps.core.errors import Forbidden
from apps.storage.models import Volume, VolumeGrant, VolumeShare


class GroupVolumes:
    """A group's volumes, grants and shares, read once so that they can be asked about many of its members."""

    def __init__(self, group: Group, *, only_for: User | None = None, without: VolumeShare | None = None) -> None:
        self._group, self._granted = group, ceilings(group)
        shares = VolumeShare.objects.filter(group=group, volume__deleted_at=None)
        volumes = group.volumes.filter(deleted_at=None, is_cache=False)
        if without:
            shares = shares.exclude(pk=without.pk)
        if only_for:
            shares = shares.filter(Q(user=None) | Q(user=only_for))
            volumes = volumes.filter(Q(owner=None) | Q(owner=only_for))
        # Both are by person, and None is the whole group.
        self._shared: defaultdict[str | None, dict[str, bool]] = defaultdict(dict)
        self._owned: defaultdict[str | None, dict[str, bool]] = defaultdict(dict)
        for user_id, volume_id, home, writable in shares.values_list("user", "volume", "volume__group", "writable"):
            if home == group.pk or volume_id in self._granted:
                self._shared[user_id][volume_id] = writable and self._granted.get(volume_id, True)
        for owner_id, volume_id in volumes.values_list("owner", "pk"):
            self._owned[owner_id][volume_id] = True

    def rights_of(self, member: User, *, is_admin: bool) -> dict[str, bool]:
        return self._rights(member.pk, is_admin)

    def rights_by_role(self, member_id: str) -> dict[str, bool]:
        """Finds out who is an admin, once for all who are asked about."""
        return self._rights(member_id, member_id in self._admin_ids)

    @cached_property
    def _admin_ids(self) -> set[str]:
        over_it = Q(group=self._group) | Q(organization__in=[self._group.organization_id])
        admins = Membership.objects.filter(over_it, role__in=ADMIN_ROLES).values("user")
        return set(User.objects.filter(Q(is_super_admin=True) | Q(pk__in=admins)).values_list("pk", flat=True))

    def _rights(self, member_id: str, is_admin: bool) -> dict[str, bool]:
        """Each part takes the place of those before it, so a person's own share replaces the group's."""
        as_admin = self._granted | self._owned[None] if is_admin else {}
        return self._shared[None] | self._shared[member_id] | as_admin | self._owned[member_id]


def rights(user: User, group: Group) -> dict[str, bool]:
    """The volumes that a person can mount in their sessions of a group: each one's id, and whether to write."""
    if not user.may_work_in(group):
        return {}
    return GroupVolumes(group, only_for=user).rights_of(user, is_admin=user.administers(group))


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


def may_only_read(user: User, volume: Volume) -> bool:
    """Without mounting it: its owner, even after leaving its group, and the leads of an archived group its own."""
    if volume.owner_id or volume.group is None or volume.group.archived_at is None:
        return volume.owner_id == user.pk
    return user.memberships.filter(group=volume.group, role=Role.GROUP_ADMIN).exists()


def may_manage(user: User, volume: Volume) -> bool:
    """To expand or share it. Admins cannot open a personal volume to others, or spend its owner's credit."""
    if volume.group is None:
        return user.is_super_admin
    if volume.owner_id:
        return volume.owner_id == user.pk and user.may_work_in(volume.group)
    return user.administers(volume.group)


def may_restore(user: User, volume: Volume) -> bool:
    return may_manage(user, volume) or (volume.group is not None and user.administers(volume.group))


def may_delete(user: User, volume: Volume) -> bool:
    """An owner who has left its group can still stop paying for it."""
    return volume.owner_id == user.pk or may_restore(user, volume)


def may_erase(user: User, volume: Volume) -> bool:
    """A group's admins may delete a member's volume, but not take away the time in which to bring it back."""
    return user.is_super_admin or volume.owner_id == user.pk or may_manage(user, volume)


def check_manages(user: User, volume: Volume) -> None:
    if not may_manage(user, volume):
        raise Forbidden(f"Only {_manager(volume)} can change “{volume}”.")


def check_restores(user: User, volume: Volume) -> None:
    if not may_restore(user, volume):
        raise Forbidden(f"Only {_manager(volume)} can restore “{volume}”.")


def check_deletes(user: User, volume: Volume) -> None:
    if not may_delete(user, volume):
        raise Forbidden(f"Only {'its owner' if volume.owner_id else _manager(volume)} can delete “{volume}”.")


def check_erases(user: User, volume: Volume) -> None:
    if not may_erase(user, volume):
        raise Forbidden(f"Only {'its owner' if volume.owner_id else _manager(volume)} can erase “{volume}” now.")


def check_shares(user: User, volume: Volume, group: Group) -> None:
    if not volume.is_registered:
        check_manages(user, volume)
    elif not user.administers(group):
        raise Forbidden(f"Only an admin of {group} can decide who gets “{volume}” there.")


def check_unshares(user: User, volume: Volume, group: Group) -> None:
    """An owner who has left its group still can, or whoever has it mounted could keep them from deleting it."""
    if volume.owner_id != user.pk:
        check_shares(user, volume, group)


def _manager(volume: Volume) -> str:
    if volume.is_registered:
        return "a super_admin"
    return f"its owner, while in {volume.group}," if volume.owner_id else f"an admin of {volume.group}"
