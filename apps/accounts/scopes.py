"""What an admin runs: a group, or an organization with all its groups."""

from typing import TypeAlias

from django.http import HttpRequest

from apps.accounts.models import Group, GroupQuerySet, Organization, Role, User
from apps.audit.access import get_visible_or_404
from apps.core.errors import Forbidden

Scope: TypeAlias = Group | Organization


def groups_in(scope: Scope) -> GroupQuerySet:
    return Group.objects.filter(pk=scope.pk) if isinstance(scope, Group) else Group.objects.filter(organization=scope)


def administers(user: User, scope: Scope) -> bool:
    administered = user.administered_groups() if isinstance(scope, Group) else user.administered_organizations()
    return user.is_super_admin or administered.filter(pk=scope.pk).exists()


def check_administers(user: User, scope: Scope) -> None:
    if not administers(user, scope):
        raise Forbidden(f"Only an admin of {scope} can do this.")


def admins_of(scope: Scope) -> list[User]:
    """Whom to tell about it: its own admins or, if it has none, the nearest above."""
    active = User.objects.filter(is_active=True)
    if isinstance(scope, Organization):
        return list(active.filter(memberships__organization=scope) or active.filter(is_super_admin=True))
    if leads := list(active.filter(memberships__group=scope, memberships__role=Role.GROUP_ADMIN)):
        return leads
    return admins_of(scope.organization) if scope.organization else list(active.filter(is_super_admin=True))


def get_administered(request: HttpRequest, user: User, pk: str) -> Scope:
    """404 for a scope that the person cannot see, and 403 for one that they see but do not run."""
    scope: Scope
    if pk.startswith("org_"):
        scope = get_visible_or_404(request, Organization.objects.visible_to(user), pk)
    else:
        scope = get_visible_or_404(request, Group.objects.visible_to(user), pk)
    check_administers(user, scope)
    return scope
