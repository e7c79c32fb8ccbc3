"""Which groups at the provider stand for which roles here, and making a person's memberships agree."""

from collections.abc import Collection

from django.db import transaction

from apps.accounts.models import Organization, Role, User
from apps.accounts.scopes import Scope
from apps.audit import services as audit
from apps.core.errors import Forbidden, LimitReached
from apps.fleet.services.inventory import lock_fleet
from apps.onboarding import memberships
from apps.signin.models import MAX_MAPPINGS_PER_SCOPE, ClaimMapping, MappedMembership


def may_map(user: User, scope: Scope) -> bool:
    """Not a group's own admins: a mapping can bring in everyone whom the provider knows."""
    if isinstance(scope, Organization):
        return user.is_super_admin or user.administered_organizations().filter(pk=scope.pk).exists()
    return memberships.is_above(user, scope)


def check_may_map(user: User, scope: Scope) -> None:
    if not may_map(user, scope):
        raise Forbidden(f"Only an org_admin or a super_admin can change who joins {scope} through single sign-on.")


@transaction.atomic
def create(mapping: ClaimMapping, *, actor: User) -> ClaimMapping:
    check_may_map(actor, mapping.scope)
    lock_fleet()  # So that a form sent twice at once is refused in words, and the count holds.
    if mapping.scope.claim_mappings.count() >= MAX_MAPPINGS_PER_SCOPE:
        raise LimitReached(f"{mapping.scope} can have {MAX_MAPPINGS_PER_SCOPE} mappings. Delete one first.")
    return audit.create(mapping, actor=actor)


def update(mapping: ClaimMapping, changes: audit.Changes, *, actor: User) -> ClaimMapping:
    """Its value or its role. What it is for stays."""
    check_may_map(actor, mapping.scope)
    return audit.update(mapping, changes, actor=actor)


def delete(mapping: ClaimMapping, *, actor: User) -> None:
    check_may_map(actor, mapping.scope)
    audit.delete(mapping, actor=actor)


@transaction.atomic
def follow(user: User, groups: Collection[str]) -> None:
    """Add, change and end the memberships that claims make. Those that an admin made are left alone."""
    lock_fleet()
    wanted = _roles_for(groups)
    for membership in user.memberships.select_related("group", "organization", "mapped"):
        role = wanted.pop(membership.scope, None)
        if not hasattr(membership, "mapped"):
            continue
        if role is None:
            memberships.remove_member(membership, actor=None)
        elif role != membership.mapped.role:  # So a role that an admin gave lasts until the claims change.
            memberships.change_member(membership, {"role": role}, actor=None)
            MappedMembership.objects.filter(membership=membership).update(role=role)
    for scope, role in wanted.items():
        MappedMembership.objects.create(membership=memberships.add_member(user, scope, role, actor=None), role=role)


def _roles_for(groups: Collection[str]) -> dict[Scope, str]:
    """Where several mappings name one group, the most powerful role wins."""
    matching = ClaimMapping.objects.filter(value__in=groups).select_related("group", "organization")
    weakest_first = sorted(matching, key=lambda mapping: Role.values.index(mapping.role), reverse=True)
    return {mapping.scope: mapping.role for mapping in weakest_first}
