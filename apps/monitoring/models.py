"""These tables have the label `reports`, which holds their migrations."""

from datetime import datetime

from django.db import models


class TaskRecord(models.Model):
    """How a background task has fared, over all workers. It is a row so that it still speaks when Redis is down."""

    name = models.CharField(primary_key=True, max_length=200)
    runs = models.PositiveBigIntegerField(default=0)
    failures = models.PositiveBigIntegerField(default=0)
    total_seconds = models.FloatField(default=0)
    last_seconds = models.FloatField(default=0)
    succeeded_at = models.DateTimeField("last success", null=True, blank=True)
    rested_at = models.DateTimeField(
        null=True, blank=True, help_text="When it last waited for a restore's confirmation."
    )

    class Meta:
        app_label = "reports"
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def well_at(self) -> datetime | None:
        """When it last did what it should."""
        return max(filter(None, [self.succeeded_at, self.rested_at]), default=None)


class LedgerCheck(models.Model):
    """What the latest check of the books found, and when the next is due."""

    ONLY_ID = 1

    due_at = models.DateTimeField()
    checked_at = models.DateTimeField(null=True, blank=True)
    breaches = models.PositiveIntegerField(default=0)

    class Meta:
        app_label = "reports"

    def __str__(self) -> str:
        return "The latest check of the ledger"
