"""Bringing people in and out, which touches their wallet, tokens and sessions too."""

from django.db import transaction
from django.db.models import Q

from apps.accounts import services as accounts
from apps.accounts.models import Group, Membership, Organization, User
from apps.audit import services as audit
from apps.audit.in_use import is_referred_to
from apps.audit.models import AuditEntry
from apps.audit.services import Changes
from apps.core.errors import Forbidden, InUse
from apps.core.wording import counted
from apps.credits.models import Wallet
from apps.credits.services import wallet_of
from apps.fleet.services.inventory import lock_fleet
from apps.people.departure_plans import plan_disabling
from apps.people.services import credentials
from apps.people.services.memberships import end_expired
from apps.sessions.services import lifecycle


@transaction.atomic
def create_person(user: User, *, password: str = "", actor: User | None) -> User:
    """A password given here has to be replaced at first sign-in."""
    accounts.create_user(user, actor=actor)
    wallet_of(user)
    if password:
        credentials.assign_password(user, password, actor=actor)
    return user


@transaction.atomic
def update_person(user: User, changes: Changes, *, password: str = "", actor: User | None) -> User:
    lock_fleet()  # So that none of their sessions is placed while they are being disabled.
    user = accounts.update_user(user, changes, actor=actor)
    if password:
        credentials.assign_password(user, password, actor=actor)
    if not user.is_active:
        plan = plan_disabling(user)
        for token in plan.tokens:
            accounts.revoke_token(token, actor=actor)
        for session in plan.sessions.locked():
            lifecycle.pause(session, actor=actor, reason="Its owner's account was disabled.")
    return user


@transaction.atomic
def set_active(user: User, is_active: bool, *, organization: Organization, actor: User) -> None:
    """Disable or enable someone for an organization, whose admins see the entry."""
    check_may_set_active(user, is_active)
    if user.is_active != is_active:
        update_person(user, {"is_active": is_active}, actor=actor)
        audit.record("user.enable" if is_active else "user.disable", user, actor=actor, scope=organization)


def check_may_set_active(user: User, is_active: bool) -> None:
    if is_active and not user.is_active and _was_disabled_by_the_site(user):
        raise Forbidden("A super_admin disabled this account, so only a super_admin can enable it.")


def _was_disabled_by_the_site(user: User) -> bool:
    """An organization's own entry follows the change that it made."""
    switches = Q(action="user.disable") | Q(action="user.update", after__has_key="is_active")
    latest = AuditEntry.objects.filter(switches, target_id=user.pk).first()
    return latest is None or latest.action != "user.disable"


@transaction.atomic
def delete_group(group: Group, *, actor: User | None) -> None:
    lock_fleet()
    _check_is_empty(group)
    end_expired(list(Membership.including_expired.filter(group=group)))
    audit.delete(group, actor=actor)


def can_delete_group(group: Group) -> bool:
    """Its expired memberships and its wallet would go with it."""
    rows = [group, *Wallet.objects.filter(group=group)]
    return not (group.memberships.exists() or any(is_referred_to(row, besides=Membership) for row in rows))


def _check_is_empty(group: Group) -> None:
    if count := group.memberships.count():
        raise InUse(f"{group} still has {counted(count, 'member')}. Remove them first.")
