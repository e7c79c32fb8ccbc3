"""What people may still spend, in quota, credit and budget, read once for any number of their sessions."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

from django.db.models import Count, F, Q, QuerySet, Sum
from django.db.models.functions import Greatest

from apps.accounts.models import Membership, Role
from apps.catalog.policies import Layer, Limits, Rulebook
from apps.credits import holdings
from apps.credits.models import Budget, Wallet
from apps.credits.models.monthly import BudgetQuerySet
from apps.credits.purses import Funds
from apps.sessions.models import Run, RunQuerySet, Session, SessionQuerySet
from apps.sessions.states import ParkingStep


@dataclass
class Use:
    sessions: int = 0
    gpu_milli: int = 0
    cpu_millis: int = 0
    memory_mib: int = 0

    def add(self, sessions: int = 0, gpu_milli: int = 0, cpu_millis: int = 0, memory_mib: int = 0) -> None:
        self.sessions += sessions
        self.gpu_milli += gpu_milli
        self.cpu_millis += cpu_millis
        self.memory_mib += memory_mib


@dataclass
class Allowances:
    """Exact while its reader holds the fleet lock, except that a billing tick may hold more credit."""

    rules: Rulebook
    # By person and group, where the role lets them work: whether they are held to its templates.
    memberships: dict[tuple[str, str | None], bool]
    in_use: defaultdict[tuple[str, str | None], Use]  # By person, and by group, organization or None for everywhere.
    funds: defaultdict[str | None, Funds]  # By person.
    with_hardware: set[str]  # Sessions whose last run is not yet known to be gone.
    budget_micros: dict[str, int]  # What is left, by the id of each group and organization that has a blocking one.

    @classmethod
    def for_one(cls, session: Session) -> Self:
        """Leaves the session's own run out of what is in use, since a restart replaces it."""
        runs = Run.objects.exclude(session=session.pk)
        rules, budgets = Rulebook.for_one(session.owner, session.group), Budget.objects.over(session.group)
        return cls._load(rules, [session.owner_id], [session.pk], runs, budgets)

    @classmethod
    def for_all(cls, sessions: SessionQuerySet) -> Self:
        return cls._load(
            Rulebook.for_everyone(), sessions.values("owner"), sessions, Run.objects.all(), Budget.objects.all()
        )

    @classmethod
    def _load(
        cls,
        rules: Rulebook,
        owners: Iterable[Any],
        sessions: Iterable[str] | QuerySet[Session],
        runs: RunQuerySet,
        budgets: BudgetQuerySet,
    ) -> Self:
        gpu_milli = F("gpu_count") * Greatest("gpu_memory_milli", "gpu_cores_milli")
        totals = (
            runs.unsettled()
            .filter(session__owner__in=owners)
            .order_by()
            .values_list("session__owner", "session__group", "session__group__organization")
            .annotate(
                Count("pk"),
                total_gpu=Sum(gpu_milli, filter=~Q(parking=ParkingStep.PARKED), default=0),
                total_cpu=Sum("cpu_millis"),
                total_memory=Sum("memory_mib"),
            )
        )
        in_use: defaultdict[tuple[str, str | None], Use] = defaultdict(Use)
        for owner_id, group_id, organization_id, *amounts in totals:
            for scope_id in {None, group_id, organization_id}:
                in_use[owner_id, scope_id].add(*amounts)
        working = Membership.objects.working().filter(user__in=owners)
        memberships = working.values_list("user", "group", "role", "group__held_to_templates")
        wallets = list(Wallet.objects.filter(owner__in=owners))
        funds = holdings.funds_of(wallets)
        return cls(
            rules,
            {(user, group): role == Role.MEMBER and bool(held) for user, group, role, held in memberships},
            in_use,
            defaultdict(Funds, {wallet.owner_id: funds[wallet.pk] for wallet in wallets}),
            set(Run.objects.live().filter(session__in=sessions).values_list("session", flat=True)),
            budgets.blocking().left_by_scope(),
        )

    def is_held_to_templates(self, session: Session) -> bool:
        return self.memberships.get((session.owner_id, session.group_id), False)

    def limits_of(self, session: Session) -> Limits:
        return self.rules.limits_for(session.owner, session.group)

    def layers_over(self, session: Session) -> list[tuple[Layer, Use]]:
        """Each with what the owner has running where it counts."""
        layers = self.rules.layers_for(session.owner, session.group)
        return [(layer, self.in_use[session.owner_id, layer.scope_id]) for layer in layers]

    def budgets_over(self, session: Session) -> list[str]:
        """The keys of `budget_micros` that it counts towards."""
        return [pk for pk in (session.group_id, session.group.organization_id) if pk and pk in self.budget_micros]

    def spend(self, session: Session, hold_micros: int) -> None:
        for use in self._uses_of(session):
            use.add(1, session.gpu_milli, session.preset.cpu_millis, session.preset.memory_mib)
        self._hold(session, hold_micros)

    def spend_on_return(self, run: Run) -> None:
        """A parked run has kept all but its cards."""
        for use in self._uses_of(run.session):
            use.add(gpu_milli=run.gpu_milli)
        self._hold(run.session, run.price.hold_micros - run.current_price.hold_micros)

    def _uses_of(self, session: Session) -> list[Use]:
        return [self.in_use[session.owner_id, pk] for pk in {None, session.group_id, session.group.organization_id}]

    def _hold(self, session: Session, hold_micros: int) -> None:
        self.funds[session.owner_id].held[session.group_id] += hold_micros
        for scope_id in self.budgets_over(session):
            self.budget_micros[scope_id] -= hold_micros


def runtime_left(session: Session, limits: Limits) -> timedelta | None:
    """For its next run or the one under way, from when that is ready. A job has the whole maximum, or less."""
    seconds = limits.max_runtime_seconds
    used = timedelta() if session.job_id else session.runtime_used
    by_policy = timedelta(seconds=seconds) - used if seconds else None
    by_choice = session.job_time_limit if session.job_id else None
    return min((left for left in (by_policy, by_choice) if left is not None), default=None)
