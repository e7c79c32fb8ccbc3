"""What an admin runs: a group, or an organization with all its groups."""

from typing import TypeAlias

from django.db.models import Q
from django.http import HttpRequest

from apps.accounts.models import ADMIN_ROLES, Group, GroupQuerySet, Membership, MembershipQuerySet, Organization, User
from apps.audit.access import get_visible_or_404
from apps.core.errors import Forbidden

Scope: TypeAlias = Group | Organization


def groups_in(scope: Scope) -> GroupQuerySet:
    return Group.objects.filter(pk=scope.pk) if isinstance(scope, Group) else Group.objects.filter(organization=scope)


def scope_field(scope: Scope) -> dict[str, Scope]:
    """The keyword that names it on a row that belongs to either a group or an organization."""
    return {"group" if isinstance(scope, Group) else "organization": scope}


def within(scope: Scope) -> Q:
    """Matches such rows of the scope itself, and of its groups."""
    return Q(**scope_field(scope)) | Q(group__in=groups_in(scope))


def memberships_in(scope: Scope) -> MembershipQuerySet:
    return Membership.objects.get_queryset().filter(within(scope))


def administers(user: User, scope: Scope) -> bool:
    administered = user.administered_groups() if isinstance(scope, Group) else user.administered_organizations()
    return user.is_super_admin or administered.filter(pk=scope.pk).exists()


def check_administers(user: User, scope: Scope) -> None:
    if not administers(user, scope):
        raise Forbidden(f"Only an admin of {scope} can do this.")


def admins_of(scope: Scope) -> list[User]:
    """Whom to tell about it: its own admins or, if it has none, the nearest above."""
    active = User.objects.filter(is_active=True)
    if own := list(active.filter(pk__in=scope.memberships.filter(role__in=ADMIN_ROLES).values("user"))):
        return own
    if isinstance(scope, Group) and scope.organization:
        return admins_of(scope.organization)
    return list(active.filter(is_super_admin=True))


def get_administered(request: HttpRequest, user: User, pk: str) -> Scope:
    """404 for a scope that the person cannot see, and 403 for one that they see but do not run."""
    scope: Scope
    if pk.startswith("org_"):
        scope = get_visible_or_404(request, Organization.objects.visible_to(user), pk)
    else:
        scope = get_visible_or_404(request, Group.objects.visible_to(user), pk)
    check_administers(user, scope)
    return scope
