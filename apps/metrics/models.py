from typing import Self

from django.db import models

from apps.accounts.models import User
from apps.core.fields import id_field
from apps.fleet.models import Cluster


class BackendQuerySet(models.QuerySet["Backend"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(cluster__retired_at=None) if user.is_super_admin else self.none()


class Backend(models.Model):
    """One of a cluster's Prometheus servers, as the latest check found it."""

    class Source(models.TextChoices):
        SETTINGS = "settings"
        DISCOVERY = "discovery"

    id = id_field("bak")
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="backends")
    name = models.CharField(max_length=700)
    address = models.CharField(max_length=2000, help_text="A URL, or a path on the cluster's API server.")
    source = models.CharField(max_length=10, choices=Source)
    found_under = models.CharField(max_length=64, help_text="A digest of the cluster's settings at the time.")
    shard = models.PositiveSmallIntegerField(db_default=0, default=0, help_text="Replicas have the same number.")
    is_behind = models.BooleanField(db_default=False, default=False, help_text="Another replica has more series.")
    problem = models.TextField(blank=True)
    checked_at = models.DateTimeField()

    objects = BackendQuerySet.as_manager()

    class Meta:
        app_label = "tenant_metrics"  # Its table and its migrations are there, with the check that writes it.
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["cluster", "address"], name="backend_listed_once")]

    def __str__(self) -> str:
        return self.name

    @property
    def is_healthy(self) -> bool:
        return not self.problem
