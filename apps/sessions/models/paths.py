from typing import Self

from django.db import models
from django.db.models import F

from apps.storage.models import Volume


class VolumePathQuerySet(models.QuerySet["VolumePath"]):
    def chosen(self) -> Self:
        """Those whose volume is ticked just now, with what showing them takes."""
        ticked = self.filter(session__volumes=F("volume"))
        return ticked.select_related("volume__owner", "volume__group").order_by("volume__name", "volume")


class VolumePath(models.Model):
    """Where a session finds a volume. It outlasts the tick and the volume, so that it never leads to another."""

    session = models.ForeignKey("Session", models.CASCADE, related_name="paths", db_index=False)
    volume = models.ForeignKey(Volume, models.SET_NULL, null=True, blank=True, related_name="+")
    folder = models.CharField(max_length=64)

    objects = VolumePathQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["session", "volume"], name="one_path_per_volume"),
            models.UniqueConstraint(fields=["session", "folder"], name="one_volume_per_path"),
        ]

    def __str__(self) -> str:
        return f"~/volumes/{self.folder}"
