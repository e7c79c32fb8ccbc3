"""Counting what groups and organizations spend against their budgets, running sessions included."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import User
from apps.accounts.scopes import Scope
from apps.core.tasks import for_each
from apps.credits.models import Budget
from apps.credits.services import budgets, rules
from apps.sessions.burn import Burn
from apps.sessions.models import Run

RECOUNT_QUIET_AFTER = timedelta(minutes=5)  # Without sessions, only rent and refunds change a count.


@transaction.atomic
def set_budget(scope: Scope, *, from_above: bool = False, amount_micros: int, mode: str, actor: User) -> Budget:
    """It holds at once, and counts what the month has cost so far."""
    budget = rules.set_rule(Budget, scope, from_above=from_above, amount_micros=amount_micros, mode=mode, actor=actor)
    budget.subtotal_until = None
    _count(budget)
    if (reached := budgets.threshold_reached(budget)) < budget.warned_percent:  # Raised, so it can be neared anew.
        budget.warned_percent = reached
        budget.save(update_fields=["warned_percent"])
    return budget


def count_due() -> None:
    quiet_since = timezone.now() - RECOUNT_QUIET_AFTER
    recent = Run.objects.unsettled() | Run.objects.filter(stopped_at__gt=quiet_since)
    due = Budget.objects.filter(
        Q(counted_at__lte=quiet_since)
        | Q(group__in=recent.values("session__group"))
        | Q(organization__in=recent.values("session__group__organization"))
    )
    for_each(due.values_list("pk", flat=True), _recount)


@transaction.atomic
def _recount(budget_id: str) -> None:
    if budget := Budget.objects.locked().with_scopes().filter(pk=budget_id).first():
        _count(budget)


def _count(budget: Budget) -> None:
    scope, month = budget.scope, budget.current_month
    # The ledger first: an hour that is posted in between is then missed for one sweep, and never counted twice.
    posted = budgets.posted_micros(budget, month)
    runs = Run.objects.unsettled().filter(session__group__in=scope.all_groups()).defer("log_tail")
    burn = Burn.of(runs, since=month.start(scope.zone))
    budgets.record_count(budget, month, spent_micros=posted + burn.unposted_micros, hourly_micros=burn.hourly_micros)
