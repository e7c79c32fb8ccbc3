"""Whom an admin may make a member without asking. Everyone else is invited, and nothing changes until they accept."""

from collections.abc import Collection

from apps.accounts.models import Group, User
from apps.accounts.scopes import Scope, memberships_in, scope_field
from apps.people.models import Departure
from apps.people.services.invitations import is_unclaimed


def binds(actor: User | None) -> bool:
    """Nobody is outside the scope of a super_admin, or of the command line."""
    return actor is not None and not actor.is_super_admin


def insiders(people: Collection[User], scope: Scope) -> set[str]:
    """The ids of those who are in the scope's organization or, if it has none, in the scope itself."""
    realm = scope.organization if isinstance(scope, Group) and scope.organization else scope
    held = memberships_in(realm).filter(user__in=people)
    # Or adding someone at once would be what lets the next admin do it. An account never used has nothing to lose.
    unclaimed = [user for user in people if is_unclaimed(user)]
    return set((held.agreed() | held.filter(user__in=unclaimed)).values_list("user", flat=True))


def has_left(user: User, scope: Scope) -> bool:
    return Departure.objects.filter(user=user, **scope_field(scope)).exists()


def may_add_at_once(user: User, scope: Scope) -> bool:
    return user.pk in insiders([user], scope) and not has_left(user, scope)
