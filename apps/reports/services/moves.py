from django.db import transaction

from apps.accounts.models import Group, Role, User
from apps.audit import services as audit
from apps.catalog.services import restrictions
from apps.fleet.models import NodePool
from apps.reports.models import GroupMove


@transaction.atomic
def update_group(group: Group, changes: audit.Changes, *, actor: User | None) -> Group:
    """If it leaves an organization, what it has spent so far stays on that one's bills, and that one's limits go."""
    left_id = Group.objects.select_for_update(no_key=True).get(pk=group.pk).organization_id
    group = audit.update(group, changes, actor=actor)
    if group.organization_id != left_id:
        GroupMove.objects.create(group=group, former_organization_id=left_id)
        for pool in NodePool.objects.filter(passed_to=group):
            audit.update(pool, {"passed_to": None}, actor=actor)
        if left_id and (limits := group.restrictions.filter(set_by=Role.ORG_ADMIN).first()):
            restrictions.lift(limits, actor=actor)
    return group
