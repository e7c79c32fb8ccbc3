from collections import Counter
from typing import Self, TypeAlias

from django.db import models
from django.db.models import F, OuterRef, Q, Subquery, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from apps.accounts.models import Group, Organization, User
from apps.core.amounts import format_credits
from apps.core.fields import id_field
from apps.core.ids import ID_LENGTH
from apps.core.limits import MAX_NOTE_LENGTH
from apps.core.models import AppendOnlyModel, AppendOnlyQuerySet, LockingQuerySet
from apps.credits.purses import SYSTEM, Purse, Source

SYSTEM_WALLET_ID = "wal_" + "0" * 26

Holder: TypeAlias = User | Group | Organization

_HOLDER_NAME = Coalesce(
    "wallet__owner__email",
    Group.label_in_sql("wallet__group__"),
    "wallet__organization__name",
    output_field=models.CharField(),
)


class WalletQuerySet(LockingQuerySet["Wallet"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        # Not their people's, in which a group's admin would see what other groups gave.
        return self.filter(
            Q(owner=user)
            | Q(group__in=user.administered_groups())
            | Q(organization__in=user.administered_organizations())
        )

    def with_holders(self) -> Self:
        return self.select_related("owner", "group", "organization")


class Wallet(models.Model):
    """A person's, a group's or an organization's. The system's stores no balance, so that no charge has to lock it."""

    id = id_field("wal")
    owner = models.OneToOneField(User, models.PROTECT, null=True, blank=True, related_name="wallet")
    # An unused wallet goes with its holder. Entries protect any other.
    group = models.OneToOneField(Group, models.CASCADE, null=True, blank=True, related_name="wallet")
    organization = models.OneToOneField(Organization, models.CASCADE, null=True, blank=True, related_name="wallet")
    balance_micros = models.BigIntegerField(default=0)
    held_micros = models.BigIntegerField(default=0)
    low_mark_micros = models.BigIntegerField(
        null=True, blank=True, help_text="What its owner was told it had fallen below, until it recovers."
    )

    objects = WalletQuerySet.as_manager()

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(held_micros__gte=0, held_micros__lte=F("balance_micros")),
                name="wallet_hold_within_balance",
            ),
            models.CheckConstraint(
                condition=Q(owner__isnull=False, group=None, organization=None)
                | Q(owner=None, group__isnull=False, organization=None, held_micros=0)
                | Q(owner=None, group=None, organization__isnull=False, held_micros=0)
                | Q(owner=None, group=None, organization=None, id=SYSTEM_WALLET_ID, balance_micros=0),
                name="wallet_has_one_holder",
            ),
        ]

    def __str__(self) -> str:
        return str(self.holder or "System")

    @property
    def holder(self) -> Holder | None:
        return self.owner or self.group or self.organization

    @property
    def holder_id(self) -> str:
        return self.owner_id or self.group_id or self.organization_id or SYSTEM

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

    def first_funder(self, group_id: str) -> str:
        """Whose credit is spent first on a cost that arose in this group."""
        return (self.group.organization_id or SYSTEM) if self.group else group_id


class Share(models.Model):
    """What is left in a wallet of one funder's grants. The rest of its balance came straight from the system."""

    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="shares")
    funder_id = models.CharField("funder", max_length=ID_LENGTH, db_index=True)
    origin_id = models.CharField("origin", max_length=ID_LENGTH, blank=True, help_text="Who had funded the funder.")
    left_micros = models.PositiveBigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["wallet", "funder_id", "origin_id"], name="one_share_per_source")
        ]

    def __str__(self) -> str:
        return f"{format_credits(self.left_micros)} from {self.funder_id}"


class Hold(models.Model):
    """Credit set aside for one run. A wallet's holds add up to its `held_micros`."""

    reference = models.CharField(primary_key=True, max_length=ID_LENGTH)
    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="holds")
    group_id = models.CharField("group", max_length=ID_LENGTH, blank=True)
    amount_micros = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return f"{format_credits(self.amount_micros)} for {self.reference}"


class TransferQuerySet(AppendOnlyQuerySet["Transfer"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        own = Entry.objects.visible_to(user).filter(transfer=OuterRef("pk"))
        return self.filter(Q(group_id__in=user.administered_groups().values("pk")) | models.Exists(own))

    def charges(self) -> Self:
        """With `payer`, `paying_group_id`, `amount_micros`, and the `refunded_micros` that admins gave back."""
        paid = Entry.objects.filter(transfer=OuterRef("pk"), amount_micros__lt=0)
        given_back = Entry.objects.filter(transfer__refund_of=OuterRef("pk"), amount_micros__gt=0).order_by()
        return self.filter(kind=Transfer.Kind.CHARGE).annotate(
            payer=Subquery(paid.values(name=_HOLDER_NAME)),
            paying_group_id=Subquery(paid.values("wallet__group")),
            amount_micros=Subquery(paid.values(micros=-F("amount_micros"))),
            refunded_micros=Coalesce(
                Subquery(given_back.values("transfer__refund_of").annotate(total=Sum("amount_micros")).values("total")),
                0,
            ),
        )


class Transfer(AppendOnlyModel):
    """One movement of credit. Its entries sum to zero."""

    class Kind(models.TextChoices):
        GRANT = "grant"
        DEDUCTION = "deduction"
        CHARGE = "charge"
        REFUND = "refund"
        TAKE_BACK = "take_back", "Taken back"
        REIMBURSEMENT = "reimbursement"  # A refund that a group or an organization pays, so the bill stands.

    BILLED = (Kind.CHARGE, Kind.REFUND)

    id = id_field("trf")
    kind = models.CharField(max_length=20, choices=Kind)
    reference = models.CharField(max_length=ID_LENGTH, blank=True, db_index=True, help_text="What it is for.")
    group_id = models.CharField("group", max_length=ID_LENGTH, blank=True, help_text="Where the cost arose.")
    refund_of = models.ForeignKey(
        "self", models.PROTECT, null=True, blank=True, related_name="refunds", help_text="The charge an admin chose."
    )
    note = models.CharField(max_length=MAX_NOTE_LENGTH, blank=True)
    period_start = models.DateTimeField(null=True, blank=True)
    period_end = models.DateTimeField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = TransferQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["group_id", "created_at"], name="transfers_of_group")]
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

    def for_statement(self) -> Self:
        """With the name of the `other_side`, which is None for the system."""
        other = Entry.objects.filter(transfer=OuterRef("transfer")).exclude(pk=OuterRef("pk"))
        return self.select_related("transfer").annotate(other_side=Subquery(other.values(name=_HOLDER_NAME)[:1]))

    def paid_for(self, reference: str, wallet_id: str) -> int:
        """Its charges, less all that was given back."""
        entries = self.filter(wallet=wallet_id, transfer__reference=reference)
        return -int(entries.aggregate(total=Sum("amount_micros", default=0))["total"])


class Entry(AppendOnlyModel):
    transfer = models.ForeignKey(Transfer, models.PROTECT, related_name="entries")
    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="entries")
    amount_micros = models.BigIntegerField()
    balance_after_micros = models.BigIntegerField(null=True, blank=True)  # Unknown for the system.
    shares = models.JSONField(default=list, blank=True, help_text="Funder, origin and amount for each share changed.")

    objects = EntryQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        verbose_name = "ledger entry"
        verbose_name_plural = "ledger"
        constraints = [models.CheckConstraint(condition=~Q(amount_micros=0), name="entry_moves_something")]

    def __str__(self) -> str:
        return f"{format_credits(self.amount_micros)} to {self.wallet}"

    @property
    def purse(self) -> Purse:
        """The amount, by whose credit it is."""
        purse = Counter({Source(funder, origin): micros for funder, origin, micros in self.shares})
        purse[Source()] = self.amount_micros - purse.total()
        return purse
