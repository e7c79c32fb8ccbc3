"""Which groups at the provider stand for which roles here."""

from django.db import transaction

from apps.accounts.models import Organization, User
from apps.accounts.scopes import Scope
from apps.audit import services as audit
from apps.core.errors import Forbidden, LimitReached
from apps.fleet.services.inventory import lock_fleet
from apps.people import consent
from apps.people.services import memberships
from apps.signin.models import MAX_MAPPINGS_PER_SCOPE, ClaimMapping


def may_map(user: User, scope: Scope) -> bool:
    """Not a group's own admins: a mapping can bring in everyone whom the provider knows."""
    if isinstance(scope, Organization):
        return user.administers(scope)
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
    mapping.needs_consent = consent.binds(actor)
    return audit.create(mapping, actor=actor)


def update(mapping: ClaimMapping, changes: audit.Changes, *, actor: User) -> ClaimMapping:
    """Its value or its role. What it is for stays."""
    check_may_map(actor, mapping.scope)
    return audit.update(mapping, {**changes, "needs_consent": consent.binds(actor)}, actor=actor)


def delete(mapping: ClaimMapping, *, actor: User) -> None:
    check_may_map(actor, mapping.scope)
    audit.delete(mapping, actor=actor)
