"""What the admins of a group or an organization may do to its people. The edges ask before they call a service."""

from datetime import datetime

from apps.accounts.models import ADMIN_ROLES, Membership, Organization, User
from apps.accounts.scopes import Scope, memberships_in, within
from apps.audit.services import Changes
from apps.core.errors import Forbidden, Refusal
from apps.core.wording import format_last_day
from apps.people.services.memberships import is_above
from apps.sessions.states import ENDED_STATES


class MoreThanHeld(Refusal):
    code = "more_than_held"


def check_may_grant(actor: User, scope: Scope, role: str, expires_at: datetime | None) -> None:
    """An admin whose own role ends cannot make one, their own included, that lasts longer."""
    actor.check_administers(scope)
    if role not in ADMIN_ROLES or is_above(actor, scope):
        return
    own_end = scope.memberships.filter(user=actor).values_list("expires_at", flat=True).first()
    if own_end and (expires_at is None or expires_at > own_end):
        last_day = format_last_day(own_end, scope.zone)
        raise MoreThanHeld(f"Your own role ends on {last_day}, so an admin's that you give cannot last longer.")


def check_may_change(actor: User, membership: Membership, changes: Changes) -> None:
    check_only(actor, membership, changes, ["role", "expires_at"])
    expires_at = changes.get("expires_at", membership.expires_at)
    role = str(changes.get("role", membership.role))
    check_may_grant(actor, membership.scope, role, expires_at if isinstance(expires_at, datetime) else None)


def check_only(actor: User, row: object, changes: Changes, allowed: list[str]) -> None:
    others = [name for name, value in changes.items() if name not in allowed and getattr(row, name, None) != value]
    if others and not actor.is_super_admin:
        raise Forbidden(f"Only a super_admin can change anything but {' and '.join(allowed)}.")


def organization_that_may_disable(actor: User, user: User) -> Organization:
    """The actor's organization that the person agreed to be in, and that holds everything they belong to."""
    if not user.is_super_admin and user != actor:
        for organization in actor.administered_organizations():
            outside = user.memberships.exclude(within(organization)).exclude(group__personal_for=user)
            own_work = user.sessions.filter(group__personal_for=user).exclude(state__in=ENDED_STATES)
            agreed = memberships_in(organization).agreed().filter(user=user)
            if agreed.exists() and not (outside.exists() or own_work.exists()):
                return organization
    raise Forbidden("Only a super_admin can disable or enable this account. You can remove them from your groups.")
