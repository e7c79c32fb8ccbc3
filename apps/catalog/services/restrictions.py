"""Tightening the policies for a group or an organization.

Nothing here is what keeps a limit from being loosened: `Rulebook` takes the strictest, whatever is stored.
"""

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.accounts.models import Group, Role, User
from apps.accounts.scopes import Scope, scope_field
from apps.audit import services as audit
from apps.catalog.measures import MEASURES
from apps.catalog.models import RESTRICTABLE, Restriction
from apps.catalog.policies import Layer, layers_over, strictest
from apps.core.errors import Forbidden
from apps.core.locks import Lock, advisory_lock
from apps.core.tasks import nudge

SHARE = "max_group_storage_gib"


def roles_of(user: User, scope: Scope) -> list[Role]:
    """In whose name they may set its limits, the one that they most likely mean first."""
    if not user.administers(scope):
        return []
    if not isinstance(scope, Group):
        return [Role.ORG_ADMIN]
    if not (scope.organization and user.administers(scope.organization)):
        return [Role.GROUP_ADMIN]
    is_lead = scope.memberships.filter(user=user, role=Role.GROUP_ADMIN).exists()
    return [Role.GROUP_ADMIN, Role.ORG_ADMIN] if is_lead else [Role.ORG_ADMIN, Role.GROUP_ADMIN]


def check_may_set(user: User, scope: Scope, set_by: str) -> None:
    user.check_administers(scope)
    if set_by not in roles_of(user, scope):
        raise Forbidden(f"You cannot set limits in {scope} as its {set_by}.")


def layers_above(scope: Scope, set_by: str) -> list[Layer]:
    layers = layers_over(scope)
    if set_by == Role.ORG_ADMIN:
        layers = [layer for layer in layers if layer.set_by != Role.GROUP_ADMIN]
    return [layer for layer in layers if (layer.scope_id, layer.set_by) != (scope.pk, set_by)]


@transaction.atomic
def restrict(scope: Scope, set_by: str, changes: audit.Changes, *, actor: User | None) -> Restriction:
    """None lifts a limit. One that is left as it was is not judged again."""
    advisory_lock(Lock.FLEET)  # As for taking storage, so that two shares cannot both have the last of it.
    key = {**scope_field(scope), "set_by": set_by}
    old = Restriction.objects.filter(**key).first()
    row = audit.update(old, changes, actor=actor) if old else audit.create(Restriction(**key, **changes), actor=actor)
    new = {name: value for name in changes if (value := getattr(row, name)) not in (None, getattr(old, name, None))}
    above = layers_above(scope, set_by)
    if problems := {name: why for name, value in new.items() if (why := _why_too_loose(name, value, above))}:
        raise ValidationError(problems)
    if SHARE in new and set_by == Role.ORG_ADMIN and new[SHARE] > (getattr(old, SHARE, None) or 0):
        _check_share(scope, new[SHARE], above[-1].limits.max_organization_storage_gib)
    nudge("place_queued")
    return row


@transaction.atomic
def lift(restriction: Restriction, *, actor: User | None) -> None:
    audit.delete(restriction, actor=actor)
    nudge("place_queued")


@transaction.atomic
def copy_to(source: Group, successor: Group, *, actor: User | None) -> None:
    """The org_admins' limits come along, so that a copy is no way round them. A share of storage moves."""
    for row in source.restrictions.all():
        values = {name: getattr(row, name) for name in RESTRICTABLE}
        audit.create(Restriction(group=successor, set_by=row.set_by, **values), actor=actor)
        if row.set_by == Role.ORG_ADMIN and row.max_group_storage_gib:
            audit.update(row, {SHARE: 0}, actor=actor)


def _why_too_loose(name: str, value: int, above: list[Layer]) -> str:
    layer = strictest(above, name)
    if (bound := layer.bound(name)) is None or value <= bound:
        return ""
    return f"The limit is already {MEASURES[name].spell(bound)}, set by {layer.who}. You can only lower it."


def _check_share(scope: Scope, gib: int, quota_gib: int | None) -> None:
    if quota_gib is None or not (isinstance(scope, Group) and scope.organization_id):
        return
    others = sum(Restriction.objects.storage_shares(scope.organization_id).values()) - gib
    if others + gib > quota_gib:
        message = (
            f"{scope.organization} has {quota_gib:,} GiB, and its other groups have shares of {others:,} GiB. "
            f"Give at most {max(quota_gib - others, 0):,} GiB."
        )
        raise ValidationError({SHARE: message})
