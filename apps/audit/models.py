from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol, Self

from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.audit import signatures
from apps.audit.head import Head
from apps.core.fields import id_field
from apps.core.ids import ID_LENGTH
from apps.core.models import AppendOnlyModel, AppendOnlyQuerySet

if TYPE_CHECKING:
    from apps.accounts.scopes import Scope

MAX_LABEL_LENGTH = 254


class Actor(Protocol):
    """A user, as far as an app below `accounts` can know one."""

    @property
    def pk(self) -> Any: ...

    @property
    def is_super_admin(self) -> bool: ...

    def administered_groups(self) -> models.QuerySet[Any]: ...

    def administered_organizations(self) -> models.QuerySet[Any]: ...


class AuditEntryQuerySet(AppendOnlyQuerySet["AuditEntry"]):
    def visible_to(self, user: Actor) -> Self:
        if user.is_super_admin:
            return self
        return self.filter(
            Q(group_id__in=user.administered_groups().values("pk"))
            | Q(organization_id__in=user.administered_organizations().values("pk"))
        )

    def within(self, scope: "Scope") -> Self:
        """Those of a group, or of an organization and its groups."""
        return self.filter(Q(group_id__in=scope.all_groups().values("pk")) | Q(organization_id=scope.pk))

    def matching(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        action: str = "",
        actor: str = "",
        target: str = "",
    ) -> Self:
        conditions = [
            (since, Q(created_at__gte=since)),
            (until, Q(created_at__lt=until)),
            (action, Q(action=action) | Q(action__startswith=f"{action}.")),
            (actor, Q(actor_id=actor) | Q(actor__icontains=actor)),
            (target, Q(target_id=target) | Q(target__icontains=target)),
        ]
        return self.filter(*(condition for given, condition in conditions if given))

    def unsealed(self) -> Self:
        """Oldest first. Ordered as their index is, so that finding them never walks the sealed ones."""
        return self.filter(seal_number=None).order_by("seal_number", "id")


class AuditEntry(AppendOnlyModel):
    """Refers to everything by id and label, so that it outlives what it describes."""

    id = id_field("aud")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    action = models.CharField(max_length=50, db_index=True)
    actor_id = models.CharField(max_length=ID_LENGTH, blank=True, db_index=True)
    actor = models.CharField(max_length=MAX_LABEL_LENGTH)
    target_id = models.CharField(max_length=ID_LENGTH, blank=True, db_index=True)
    target = models.CharField(max_length=MAX_LABEL_LENGTH)
    group_id = models.CharField(max_length=ID_LENGTH, blank=True, db_index=True)
    organization_id = models.CharField(max_length=ID_LENGTH, blank=True, db_index=True)
    before = models.JSONField(default=dict, blank=True, encoder=DjangoJSONEncoder)
    after = models.JSONField(default=dict, blank=True, encoder=DjangoJSONEncoder)
    request_id = models.CharField(max_length=ID_LENGTH, blank=True)
    dedupe_key = models.CharField(max_length=64, blank=True, editable=False)
    signature = models.CharField(max_length=64, blank=True, editable=False)
    # The one column that is ever updated, and only once.
    seal_number = models.PositiveBigIntegerField("seal", null=True, blank=True, editable=False)

    objects = AuditEntryQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "audit log"
        indexes = [models.Index(fields=["seal_number", "id"], name="audit_entries_by_seal")]
        constraints = [
            models.UniqueConstraint(fields=["dedupe_key"], condition=~Q(dedupe_key=""), name="denial_recorded_once")
        ]

    def __str__(self) -> str:
        return f"{self.action} {self.target}"

    def signed(self) -> Self:
        """A seal cannot tell a late commit from an entry that was slipped in with an old date. This can."""
        self.signature = signatures.of_entry(vars(self))
        return self


class Seal(AppendOnlyModel):
    """Vouches for a batch of entries, and for the seal before it. Of two sealers, only one gets the next number."""

    number = models.PositiveBigIntegerField(primary_key=True)
    created_at = models.DateTimeField()
    entry_count = models.PositiveIntegerField("entries")
    digest = models.CharField(max_length=64, help_text="Of its entries.")
    previous = models.CharField(max_length=64, blank=True, help_text="The signature of the seal before it.")
    signature = models.CharField(max_length=64)

    objects = AppendOnlyQuerySet.as_manager()

    class Meta:
        ordering = ["-number"]

    def __str__(self) -> str:
        return f"Seal {self.number}"

    @property
    def head(self) -> Head:
        return Head(self.number, self.signature)

    @property
    def expected_signature(self) -> str:
        return signatures.of_seal(
            number=self.number,
            previous=self.previous,
            created_at=self.created_at,
            entry_count=self.entry_count,
            digest=self.digest,
        )

    @property
    def is_genuine(self) -> bool:
        return self.signature == self.expected_signature
