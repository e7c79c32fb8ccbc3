from typing import Self

from django.db import models

from apps.accounts.models import User
from apps.core.amounts import format_credits
from apps.core.fields import FixedPointField, id_field
from apps.core.limits import MAX_HOURLY_RATE_CREDITS
from apps.fleet.models.clusters import Cluster

MAX_MONTHLY_RATE_CREDITS = MAX_HOURLY_RATE_CREDITS // 100  # Keeps the largest volume's month within one amount.


class StorageClassQuerySet(models.QuerySet["StorageClass"]):
    def visible_to(self, user: User) -> Self:
        reachable = self.filter(cluster__in=Cluster.objects.visible_to(user))
        return reachable if user.is_super_admin else reachable.offered()

    def offered(self) -> Self:
        return self.filter(enabled=True, present=True, cluster__retired_at=None)


class StorageClass(models.Model):
    """A kind of storage that a cluster has. One that it stops listing keeps its row, because volumes refer to it."""

    id = id_field("stc")
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="storage_classes", editable=False)
    name = models.CharField(max_length=253, editable=False)
    enabled = models.BooleanField("offered", default=False, help_text="Whether people can make volumes on it.")
    any_node = models.BooleanField(
        "reachable from any node",
        default=False,
        help_text="Several nodes can mount one of its volumes at once (ReadWriteMany). Applies to new volumes.",
    )
    monthly_rate_micros = FixedPointField(
        "price per GiB-month",
        places=6,
        maximum=MAX_MONTHLY_RATE_CREDITS,
        default=0,
        help_text="Credits. A change applies to existing volumes too, from then on.",
    )

    # As last reported.
    present = models.BooleanField(default=True, editable=False)
    provisioner = models.CharField(max_length=317, editable=False)
    expandable = models.BooleanField(default=False, editable=False)
    is_default = models.BooleanField("default", default=False, db_default=False, editable=False)

    objects = StorageClassQuerySet.as_manager()

    class Meta:
        ordering = ["name", "id"]
        verbose_name_plural = "storage classes"
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="storage_class_unique_in_cluster")]

    def __str__(self) -> str:
        return f"{self.name} on {self.cluster}"

    @property
    def summary(self) -> str:
        rate = self.monthly_rate_micros
        return " · ".join(
            [
                f"{format_credits(rate)} credits per GiB-month" if rate else "Free",
                "any node" if self.any_node else "one node at a time",
                "can grow" if self.expandable else "fixed size",
            ]
        )
