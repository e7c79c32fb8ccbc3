from typing import Self

from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import Group, Token, User
from apps.accounts.standing import still_admin
from apps.core.fields import id_field
from apps.fleet.models import Cluster

NAMESPACE_NAME = r"\A[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\Z"
namespace_name = RegexValidator(NAMESPACE_NAME, "Give one namespace's name: lower case, digits and -.")


class NamespaceBindingQuerySet(models.QuerySet["NamespaceBinding"]):
    def visible_to(self, user: User) -> Self:
        return self if user.is_super_admin else self.filter(group__in=Group.objects.visible_to(user))

    def in_force(self) -> Self:
        return self.filter(ended_at=None, cluster__retired_at=None)


class NamespaceBinding(models.Model):
    """Gives a group the metrics of a namespace that gShare did not make. Once ended, it marks the name as used."""

    id = id_field("bnd")
    group = models.ForeignKey(Group, models.PROTECT, related_name="namespace_bindings")
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="namespace_bindings")
    namespace = models.CharField(max_length=63, validators=[namespace_name])
    history_from = models.DateTimeField(
        null=True,
        blank=True,
        help_text="The group cannot read anything older. Empty is since the namespace was made or last unbound.",
    )
    namespace_uid = models.CharField("namespace UID", max_length=64, blank=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    ended_at = models.DateTimeField(null=True, blank=True, editable=False)

    objects = NamespaceBindingQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "namespace"],
                condition=Q(ended_at=None),
                name="namespace_bound_once",
                violation_error_message="This namespace is already bound to a group. Unbind it first.",
            )
        ]

    def __str__(self) -> str:
        return f"{self.namespace} on {self.cluster}"

    @property
    def state(self) -> str:
        return "ended" if self.ended_at else "active"


class MetricsTokenQuerySet(models.QuerySet["MetricsToken"]):
    def visible_to(self, user: User) -> Self:
        return self if user.is_super_admin else self.filter(group__in=user.administered_groups())

    def usable(self) -> Self:
        return self._unended().filter(still_admin("created_by", since="created_at"))

    def orphaned(self) -> Self:
        """They have stopped working because their maker lost their role, and have yet to be marked as revoked."""
        return self._unended().exclude(pk__in=self.usable().values("pk"))

    def _unended(self) -> Self:
        return self.filter(revoked_at=None, expires_at__gt=timezone.now())


class MetricsToken(Token):
    """Reads one group's metrics. It has a table of its own, so nothing that takes an API token can take it."""

    id = id_field("mtk")
    group = models.ForeignKey(Group, models.PROTECT, related_name="metrics_tokens")
    created_by = models.ForeignKey(User, models.PROTECT, related_name="+", editable=False)

    objects = MetricsTokenQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
