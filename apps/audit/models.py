from typing import Any, Protocol, Self

from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.utils import timezone

from apps.core.fields import id_field
from apps.core.ids import ID_LENGTH
from apps.core.models import AppendOnlyModel, AppendOnlyQuerySet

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
            models.Q(group_id__in=user.administered_groups().values("pk"))
            | models.Q(organization_id__in=user.administered_organizations().values("pk"))
        )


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

    objects = AuditEntryQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "audit log"
        constraints = [
            models.UniqueConstraint(
                fields=["dedupe_key"], condition=~models.Q(dedupe_key=""), name="denial_recorded_once"
            )
        ]

    def __str__(self) -> str:
        return f"{self.action} {self.target}"
