from datetime import timedelta

from django.db import models
from django.utils import timezone

from apps.runtimes.protocol import Check, Verdict


class Checkup(models.Model):
    """What doctor found when a worker last ran it. Its checks are too slow for a page."""

    ONLY_ID = 1
    FRESH_FOR = timedelta(minutes=30)  # Three turns of its sweep.

    checked_at = models.DateTimeField()
    findings = models.JSONField(default=list, blank=True)

    def __str__(self) -> str:
        return "Doctor's last findings"

    @property
    def age(self) -> timedelta:
        return timezone.now() - self.checked_at

    @property
    def is_stale(self) -> bool:
        return self.age > self.FRESH_FOR

    @property
    def checks(self) -> list[Check]:
        return [Check(each["name"], Verdict(each["verdict"]), each["message"]) for each in self.findings]
