"""An organization's admins keep one of its pools for one of its groups, or open it to them all again."""

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.accounts.models import Group, Organization, User
from apps.core.errors import Forbidden, Refusal
from apps.fleet.models import NodePool
from apps.fleet.services.inventory import lock_fleet
from apps.sessions.services import pools


class ShutsOthersOut(Refusal):
    code = "confirmation_required"


def check_may_pass_on(user: User, pool: NodePool) -> Organization:
    if pool.organization is None:
        raise Forbidden("Only a pool that is dedicated to an organization can be passed on.")
    user.check_administers(pool.organization)
    return pool.organization


def plan(pool: NodePool, group: Group | None) -> pools.PoolPlan:
    if group and group.organization_id != pool.organization_id:
        raise ValidationError({"group": f"Choose a group of {pool.organization}."})
    return pools.plan_dedication(pool, group.pk if group else pool.organization_id)


@transaction.atomic
def pass_on(pool: NodePool, group: Group | None, *, confirm: bool, actor: User) -> None:
    lock_fleet()
    pool = NodePool.objects.get(pk=pool.pk)
    check_may_pass_on(actor, pool)  # It may have been rededicated since the caller asked.
    if group:
        group.check_not_archived()
    if (consequences := plan(pool, group).consequences) and not confirm:
        said = " ".join(f"{each.headline} {each.detail}".strip() for each in consequences)
        raise ShutsOthersOut(f"{said} Confirm to go ahead.")
    pools.change(pool, {"passed_to": group}, actor=actor)
