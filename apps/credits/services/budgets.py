"""A budget's count for the month, and the warnings that follow from it."""

from datetime import datetime, timedelta

from django.db.models import Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from apps.accounts.scopes import Scope, admins_of, groups_in
from apps.audit import services as audit
from apps.core.amounts import credits_decimal, format_credits
from apps.core.months import Month
from apps.credits import levels
from apps.credits.models import SYSTEM_WALLET_ID, Budget, Entry, Transfer
from apps.credits.models.monthly import first_day
from apps.credits.services import news

WARN_AT_PERCENT = (80, 100)


def posted_micros(scope: Scope, month: Month) -> int:
    """Charges for time in the month, less the refunds made in it."""
    start, end = month.start(scope.zone), month.end(scope.zone)
    entries = Entry.objects.alias(moment=Coalesce("transfer__period_start", "transfer__created_at")).filter(
        wallet=SYSTEM_WALLET_ID,
        transfer__kind__in=Transfer.BILLED,
        transfer__group_id__in=groups_in(scope).values("pk"),
        transfer__created_at__gte=start,  # Implied by the next line, but this one has an index.
        moment__gte=start,
        moment__lt=end,
    )
    return int(entries.aggregate(total=Sum("amount_micros", default=0))["total"])


def record_count(budget: Budget, month: Month, *, spent_micros: int, hourly_micros: int) -> None:
    """The caller holds the budget's lock."""
    if month > budget.month:
        budget.month_began, budget.warned_percent = first_day(month), 0
    budget.counted_at, budget.spent_micros = timezone.now(), max(0, spent_micros)
    budget.runs_out_at = _runs_out_at(budget, month.end(budget.scope.zone), hourly_micros)
    if (percent := threshold_reached(budget)) > budget.warned_percent:
        budget.warned_percent = percent
        _warn(budget)
    budget.save(update_fields=["month_began", "warned_percent", "counted_at", "spent_micros", "runs_out_at"])


def threshold_reached(budget: Budget) -> int:
    # Sessions are stopped on the dot, so the count may never quite arrive at the limit.
    if budget.runs_out_at and budget.runs_out_at <= timezone.now() + timedelta(minutes=1):
        return 100
    return max((p for p in WARN_AT_PERCENT if 100 * budget.spent_micros >= p * budget.amount_micros), default=0)


def _runs_out_at(budget: Budget, month_end: datetime, hourly_micros: int) -> datetime | None:
    now, left = budget.counted_at, budget.left_micros
    if not left:
        return now
    if left >= hourly_micros * ((month_end - now) / timedelta(hours=1)):
        return None
    return now + timedelta(seconds=left * 3600 // hourly_micros)


def _warn(budget: Budget) -> None:
    scope, percent = budget.scope, budget.warned_percent
    facts = {"month": str(budget.month), "percent": percent, "spent": credits_decimal(budget.spent_micros)}
    audit.record("budget.warn", budget, actor=None, after=facts)
    consequence = (
        "Once it is used up, sessions that cost credits pause, and none starts until it is raised or the month ends."
        if budget.mode == Budget.Mode.BLOCK
        else "This budget only warns, so nothing is stopped."
    )
    spent, limit = format_credits(budget.spent_micros), format_credits(budget.amount_micros)
    news.tell(
        admins_of(scope) + (levels.admins_at(levels.above(scope)) if budget.from_above else []),
        f"{scope} has used {percent}% of its budget for {budget.month}",
        f"It has spent {spent} of {limit} credits. {consequence}",
        news.page_of(scope),
    )
