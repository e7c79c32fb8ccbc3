"""What decides whether running sessions may go on, read once for any number of them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from django.db.models import Q

from apps.accounts.models import Membership
from apps.catalog.policies import Rulebook
from apps.credits.models import Budget
from apps.fleet import local_sandbox
from apps.sessions.models import Mount, Run, RunQuerySet
from apps.storage import access


class Circumstances:
    def __init__(self, runs: RunQuerySet, rules: Rulebook) -> None:
        self.rules = rules
        members = Membership.objects.working().filter(user__in=runs.values("session__owner"))
        self._memberships = {
            (user, group): end for user, group, end in members.values_list("user", "group", "expires_at")
        }
        self._budget_ends = _budget_ends(runs)
        self._mounts = defaultdict(list)
        for mount in Mount.objects.filter(run__in=runs, volume__is_cache=False):
            self._mounts[mount.run_id].append(mount)
        self._volumes: dict[str, access.GroupVolumes] = {}

    def access_end(self, run: Run, now: datetime) -> datetime | None:
        owner, cluster = run.session.owner, run.session.cluster
        is_open = cluster is None or cluster.is_open_to(owner) or local_sandbox.keeps_members_in(run.pk)
        is_admitted = owner.is_active and is_open
        return self._memberships.get((owner.pk, run.session.group_id), now) if is_admitted else now

    def budget_end(self, run: Run) -> datetime | None:
        group = run.session.group
        ends = [*self._budget_ends.get(group.pk, ()), *self._budget_ends.get(group.organization_id, ())]
        return min(ends) if ends and run.current_price.hourly_micros else None

    def keeps_its_volumes(self, run: Run) -> bool:
        if not (mounts := self._mounts.get(run.pk)):
            return True
        owner, group = run.session.owner, run.session.group
        if group.pk not in self._volumes:
            self._volumes[group.pk] = access.GroupVolumes(group)
        # Few people need their rights as an admin, and only those cost queries.
        as_member = self._volumes[group.pk].rights_of(owner, is_admin=False)
        return are_allowed(mounts, as_member) or are_allowed(mounts, access.rights(owner, group))


def _budget_ends(runs: RunQuerySet) -> dict[str | None, list[datetime]]:
    """When each blocking budget runs out, by the id of its group or organization."""
    over = Q(group__in=runs.values("session__group")) | Q(organization__in=runs.values("session__group__organization"))
    ends: dict[str | None, list[datetime]] = {}
    for budget in Budget.objects.blocking().with_scopes().filter(over, runs_out_at__isnull=False):
        if budget.runs_out_at and budget.month >= budget.current_month:
            ends.setdefault(budget.scope.pk, []).append(budget.runs_out_at)
    return ends


def are_allowed(mounts: Iterable[Mount], rights: dict[str, bool]) -> bool:
    return all(mount.volume_id in rights and (mount.read_only or rights[mount.volume_id]) for mount in mounts)
