"""What an admin runs: a group, or an organization with all its groups."""

from typing import TypeAlias

from django.db.models import Q

from apps.accounts.models import ADMIN_ROLES, Group, Membership, MembershipQuerySet, Organization, User

Scope: TypeAlias = Group | Organization


def scope_field(scope: Scope) -> dict[str, Scope]:
    """The keyword that names it on a row that belongs to either a group or an organization."""
    return {"group" if isinstance(scope, Group) else "organization": scope}


def within(scope: Scope) -> Q:
    """Matches such rows of the scope itself, and of its groups."""
    return Q(**scope_field(scope)) | Q(group__in=scope.all_groups())


def memberships_in(scope: Scope) -> MembershipQuerySet:
    return Membership.objects.get_queryset().filter(within(scope))


def admins_of(scope: Scope) -> list[User]:
    """Whom to tell about it: its own admins or, if it has none, the nearest above."""
    active = User.objects.filter(is_active=True)
    if own := list(active.filter(pk__in=scope.memberships.filter(role__in=ADMIN_ROLES).values("user"))):
        return own
    if isinstance(scope, Group) and scope.organization:
        return admins_of(scope.organization)
    return list(active.filter(is_super_admin=True))
