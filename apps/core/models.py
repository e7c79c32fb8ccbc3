from collections.abc import Sequence
from typing import Any, NoReturn, Self, TypeVar

from django.db import models
from django.utils import timezone

from apps.core.fields import id_field
from apps.core.ids import ID_LENGTH
from apps.core.limits import MAX_IDEMPOTENCY_KEY_LENGTH

Row = TypeVar("Row", bound=models.Model)


class LockingQuerySet(models.QuerySet[Row]):
    def locked(self) -> Self:
        """Lock these rows, but neither the rows joined to them nor new references to them."""
        return self.select_for_update(of=["self"], no_key=True)


def save_all(rows: Sequence[Row], fields: list[str]) -> None:
    """Save the same fields of many locked rows. `bulk_update` takes several times as long."""
    if rows:
        manager = rows[0]._meta.model._default_manager
        manager.bulk_create(rows, update_conflicts=True, unique_fields=["pk"], update_fields=fields)


class AppendOnlyError(RuntimeError):
    def __init__(self) -> None:
        super().__init__("These rows are never changed or deleted. A correction is a new row.")


class AppendOnlyQuerySet(models.QuerySet[Row]):
    def update(self, **kwargs: Any) -> NoReturn:
        raise AppendOnlyError

    def delete(self) -> NoReturn:
        raise AppendOnlyError


class AppendOnlyModel(models.Model):
    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise AppendOnlyError
        super().save(*args, **kwargs)

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise AppendOnlyError


class IdempotencyKey(models.Model):
    """The answer that a request got, kept so that a repeat gets the same one."""

    caller_id = models.CharField(max_length=ID_LENGTH)
    key = models.CharField(max_length=MAX_IDEMPOTENCY_KEY_LENGTH)
    fingerprint = models.CharField(max_length=64)
    encrypted_answer = models.TextField()  # An answer can hold a new token.
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["caller_id", "key"], name="one_answer_per_key")]

    def __str__(self) -> str:
        return self.key


class StoredSecret(models.Model):
    """Only `secret_store` reads and writes these."""

    reference = models.CharField(primary_key=True, max_length=ID_LENGTH)
    ciphertext = models.TextField()

    def __str__(self) -> str:
        return self.reference


class Restore(models.Model):
    """A backup that was put back. gShare is suspended until it has been confirmed."""

    id = id_field("rst")
    backup_made_at = models.DateTimeField("backup made")
    restored_at = models.DateTimeField("restored", default=timezone.now)
    confirmed_at = models.DateTimeField("confirmed", null=True, blank=True)
    # What the backup left open, by kind and id. Whatever people begin after the restore is not in doubt.
    in_doubt = models.JSONField(default=dict, blank=True, editable=False)
    differences = models.JSONField(default=list, blank=True, editable=False)  # As they were confirmed.

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Restore of the backup of {self.backup_made_at:%Y-%m-%d %H:%M %Z}"
