"""Who is above and below whom: system, organization, group, person. The system is None."""

from collections.abc import Collection
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce

from apps.accounts.models import Group, Membership, Organization, User
from apps.accounts.scopes import Scope, admins_of
from apps.core.errors import Forbidden
from apps.core.wording import listed
from apps.credits.models import Share

MAX_CHOSEN = 5000
MAX_LABEL_LENGTH = 254


def above(scope: Scope) -> Organization | None:
    return scope.organization if isinstance(scope, Group) else None


def acts_for(user: User, level: Scope | None) -> bool:
    return user.administers(level) if level else user.is_super_admin


def check_acts_for(user: User, level: Scope | None) -> None:
    if not acts_for(user, level):
        raise Forbidden(f"Only {f'an admin of {level}' if level else 'a super_admin'} can do this.")


def admins_at(level: Scope | None) -> list[User]:
    return admins_of(level) if level else list(User.objects.filter(is_active=True, is_super_admin=True))


def below(scope: Scope) -> QuerySet[Any]:
    """Whom it may fund: an organization's groups, or the people who may work in a group."""
    if isinstance(scope, Organization):
        return Group.objects.unarchived().filter(organization=scope)
    members = Membership.objects.working().filter(group=scope)
    return User.objects.filter(is_active=True, pk__in=members.values("user"))


def recipients_of(scope: Scope) -> QuerySet[Any]:
    """Those below it, and whoever else still has its credit, each with `left_micros` of that and `is_current`."""
    current = below(scope)
    holder = "wallet__owner" if isinstance(scope, Group) else "wallet__group"
    shares = Share.objects.filter(funder_id=scope.pk, left_micros__gt=0)
    left = shares.filter(**{holder: OuterRef("pk")}).values("wallet").annotate(total=Sum("left_micros")).values("total")
    rows: QuerySet[Any] = current.model.objects.annotate(
        left_micros=Coalesce(Subquery(left), 0), is_current=Exists(current.filter(pk=OuterRef("pk")))
    )
    return rows.filter(Q(pk__in=current) | Q(pk__in=shares.values(holder)))


def choose(candidates: QuerySet[Any], chosen: Collection[str] | None, *, problem: str) -> list[Any]:
    """Those named by id, email or name, or with None all. A stranger's name is refused like one that nobody has."""
    if chosen is None:
        return list(candidates)
    if not 0 < len(chosen) <= MAX_CHOSEN:
        raise ValidationError(f"Choose from 1 to {MAX_CHOSEN:,} recipients.")
    known = {key: row for row in candidates for key in (row.pk, str(row))}
    found = {name: known.get(name) or known.get(name.lower()) for name in chosen}
    if unknown := [name[:MAX_LABEL_LENGTH] for name, row in found.items() if row is None]:
        raise ValidationError(f"Nothing was changed. {problem}: {listed(unknown)}.")
    return list(dict.fromkeys(found.values()))
