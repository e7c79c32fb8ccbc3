"""What a run has: cards, volumes and links."""

from typing import Self

from django.db import models

from apps.fleet.models import Device
from apps.sessions.models.runs import Run
from apps.sessions.states import RunPhase
from apps.storage.models import Volume


class Allocation(models.Model):
    """A run's share of one card, which is reserved until the run has ended."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="allocations")
    device = models.ForeignKey(Device, models.PROTECT, related_name="allocations")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "device"], name="card_allocated_once_per_run")]

    def __str__(self) -> str:
        return f"{self.device_id} for {self.run_id}"


class MountQuerySet(models.QuerySet["Mount"]):
    def live(self) -> Self:
        return self.exclude(run__phase=RunPhase.ENDED)


class Mount(models.Model):
    """A volume as one run was given it."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="mounts")
    volume = models.ForeignKey(Volume, models.PROTECT, related_name="mounts")
    folder = models.CharField(max_length=64)
    read_only = models.BooleanField()

    objects = MountQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["run", "volume"], name="volume_mounted_once_per_run"),
            models.UniqueConstraint(fields=["run", "folder"], name="one_volume_per_folder"),
        ]

    def __str__(self) -> str:
        return f"{self.volume_id} for {self.run_id}"


class ConnectLink(models.Model):
    """A link through the gate that has not been used yet. Using it deletes it."""

    digest = models.CharField(primary_key=True, max_length=64)
    run = models.ForeignKey(Run, models.PROTECT, related_name="+")
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"Link to {self.run_id}"
