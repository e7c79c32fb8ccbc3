from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.accounts.scopes import Scope
from apps.core.amounts import format_credits
from apps.core.fields import id_field
from apps.core.limits import MAX_NOTE_LENGTH
from apps.core.models import LockingQuerySet


class CreditRequestQuerySet(LockingQuerySet["CreditRequest"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        return self.filter(Q(requester=user, for_group=False) | Q(group__in=user.administered_groups()))

    def made_to(self, scope: Scope) -> Self:
        if isinstance(scope, Group):
            return self.filter(group=scope, for_group=False)
        return self.filter(group__organization=scope, for_group=True)

    def with_parties(self) -> Self:
        return self.select_related("requester", "group__organization")

    def pending(self) -> Self:
        return self.filter(state=CreditRequest.State.PENDING)


class CreditRequest(models.Model):
    """A person asks their group or, `for_group`, a group asks the level above it."""

    class State(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        DECLINED = "declined"
        WITHDRAWN = "withdrawn"

    id = id_field("crq")
    requester = models.ForeignKey(User, models.PROTECT, related_name="credit_requests")
    group = models.ForeignKey(Group, models.PROTECT, related_name="credit_requests")
    for_group = models.BooleanField(default=False)
    amount_micros = models.PositiveBigIntegerField()
    reason = models.CharField(max_length=MAX_NOTE_LENGTH)
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    granted_micros = models.PositiveBigIntegerField(default=0)
    note = models.CharField(max_length=MAX_NOTE_LENGTH, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    closed_at = models.DateTimeField(null=True, blank=True)

    objects = CreditRequestQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.CheckConstraint(condition=Q(state="approved") ^ Q(granted_micros=0), name="only_approval_grants"),
            models.UniqueConstraint(
                fields=["requester", "group"],
                condition=Q(state="pending", for_group=False),
                name="one_pending_request_per_member",
            ),
            models.UniqueConstraint(
                fields=["group"], condition=Q(state="pending", for_group=True), name="one_pending_request_per_group"
            ),
        ]

    def __str__(self) -> str:
        return f"{format_credits(self.amount_micros)} credits for {self.recipient}"

    @property
    def recipient(self) -> User | Group:
        return self.group if self.for_group else self.requester

    @property
    def funder(self) -> Scope | None:
        """None is the system, which also answers for someone's group of their own."""
        if self.group.personal_for_id:
            return None
        return self.group.organization if self.for_group else self.group
