"""An organization's admins keep one of its pools for one of its groups, or open it to them all again."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q

from apps.accounts.models import Group, Organization, User
from apps.catalog.models import Policy
from apps.catalog.policies import layers_over
from apps.core.errors import Forbidden, Refusal
from apps.fleet.models import Node, NodePool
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
    if group and pool.organization:
        _check_nobody_is_let_out(pool, pool.organization, group)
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


def _check_nobody_is_let_out(pool: NodePool, organization: Organization, group: Group) -> None:
    """`spill_over` binds only those who have dedicated nodes, so taking their last would open the shared ones."""
    others = organization.all_groups().unarchived().exclude(pk=group.pk)
    narrower = Policy.objects.filter(Q(group__in=others) | Q(user__memberships__group__in=others), spill_over=False)
    if layers_over(organization)[-1].limits.spill_over is not False and not narrower.exists():
        return
    common = Node.objects.filter(pool__organization=organization, pool__passed_to=None, deleted=False)
    if last := pool.nodes.exclude(cluster__in=common.exclude(pool=pool).values("cluster")).first():
        raise Refusal(
            f"A super_admin keeps people of {organization} off the shared nodes, and its other groups would have no "
            f"nodes left in {last.cluster}. Ask a super_admin to split the pool, or to allow spilling over."
        )
