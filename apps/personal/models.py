from typing import Self

from django.db import models
from django.utils import timezone

from apps.accounts.models import User
from apps.core.fields import id_field
from apps.core.ids import ID_LENGTH
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.models import Row
from apps.personal.variable_names import validate_variable_name


class PersonalQuerySet(models.QuerySet[Row]):
    def visible_to(self, user: User) -> Self:
        return self if user.is_super_admin else self.filter(user=user)


class Variable(models.Model):
    """An environment variable of one person's sessions. Its value is in the secret store."""

    id = id_field("var")
    user = models.ForeignKey(User, models.PROTECT, related_name="variables")
    name = models.CharField(max_length=MAX_NAME_LENGTH, validators=[validate_variable_name])
    hide_in_logs = models.BooleanField(default=True)
    value_reference = models.CharField(max_length=ID_LENGTH, editable=False)
    updated_at = models.DateTimeField(default=timezone.now)

    objects = PersonalQuerySet["Variable"].as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["user", "name"], name="one_variable_per_name")]

    def __str__(self) -> str:
        return self.name


class FormerValue(models.Model):
    """What a hidden variable used to hold. Runs that began earlier still have it, so their logs still mask it."""

    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    value_reference = models.CharField(max_length=ID_LENGTH)
    retired_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.value_reference


class SshKey(models.Model):
    """A public key that opens its owner's sessions."""

    id = id_field("key")
    user = models.ForeignKey(User, models.PROTECT, related_name="ssh_keys")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    public_key = models.TextField(editable=False, help_text="Its type and its base64, without options or a comment.")
    fingerprint = models.CharField(max_length=50, editable=False)
    created_at = models.DateTimeField(default=timezone.now)

    objects = PersonalQuerySet["SshKey"].as_manager()

    class Meta:
        verbose_name = "SSH key"
        ordering = ["id"]
        # For each person: public keys are public, so anyone could otherwise claim another's first.
        constraints = [models.UniqueConstraint(fields=["user", "fingerprint"], name="one_row_per_ssh_key")]

    def __str__(self) -> str:
        return self.name

    @property
    def key_type(self) -> str:
        return self.public_key.partition(" ")[0]
