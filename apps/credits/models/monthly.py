"""What a group or an organization has happen each month."""

from datetime import date, datetime
from typing import Self, TypeVar, cast

from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import Group, Organization, User
from apps.accounts.scopes import Scope
from apps.core.fields import FixedPointField, id_field
from apps.core.limits import MAX_CREDITS
from apps.core.models import LockingQuerySet
from apps.core.months import Month

Rule = TypeVar("Rule", bound="MonthlyRule")


def first_day(month: Month) -> date:
    return date(month.year, month.number, 1)


class MonthlyRuleQuerySet(LockingQuerySet[Rule]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        return self.filter(
            Q(group__in=user.administered_groups()) | Q(organization__in=user.administered_organizations())
        )

    def of(self, scope: Scope) -> Self:
        return self.filter(group=scope) if isinstance(scope, Group) else self.filter(organization=scope)

    def with_scopes(self) -> Self:
        return self.select_related("group__organization", "organization")


class RefillQuerySet(MonthlyRuleQuerySet["Refill"]):
    pass


class BudgetQuerySet(MonthlyRuleQuerySet["Budget"]):
    def blocking(self) -> Self:
        return self.filter(mode=Budget.Mode.BLOCK).with_scopes()

    def over(self, group: Group) -> Self:
        """Those that what is spent in the group counts towards."""
        return self.filter(Q(group=group.pk) | Q(organization=group.organization_id or ""))

    def left_by_scope(self) -> dict[str, int]:
        """Of a scope's two, the one that has less."""
        return {b.scope.pk: b.left_micros for b in sorted(self, key=lambda b: b.left_micros, reverse=True)}


class MonthlyRule(models.Model):
    """A scope can have one of its own, and one from the level above, which its own admins cannot change."""

    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="%(class)ss")
    organization = models.ForeignKey(Organization, models.CASCADE, null=True, blank=True, related_name="%(class)ss")
    from_above = models.BooleanField(default=False)
    amount_micros: "FixedPointField[int, int]" = FixedPointField("amount", places=6, maximum=MAX_CREDITS)
    mode: "models.CharField[str, str]"  # Each kind has its own choices.
    # A month's name and not a moment, so that a change of time zone can neither repeat nor skip one.
    month_began = models.DateField(editable=False, help_text="The latest month that has been dealt with.")

    class Meta:
        abstract = True
        ordering = ["id"]
        constraints = [
            models.CheckConstraint(condition=Q(group=None) ^ Q(organization=None), name="%(class)s_has_one_scope"),
            models.CheckConstraint(condition=Q(amount_micros__gte=0), name="%(class)s_not_negative"),
            models.UniqueConstraint(fields=["group", "from_above"], name="one_%(class)s_per_group"),
            models.UniqueConstraint(fields=["organization", "from_above"], name="one_%(class)s_per_organization"),
        ]

    def __str__(self) -> str:
        return f"{self._meta.verbose_name} of {self.scope}"

    @property
    def scope(self) -> Scope:
        return cast(Scope, self.group or self.organization)

    @property
    def month(self) -> Month:
        return Month(self.month_began.year, self.month_began.month)

    @property
    def current_month(self) -> Month:
        return Month.of(timezone.now(), self.scope.zone)


class Refill(MonthlyRule):
    """Its own refills those directly below the scope. One from above refills the scope itself."""

    class Mode(models.TextChoices):
        TOP_UP = "top_up", "Top up to"
        RESET = "reset", "Use it or lose it"

    id = id_field("rfl")
    mode = models.CharField(max_length=10, choices=Mode)
    needed_micros = models.PositiveBigIntegerField(
        default=0, editable=False, help_text="What this month's takes, while it waits for its funder to have that."
    )
    retry_at = models.DateTimeField(null=True, blank=True, editable=False, help_text="When that is worked out anew.")

    objects = RefillQuerySet.as_manager()

    @property
    def is_waiting(self) -> bool:
        return self.needed_micros > 0

    @property
    def next_at(self) -> datetime:
        return self.month.end(self.scope.zone)


class Budget(MonthlyRule):
    class Mode(models.TextChoices):
        WARN = "warn"
        BLOCK = "block"

    id = id_field("bud")
    mode = models.CharField(max_length=10, choices=Mode)
    # The last count, which admission and the billing tick read instead of the month's ledger.
    counted_at = models.DateTimeField(default=timezone.now, editable=False)
    spent_micros = models.BigIntegerField(default=0, editable=False)
    runs_out_at = models.DateTimeField(null=True, blank=True, editable=False)
    warned_percent = models.PositiveSmallIntegerField(default=0, editable=False)
    # The month's ledger up to a moment, so that a count reads only what came after.
    subtotal_until = models.DateTimeField(null=True, blank=True, editable=False)
    subtotal_micros = models.BigIntegerField(default=0, editable=False)

    objects = BudgetQuerySet.as_manager()

    @property
    def used_micros(self) -> int:
        """In the month that it is now, even if that has not been counted yet."""
        return self.spent_micros if self.month >= self.current_month else 0

    @property
    def left_micros(self) -> int:
        return max(0, self.amount_micros - self.used_micros)
