"""Joining, changing and leaving a group or an organization. `authority` says who may ask for it.

Sessions follow by themselves. Without a working role, a person cannot connect or resume, the queue pass drops what
waits, and the billing tick pauses what runs after a minute's notice to save.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import ADMIN_ROLES, WORKING_ROLES, Group, Membership, Role, User
from apps.accounts.scopes import Scope, admins_of, scope_field
from apps.audit import services as audit
from apps.core.errors import Refusal
from apps.core.tasks import nudge
from apps.credits.services.returns import return_unused
from apps.fleet.services.inventory import lock_fleet
from apps.notifications.models import Notification, Topic
from apps.notifications.services import notify_all
from apps.people.departure_plans import RemovalPlan
from apps.people.models import Departure, ImportedCredit, Invitation

_WORK_STOPS = (
    "Your sessions in it pause and keep their files, and its unused credit goes back to it. "
    "You can still download those files, under Files on each session's page."
)


class LastAdmin(Refusal):
    code = "last_admin"


class MembershipEnded(Refusal):
    code = "membership_ended"


@transaction.atomic
def add_member(
    user: User,
    group: Scope,
    role: str,
    *,
    expires_at: datetime | None = None,
    awaits_consent: bool = False,
    actor: User | None,
) -> Membership:
    """An org_admin's `group` is their organization. Someone who is in it already is left as they are."""
    lock_fleet()  # Every write to memberships takes it, so placement never acts on one that has just gone.
    check_takes_people(group)
    check_expiry(expires_at)
    end_expired(list(Membership.including_expired.expired().filter(user=user, **scope_field(group))))
    if membership := group.memberships.filter(user=user).first():
        return membership
    row = Membership(user=user, role=role, expires_at=expires_at, awaits_consent=awaits_consent, **scope_field(group))
    return audit.create(row, actor=actor)


@transaction.atomic
def confirm(membership: Membership) -> None:
    """The person's own yes."""
    lock_fleet()
    Departure.objects.filter(user=membership.user, **scope_field(membership.scope)).delete()
    if Membership.objects.filter(pk=membership.pk, awaits_consent=True).update(awaits_consent=False):
        audit.record("membership.confirm", membership, actor=membership.user)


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
    if (changed.user, changed.scope) != (current.user, current.scope):  # Only a super_admin can do that.
        check_takes_people(changed.scope)
        _after_removal([current], actor)
        notify_all([news_of_addition(changed.user, changed.scope, changed.role, actor)])
    elif changed.role != current.role and actor != changed.user:
        notify_all([news_of_role(changed, actor)])
    return_credit([current])
    nudge("place_queued")
    return changed


def news_of_addition(user: User, scope: Scope | None, role: str, actor: User | None) -> Notification:
    body = f"{actor or 'An admin'} added you as {role}. You can leave under Your groups."
    return news_for(user, f"You were added to {scope}", body)


def news_of_role(membership: Membership, actor: User | None) -> Notification:
    body = f"{actor or 'gShare'} changed it. {_WORK_STOPS if membership.role == Role.GUEST else ''}"
    return news_for(membership.user, f"Your role in {membership.scope} is now {membership.role}", body)


def news_for(user: User, title: str, body: str) -> Notification:
    return Notification(user=user, topic=Topic.PEOPLE, title=title, body=body, path=reverse("my_groups"))


def remove_member(membership: Membership, *, actor: User | None) -> None:
    remove_members([membership], actor=actor)


@transaction.atomic
def remove_members(memberships: Sequence[Membership], *, actor: User | None) -> None:
    """All of them, or none."""
    lock_fleet()
    rows = plan_removal(_reread(memberships), actor=actor).memberships
    for row in rows:
        audit.delete(row, actor=actor)
    _after_removal(rows, actor)


def plan_removal(memberships: Sequence[Membership], *, actor: User | None) -> RemovalPlan:
    leaving = [row for row in memberships if row.role in ADMIN_ROLES]
    for scope in {row.scope for row in leaving}:
        if actor and not is_above(actor, scope):
            _require_admin(scope, _needed_admins(scope).exclude(pk__in=[row.pk for row in leaving]))
    return RemovalPlan(memberships, actor)


@transaction.atomic
def leave(membership: Membership) -> None:
    """Even its last admin may, or appointing someone would be a way to keep them."""
    lock_fleet()
    for row in _reread(plan_leaving(membership).memberships):
        audit.delete(row, actor=row.user)
        _after_removal([row], row.user)


def plan_leaving(membership: Membership) -> RemovalPlan:
    check_may_leave(membership)
    return RemovalPlan([membership], membership.user)


def check_may_leave(membership: Membership) -> None:
    if membership.group and membership.group.personal_for_id == membership.user_id:
        raise Refusal("This group is your own, so there is nobody to leave.")


def is_last_admin(membership: Membership) -> bool:
    admins = membership.scope.memberships.filter(role__in=ADMIN_ROLES, user__is_active=True)
    return membership.role in ADMIN_ROLES and not admins.exclude(pk=membership.pk).exists()


def _reread(memberships: Sequence[Membership]) -> list[Membership]:
    rows = Membership.objects.filter(pk__in=[row.pk for row in memberships])
    return list(rows.select_related("user", "group", "organization"))


def _after_removal(rows: Sequence[Membership], actor: User | None) -> None:
    news = []
    for row in rows:
        invited = Invitation.objects.unanswered().filter(email=row.user.email, **scope_field(row.scope))
        invited.update(revoked_at=timezone.now())  # Or an old link would let them back in.
        if row.user == actor:
            Departure.objects.get_or_create(user=row.user, group=row.group, organization=row.organization)
            title, body = f"{row.user} left {row.scope}", "An invitation can bring them back."
            path = reverse("manage_people", args=[row.scope.pk])
            news += [
                Notification(user=admin, topic=Topic.PEOPLE, title=title, body=body, path=path)
                for admin in admins_of(row.scope)
                if admin != actor
            ]
        else:
            Departure.objects.filter(user=row.user, **scope_field(row.scope)).delete()  # It would let them rejoin.
            body = f"{actor or 'gShare'} removed you. {_WORK_STOPS if row.role in WORKING_ROLES else ''}"
            news.append(news_for(row.user, f"You were removed from {row.scope}", body))
    notify_all(news)
    return_credit(rows)
    nudge("place_queued")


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
        return_credit(expired)


def return_credit(ended: Sequence[Membership]) -> None:
    """Call it once these have ended or changed. Whoever may still work in the group keeps theirs."""
    for group in {row.group for row in ended if row.group}:
        return_unused(group)
        # Or a later import would take them to have what has just gone back.
        working = group.memberships.filter(role__in=WORKING_ROLES).values("user")
        ImportedCredit.objects.filter(group=group).exclude(user__in=working).delete()
    nudge("bill")  # Which ends their runs' bills now, and gives notice.


def check_takes_people(scope: Scope | None) -> None:
    if isinstance(scope, Group):
        scope.check_not_archived()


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
    needed = _needed_admins(scope)
    yield
    _require_admin(scope, needed)


def _needed_admins(scope: Scope) -> QuerySet[Membership]:
    admins = scope.memberships.filter(role__in=ADMIN_ROLES, user__is_active=True)
    return admins.filter(expires_at=None) if admins.filter(expires_at=None).exists() else admins


def _require_admin(scope: Scope, remaining: QuerySet[Membership]) -> None:
    if not remaining.exists():
        raise LastAdmin(f"That would leave {scope} without an admin. Appoint another first.")


def is_above(user: User, scope: Scope) -> bool:
    """Whether they run it without needing a membership of the scope itself."""
    organization = scope.organization if isinstance(scope, Group) else None
    return user.is_super_admin or (organization is not None and user.administers(organization))
