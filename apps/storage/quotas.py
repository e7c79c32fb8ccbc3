"""How much storage a person, a group and an organization have taken. Exact while the reader holds the fleet lock."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from django.db.models import Q, Sum

from apps.accounts.models import Group, User
from apps.catalog.models import Restriction
from apps.catalog.policies import Layer, layers_for, layers_over, strictest
from apps.core.errors import Refusal
from apps.storage.models import Volume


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


@dataclass(frozen=True)
class _Quota:
    holder: User | Group
    limit_gib: int
    layer: Layer

    @property
    def name(self) -> str:
        return "storage" if isinstance(self.holder, User) else "group_storage"

    @property
    def statement(self) -> str:
        if isinstance(self.holder, User):
            return f"Your limit for storage{self.layer.where} is {self.limit_gib} GiB"
        return f"The group's limit for storage is {self.limit_gib} GiB"

    @property
    def counted(self) -> Q:
        return Q(group=pk) | Q(group__organization=pk) if (pk := self.layer.scope_id) else Q()

    def refusal(self, message: str, **details: str) -> StorageQuotaExceeded:
        return StorageQuotaExceeded(message, quota=self.name, set_by=self.layer.set_by, **details)


def use_of_person(user: User) -> Use:
    """In all their groups, against the limit that the policies give them in their default one."""
    return _use(user, Q(), layers_for(user, user.working_groups().first() or Group())[-1].limits.max_storage_gib)


def use_of_group(group: Group) -> Use:
    return _use(group, Q(), strictest(layers_over(group), "max_group_storage_gib").limits.max_group_storage_gib)


def gib_by_group(organization_id: str) -> Counter[str]:
    volumes = Volume.objects.filter(group__organization=organization_id).live().without_caches()
    kept = Q(sessions__is_throwaway=False) & ~Q(sessions__state="terminated")
    groups = Group.objects.filter(organization=organization_id).order_by()
    used = Counter(dict(volumes.order_by().values_list("group").annotate(gib=Sum("size_gib", default=0))))
    used.update(dict(groups.values_list("pk").annotate(gib=Sum("sessions__workspace_gib", filter=kept, default=0))))
    return used


def check_room(gib: int, *, group: Group, person: User | None, asker: User | None = None) -> None:
    """Refuse to add this much to a group and, unless it is the group's own, to a person."""
    layers = layers_over(group)
    for quota in _quotas(group, layers, person):
        use = _use(quota.holder, quota.counted, quota.limit_gib)
        if use.total_gib + gib <= quota.limit_gib:
            continue
        if quota.holder == person and asker not in (None, person):  # The figures cover their other groups too.
            raise quota.refusal("Its owner has no room for it in their storage quota.")
        raise quota.refusal(
            f"{quota.statement}, with {use.volumes_gib} GiB in volumes and "
            f"{use.workspaces_gib} GiB in workspaces, paused ones too. This needs {gib} GiB more. "
            f"Delete a volume, terminate a session, or {quota.layer.way_to_more}.",
            limit=f"{quota.limit_gib} GiB",
            used=f"{use.total_gib} GiB",
            requested=f"{gib} GiB",
        )
    if group.organization_id and (limit_gib := layers[-1].limits.max_organization_storage_gib) is not None:
        _check_organization(gib, group, group.organization_id, limit_gib)


def check_throwaway(gib: int, *, group: Group, person: User) -> None:
    """Its workspace lasts for one job and takes no room, but none may be larger than a whole quota."""
    for quota in _quotas(group, layers_over(group), person):
        if gib > quota.limit_gib:
            raise quota.refusal(
                f"{quota.statement}, and this workspace asks for {gib} GiB. "
                f"Choose a smaller disk, or {quota.layer.way_to_more}.",
                limit=f"{quota.limit_gib} GiB",
                requested=f"{gib} GiB",
            )


def check_room_for_more(gib: int, *, group: Group, person: User | None) -> None:
    """As `check_room`, for a new or larger volume.

    Deleting one makes room at once, though its files stay. So that deleting and restoring by turns cannot keep any
    amount, volumes and deleted volumes together stay within twice the limit.
    """
    check_room(gib, group=group, person=person)
    for quota in _quotas(group, layers_over(group), person):
        volumes = quota.holder.volumes.filter(quota.counted)
        kept = (volumes.live() | volumes.restorable_with_files()).without_caches()
        if _sum(kept, "size_gib") + gib > 2 * quota.limit_gib:
            raise quota.refusal(
                f"With the deleted ones that can still be restored, the volumes of {quota.holder} would take more "
                f"than twice the limit of {quota.limit_gib} GiB. Erase some of those, or {quota.layer.way_to_more}."
            )


def _quotas(group: Group, layers_of_group: list[Layer], person: User | None) -> list[_Quota]:
    layers = layers_for(person, group) if person else []
    own = [_Quota(person, gib, each) for each in layers if person and (gib := each.limits.max_storage_gib) is not None]
    layer = strictest(layers_of_group, "max_group_storage_gib")
    return own if (gib := layer.limits.max_group_storage_gib) is None else [*own, _Quota(group, gib, layer)]


def _check_organization(gib: int, group: Group, organization_id: str, limit_gib: int) -> None:
    """What is set aside for a group is kept from those that have no share. Figures are for the admins."""
    used, shares = gib_by_group(organization_id), Restriction.objects.storage_shares(organization_id)
    taken = used if group.pk in shares else used | Counter(shares)
    if taken.total() + gib > limit_gib:
        raise StorageQuotaExceeded(
            f"{group.organization} has no room for {gib} GiB more in the storage quota that a super_admin gave it. "
            "Delete a volume, terminate a session, or ask its admins for a share.",
            quota="organization_storage",
            set_by="super_admin",
            requested=f"{gib} GiB",
        )


def _use(holder: User | Group, counted: Q, limit_gib: int | None) -> Use:
    kept = holder.sessions.filter(counted, is_throwaway=False).exclude(state="terminated")
    return Use(
        _sum(holder.volumes.filter(counted).live().without_caches(), "size_gib"), _sum(kept, "workspace_gib"), limit_gib
    )


def _sum(rows: Any, column: str) -> int:
    return int(rows.aggregate(gib=Sum(column, default=0))["gib"])
