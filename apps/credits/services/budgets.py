"""A budget's count for the month, and the warnings that follow from it."""

from datetime import datetime, timedelta

from django.db.models import QuerySet, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from apps.accounts.scopes import Scope, admins_of
from apps.audit import services as audit
from apps.core.amounts import credits_decimal, format_credits, format_rough_credits
from apps.core.months import Month
from apps.credits import levels
from apps.credits.models import SYSTEM_WALLET_ID, Budget, Entry, Transfer
from apps.credits.models.monthly import first_day
from apps.credits.services import news

WARN_AT_PERCENT = (80, 100)
# A transfer is dated before it commits, so the newest are left out of a subtotal.
COMMITTED_AFTER = timedelta(minutes=5)
# Adding up the whole month again catches what a subtotal cannot, such as a group that changed its organization.
SUBTOTAL_LIFETIME = timedelta(hours=1)


def posted_micros(budget: Budget, month: Month) -> int:
    """Charges for time in the month, less the refunds made in it. The caller holds the budget's lock."""
    now, start, billed = timezone.now(), month.start(budget.scope.zone), _billed_in(budget.scope, month)
    if not budget.subtotal_until or budget.subtotal_until < now - SUBTOTAL_LIFETIME or month != budget.month:
        budget.subtotal_until = until = max(start, now - COMMITTED_AFTER)
        budget.subtotal_micros = _total(billed.filter(transfer__created_at__gte=start, transfer__created_at__lt=until))
        budget.save(update_fields=["subtotal_until", "subtotal_micros"])
    return budget.subtotal_micros + _total(billed.filter(transfer__created_at__gte=budget.subtotal_until))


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


def _billed_in(scope: Scope, month: Month) -> QuerySet[Entry]:
    return Entry.objects.alias(moment=Coalesce("transfer__period_start", "transfer__created_at")).filter(
        wallet=SYSTEM_WALLET_ID,
        transfer__kind__in=Transfer.BILLED,
        transfer__group_id__in=scope.all_groups().values("pk"),
        moment__gte=month.start(scope.zone),
        moment__lt=month.end(scope.zone),
    )


def _total(entries: QuerySet[Entry]) -> int:
    return int(entries.aggregate(total=Sum("amount_micros", default=0))["total"])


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
    spent, limit = format_rough_credits(budget.spent_micros), format_credits(budget.amount_micros)
    news.tell(
        admins_of(scope) + (levels.admins_at(levels.above(scope)) if budget.from_above else []),
        f"{scope} has used {percent}% of its budget for {budget.month}",
        f"It has spent {spent} of {limit} credits. {consequence}",
        news.page_of(scope),
    )
