from typing import Self

from django.db import models
from django.db.models import F, Q, Sum
from django.utils import timezone

from apps.accounts.models import User
from apps.core.amounts import format_credits
from apps.core.fields import id_field
from apps.core.ids import ID_LENGTH
from apps.core.limits import MAX_NOTE_LENGTH
from apps.core.models import AppendOnlyModel, AppendOnlyQuerySet, LockingQuerySet

SYSTEM_WALLET_ID = "wal_" + "0" * 26


class WalletQuerySet(LockingQuerySet["Wallet"]):
    def visible_to(self, user: User) -> Self:
        # A wallet is not split by group, so a group's admin would see what other groups gave.
        return self if user.is_super_admin else self.filter(owner=user)


class Wallet(models.Model):
    """The system's wallet has no owner and stores no balance, so that no charge has to lock it."""

    id = id_field("wal")
    owner = models.OneToOneField(User, models.PROTECT, null=True, blank=True, related_name="wallet")
    balance_micros = models.BigIntegerField(default=0)
    held_micros = models.BigIntegerField(default=0)

    objects = WalletQuerySet.as_manager()

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(held_micros__gte=0, held_micros__lte=F("balance_micros")),
                name="wallet_hold_within_balance",
            ),
            models.CheckConstraint(
                condition=Q(owner__isnull=False) | Q(id=SYSTEM_WALLET_ID, balance_micros=0),
                name="only_system_wallet_is_ownerless",
            ),
        ]

    def __str__(self) -> str:
        return str(self.owner or "System")

    @property
    def is_system(self) -> bool:
        return self.pk == SYSTEM_WALLET_ID

    @property
    def available_micros(self) -> int:
        return self.balance_micros - self.held_micros

    def current_balance_micros(self) -> int:
        """The balance of any wallet, the system's included."""
        if self.is_system:
            return int(self.entries.aggregate(total=Sum("amount_micros", default=0))["total"])
        return self.balance_micros


class Hold(models.Model):
    """Credit set aside for one run. A wallet's holds add up to its `held_micros`."""

    reference = models.CharField(primary_key=True, max_length=ID_LENGTH)
    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="holds")
    amount_micros = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return f"{format_credits(self.amount_micros)} for {self.reference}"


class Transfer(AppendOnlyModel):
    """One movement of credit. Its entries sum to zero."""

    class Kind(models.TextChoices):
        GRANT = "grant"
        DEDUCTION = "deduction"
        CHARGE = "charge"
        REFUND = "refund"

    id = id_field("trf")
    kind = models.CharField(max_length=20, choices=Kind)
    reference = models.CharField(max_length=ID_LENGTH, blank=True, db_index=True, help_text="The run it is for.")
    note = models.CharField(max_length=MAX_NOTE_LENGTH, blank=True)
    period_start = models.DateTimeField(null=True, blank=True)
    period_end = models.DateTimeField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = AppendOnlyQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["reference", "period_start"], condition=Q(kind="charge"), name="period_charged_once"
            )
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.id}"


class EntryQuerySet(AppendOnlyQuerySet["Entry"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(wallet__in=Wallet.objects.visible_to(user))


class Entry(AppendOnlyModel):
    transfer = models.ForeignKey(Transfer, models.PROTECT, related_name="entries")
    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="entries")
    amount_micros = models.BigIntegerField()
    balance_after_micros = models.BigIntegerField(null=True, blank=True)  # Unknown for the system.

    objects = EntryQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        verbose_name = "ledger entry"
        verbose_name_plural = "ledger"
        constraints = [models.CheckConstraint(condition=~Q(amount_micros=0), name="entry_moves_something")]

    def __str__(self) -> str:
        return f"{format_credits(self.amount_micros)} to {self.wallet}"
