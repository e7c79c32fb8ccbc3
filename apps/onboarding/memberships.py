"""Joining, changing and leaving a group or an organization. `authority` says who may ask for it.

Sessions follow by themselves. Without a working role, a person cannot connect or resume, the queue pass drops what
waits, and the billing tick pauses what runs after a minute's notice to save.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from apps.accounts.models import ADMIN_ROLES, Group, Membership, User
from apps.accounts.scopes import Scope, administers, scope_field
from apps.audit import services as audit
from apps.core.errors import Refusal
from apps.core.tasks import Task, nudge
from apps.fleet.services.inventory import lock_fleet
from apps.onboarding.models import Invitation


class LastAdmin(Refusal):
    code = "last_admin"


class MembershipEnded(Refusal):
    code = "membership_ended"


@transaction.atomic
def add_member(
    user: User, group: Scope, role: str, *, expires_at: datetime | None = None, actor: User | None
) -> Membership:
    """An org_admin's `group` is their organization. Someone who is in it already is left as they are."""
    lock_fleet()  # Every write to memberships takes it, so placement never acts on one that has just gone.
    check_expiry(expires_at)
    end_expired(list(Membership.including_expired.expired().filter(user=user, **scope_field(group))))
    if membership := group.memberships.filter(user=user).first():
        return membership
    return audit.create(Membership(user=user, role=role, expires_at=expires_at, **scope_field(group)), actor=actor)


@transaction.atomic
def change_member(membership: Membership, changes: audit.Changes, *, actor: User | None) -> Membership:
    lock_fleet()
    if (current := Membership.objects.filter(pk=membership.pk).first()) is None:
        raise MembershipEnded(f"{membership.user} is no longer in {membership.scope}.")
    with _keeping_an_admin(current, actor):
        changed = audit.update(current, changes, actor=actor)
    if changed.expires_at != current.expires_at:
        check_expiry(changed.expires_at)
        Membership.objects.filter(pk=changed.pk).update(warned_of_expiry=False)
    nudge(Task.PLACE_QUEUED)
    return changed


@transaction.atomic
def remove_member(membership: Membership, *, actor: User | None) -> None:
    lock_fleet()
    if current := Membership.objects.filter(pk=membership.pk).first():
        with _keeping_an_admin(current, actor):
            audit.delete(current, actor=actor)
        invited = Invitation.objects.unanswered().filter(email=current.user.email, **scope_field(current.scope))
        invited.update(revoked_at=timezone.now())  # Or an old link would let them back in.
        nudge(Task.PLACE_QUEUED)


def end_expired(expired: Sequence[Membership]) -> None:
    """The caller holds the fleet lock."""
    if expired:
        audit.record_all(
            audit.entry("membership.expire", row, actor=None, before={"user_id": row.user_id, "role": row.role})
            for row in expired
        )
        rows = Membership.including_expired.filter(pk__in=[row.pk for row in expired])
        in_its_scope = Q(group=OuterRef("group")) | Q(organization=OuterRef("organization"))
        ended_since = rows.filter(in_its_scope, user__email=OuterRef("email"), expires_at__gt=OuterRef("created_at"))
        Invitation.objects.unanswered().filter(Exists(ended_since)).update(revoked_at=timezone.now())  # As on removal.
        rows.delete()


def check_expiry(expires_at: datetime | None) -> None:
    if expires_at and expires_at <= timezone.now():
        raise ValidationError("The end of a membership must be in the future.")


@contextmanager
def _keeping_an_admin(membership: Membership, actor: User | None) -> Iterator[None]:
    """Refuse to take away a scope's last admin, or its last without an end, unless it is asked from above."""
    scope = membership.scope
    if membership.role not in ADMIN_ROLES or actor is None or is_above(actor, scope):
        yield
        return
    admins = scope.memberships.filter(role__in=ADMIN_ROLES, user__is_active=True)
    needed = admins.filter(expires_at=None) if admins.filter(expires_at=None).exists() else admins
    yield
    if not needed.exists():
        raise LastAdmin(f"That would leave {scope} without an admin. Appoint another first.")


def is_above(user: User, scope: Scope) -> bool:
    """Whether they run it without needing a membership of the scope itself."""
    organization = scope.organization if isinstance(scope, Group) else None
    return user.is_super_admin or (organization is not None and administers(user, organization))


@transaction.atomic
def remove_members(memberships: Sequence[Membership], *, actor: User | None) -> None:
    """All of them, or none."""
    for membership in memberships:
        remove_member(membership, actor=actor)
