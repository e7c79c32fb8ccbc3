"""Adding one person by their address."""

from datetime import datetime

from django.db import transaction

from apps.accounts.models import Group, Membership, User
from apps.accounts.scopes import Scope, scope_field
from apps.fleet.services.inventory import lock_fleet
from apps.people import consent
from apps.people.imports.plan import Target
from apps.people.imports.rows import Row
from apps.people.models import Invitation
from apps.people.services import imports, invitations, memberships


@transaction.atomic
def add_or_invite(email: str, scope: Scope, role: str, end: datetime | None, *, actor: User) -> Membership | Invitation:
    """At once where `consent` allows it. A group makes an account for an address that has none."""
    lock_fleet()
    user = User.objects.filter(email=(email := email.lower())).first()
    if user is None and isinstance(scope, Group):
        [result] = imports.run([Row(1, email, role=role)], Target(scope, actor, end)).results
        if result.outcome == "error":
            raise imports.CannotImport(result.message)
        return scope.memberships.get(user__email=email)
    if user and scope.memberships.filter(user=user).exists():
        raise imports.CannotImport(f"{email} is already in {scope}.")
    is_bound = consent.binds(actor) and user != actor
    if user is None or (is_bound and not consent.may_add_at_once(user, scope)):
        draft = Invitation(email=email, role=role, membership_expires_at=end, **scope_field(scope))
        return invitations.invite(draft, actor=actor)
    membership = memberships.add_member(user, scope, role, expires_at=end, awaits_consent=is_bound, actor=actor)
    invitations.welcome([(user, scope, role)], actor=actor)
    return membership
