"""Deciding who gets a volume. Sessions that lose one are found by the billing tick, and at their next start."""

from collections.abc import Collection

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from apps.accounts.models import WORKING_ROLES, Group, Membership, User
from apps.audit import services as audit
from apps.core.errors import Refusal
from apps.core.tasks import for_each
from apps.core.wording import listed
from apps.fleet.services.inventory import lock_fleet
from apps.storage import access
from apps.storage.limits import MAX_PEOPLE_AT_ONCE
from apps.storage.models import Volume, VolumeShare
from apps.storage.services import notices, volumes


class NotGranted(Refusal):
    code = "not_granted"


@transaction.atomic
def share(
    volume: Volume, *, group: Group | None = None, emails: Collection[str] = (), writable: bool = False, actor: User
) -> list[VolumeShare]:
    """With these members or, if none is named, the whole group. It replaces what they had."""
    group = group or volume.group
    if group is None:
        raise ValidationError({"group": "Say in which group to share it."})
    access.check_shares(actor, volume, group)
    volume = volumes.lock_live(volume)
    _check_allowed(volume, group, writable)
    people: list[User | None] = [*_members(group, emails)] or [None]
    had = {row.user: row for row in volume.shares.filter(group=group).select_related("user", "group")}
    shares = [had.get(user) or VolumeShare(volume=volume, group=group, user=user) for user in people]
    changed = [row for row in shares if row._state.adding or row.writable != writable]
    reached = [user for user in people if user] if emails else list(_everyone_in(group))
    newcomers = [user for user in reached if had.keys().isdisjoint({None, user}) and user not in (actor, volume.owner)]
    for row in changed:
        row.writable = writable
    VolumeShare.objects.bulk_create(changed, update_conflicts=True, unique_fields=["pk"], update_fields=["writable"])
    audit.record_all(
        audit.entry("volume.share", volume, actor=actor, after=_described(row), scope=group) for row in changed
    )
    notices.tell(newcomers, volume, "was shared with you", f"Tick it when you start a session in {group}.")
    return shares


@transaction.atomic
def unshare(row: VolumeShare, *, actor: User | None) -> None:
    if actor:
        access.check_unshares(actor, row.volume, row.group)
    lock_fleet()
    if VolumeShare.objects.filter(pk=row.pk).delete()[0]:
        audit.record("volume.unshare", row.volume, actor=actor, before=_described(row), scope=row.group)


def forget_former_members() -> None:
    """Their shares already count for nothing. This keeps them from counting again if the person comes back."""
    is_member = Exists(Membership.objects.filter(user=OuterRef("user"), group=OuterRef("group")))
    for_each(VolumeShare.objects.exclude(user=None).filter(~is_member).values_list("pk", flat=True), _forget)


def _forget(share_id: str) -> None:
    if row := VolumeShare.objects.filter(pk=share_id).first():
        unshare(row, actor=None)


def _check_allowed(volume: Volume, group: Group, writable: bool) -> None:
    if volume.group_id == group.pk:
        return
    if not volume.is_registered:
        raise NotGranted(f"“{volume}” can be shared only within {volume.group}.")
    if (may_write := access.ceilings(group).get(volume.pk)) is None:
        raise NotGranted(f"“{volume}” is not registered for {group}. A super_admin can change that.")
    if writable and not may_write:
        raise NotGranted(f"{group} may only read “{volume}”. A super_admin can change that.")


def _everyone_in(group: Group) -> QuerySet[User]:
    return User.objects.filter(pk__in=group.memberships.filter(role__in=WORKING_ROLES).values("user"))


def _members(group: Group, emails: Collection[str]) -> list[User]:
    if len(emails) > MAX_PEOPLE_AT_ONCE:
        raise ValidationError(f"Name at most {MAX_PEOPLE_AT_ONCE} people at once.")
    wanted = {email.strip().lower() for email in emails}
    found = list(_everyone_in(group).filter(email__in=wanted))
    if strangers := sorted(wanted - {user.email for user in found}):
        raise ValidationError(f"These are not members of {group}: {listed(strangers)}.")
    return found


def _described(row: VolumeShare) -> dict[str, object]:
    return {"with": str(row.user or f"everyone in {row.group}"), "writable": row.writable}
