"""How much storage a person and a group have taken. Exact while the reader holds the fleet lock."""

from dataclasses import dataclass

from django.db.models import Sum

from apps.accounts.models import Group, User
from apps.catalog.policies import Rulebook, limits_for
from apps.core.errors import Refusal


class StorageQuotaExceeded(Refusal):
    code = "quota_exceeded"


@dataclass(frozen=True)
class Use:
    volumes_gib: int
    workspaces_gib: int  # Of every session that is neither terminated nor a throwaway, paused ones too.
    limit_gib: int | None

    @property
    def total_gib(self) -> int:
        return self.volumes_gib + self.workspaces_gib


def use_of_person(user: User) -> Use:
    """In all their groups, against the limit that they have in their default one."""
    return _use(user, limits_for(user, user.working_groups().first() or Group()).max_storage_gib)


def use_of_group(group: Group) -> Use:
    return _use(group, _group_limit(group))


def check_room(gib: int, *, group: Group, person: User | None, asker: User | None = None) -> None:
    """Refuse to add this much to a group and, unless it is the group's own, to a person."""
    if person and (limit := limits_for(person, group).max_storage_gib) is not None:
        use = _use(person, limit)
        if asker not in (None, person) and use.total_gib + gib > limit:  # The figures cover their other groups too.
            raise StorageQuotaExceeded("Its owner has no room for it in their storage quota.", quota="storage")
        _check(gib, use, "storage", "Your limit")
    if (limit := _group_limit(group)) is not None:
        _check(gib, _use(group, limit), "group_storage", "The group's limit")


def check_throwaway(gib: int, *, group: Group, person: User) -> None:
    """Its workspace lasts for one job and takes no room, but none may be larger than a whole quota."""
    for quota, whose, limit in [
        ("storage", "Your limit", limits_for(person, group).max_storage_gib),
        ("group_storage", "The group's limit", _group_limit(group)),
    ]:
        if limit is not None and gib > limit:
            raise StorageQuotaExceeded(
                f"{whose} for storage is {limit} GiB, and this workspace asks for {gib} GiB. Choose a smaller disk.",
                quota=quota,
                limit=f"{limit} GiB",
                requested=f"{gib} GiB",
            )


def check_room_for_more(gib: int, *, group: Group, person: User | None) -> None:
    """As `check_room`, for a new or larger volume.

    Deleting one makes room at once, though its files stay. So that deleting and restoring by turns cannot keep any
    amount, volumes and deleted volumes together stay within twice the limit.
    """
    check_room(gib, group=group, person=person)
    if person:
        _check_kept(gib, person, limits_for(person, group).max_storage_gib, "storage")
    _check_kept(gib, group, _group_limit(group), "group_storage")


def _check_kept(gib: int, holder: User | Group, limit_gib: int | None, quota: str) -> None:
    if limit_gib is None:
        return
    kept = (holder.volumes.live() | holder.volumes.restorable_with_files()).without_caches()
    if kept.aggregate(gib=Sum("size_gib", default=0))["gib"] + gib > 2 * limit_gib:
        raise StorageQuotaExceeded(
            f"With the deleted ones that can still be restored, the volumes of {holder} would take more than twice "
            f"the limit of {limit_gib} GiB. Erase some of those, or ask a super_admin to raise the limit.",
            quota=quota,
        )


def _check(gib: int, use: Use, quota: str, whose: str) -> None:
    if use.limit_gib is not None and use.total_gib + gib > use.limit_gib:
        raise StorageQuotaExceeded(
            f"{whose} for storage is {use.limit_gib} GiB, with {use.volumes_gib} GiB in volumes and "
            f"{use.workspaces_gib} GiB in workspaces, paused ones too. This needs {gib} GiB more. "
            "Delete a volume, terminate a session, or ask a super_admin to raise the limit.",
            quota=quota,
            limit=f"{use.limit_gib} GiB",
            used=f"{use.total_gib} GiB",
            requested=f"{gib} GiB",
        )


def _group_limit(group: Group) -> int | None:
    return Rulebook.for_group(group).limits_of_group(group).max_group_storage_gib


def _use(holder: User | Group, limit_gib: int | None) -> Use:
    volumes = holder.volumes.live().without_caches().aggregate(gib=Sum("size_gib", default=0))
    kept = holder.sessions.filter(is_throwaway=False).exclude(state="terminated")
    workspaces = kept.aggregate(gib=Sum("workspace_gib", default=0))
    return Use(volumes["gib"], workspaces["gib"], limit_gib)
