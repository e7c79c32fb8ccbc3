from typing import Self

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q

from apps.accounts.models import User
from apps.core.fields import id_field
from apps.runtimes.volumes import Identity
from apps.storage.limits import MAX_EXTRA_GIDS, MAX_POSIX_ID

_NEVER_ROOT = [MinValueValidator(1, "0 is root, which no session may be."), MaxValueValidator(MAX_POSIX_ID)]


def validate_gids(value: object) -> None:
    def is_gid(gid: object) -> bool:
        return type(gid) is int and 1 <= gid <= MAX_POSIX_ID

    if not (isinstance(value, list) and len(value) <= MAX_EXTRA_GIDS and all(map(is_gid, value))):
        raise ValidationError(f"Give a list of up to {MAX_EXTRA_GIDS} numbers from 1 to {MAX_POSIX_ID}.")


class PosixIdentityQuerySet(models.QuerySet["PosixIdentity"]):
    def visible_to(self, user: User) -> Self:
        return self if user.is_super_admin else self.filter(user=user)


class PosixIdentity(models.Model):
    """The numbers that a person's sessions run under, so that the site's file servers know them."""

    id = id_field("pid")
    user = models.OneToOneField(User, models.PROTECT, related_name="posix_identity")
    uid = models.PositiveIntegerField("UID", unique=True, validators=_NEVER_ROOT)
    gid = models.PositiveIntegerField("GID", default=Identity().gid, validators=_NEVER_ROOT)
    extra_gids = models.JSONField(
        "other GIDs", default=list, blank=True, validators=[validate_gids], help_text="A list, as in [2000, 2001]."
    )

    objects = PosixIdentityQuerySet.as_manager()

    class Meta:
        ordering = ["uid"]
        verbose_name = "POSIX identity"
        verbose_name_plural = "POSIX identities"
        constraints = [models.CheckConstraint(condition=Q(uid__gt=0, gid__gt=0), name="nobody_is_root")]

    def __str__(self) -> str:
        return f"UID {self.uid} for {self.user}"

    def clean(self) -> None:
        self.extra_gids = self.extra_gids or []

    @classmethod
    def of(cls, user_id: str) -> Identity:
        row = cls.objects.filter(user=user_id).first()
        return Identity(row.uid, row.gid, tuple(row.extra_gids)) if row else Identity()
