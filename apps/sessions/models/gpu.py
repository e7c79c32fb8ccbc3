from django.db import models
from django.db.models import Q

from apps.catalog.models import Offering
from apps.core.limits import MAX_CARDS_PER_SESSION
from apps.scheduling.snapshot import WHOLE_CARD, GpuRequest


class GpuColumns(models.Model):
    """How much GPU: none, a share of one card, or whole cards."""

    offering = models.ForeignKey(Offering, models.PROTECT, null=True, blank=True, related_name="+")
    gpu_count = models.PositiveSmallIntegerField("cards", default=0)
    gpu_memory_milli = models.PositiveSmallIntegerField(default=0)
    gpu_cores_milli = models.PositiveSmallIntegerField(default=0)

    class Meta:
        abstract = True
        constraints = [
            models.CheckConstraint(
                condition=Q(offering=None, gpu_count=0, gpu_memory_milli=0, gpu_cores_milli=0)
                | Q(
                    offering__isnull=False,
                    gpu_count__range=(1, MAX_CARDS_PER_SESSION),
                    gpu_memory_milli__range=(1, WHOLE_CARD),
                    gpu_cores_milli__range=(1, WHOLE_CARD),
                ),
                name="%(class)s_gpu_is_coherent",
            )
        ]

    @property
    def gpu(self) -> GpuRequest | None:
        if self.offering is None:
            return None
        return GpuRequest(self.offering.gpu_model, self.gpu_count, self.gpu_memory_milli, self.gpu_cores_milli)

    @property
    def gpu_milli(self) -> int:
        return self.gpu_count * max(self.gpu_memory_milli, self.gpu_cores_milli)
