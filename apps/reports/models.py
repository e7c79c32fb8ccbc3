from django.db import models
from django.utils import timezone

from apps.accounts.models import Group, Organization


class GroupMove(models.Model):
    """A group changed its organization. What it spent before then counts under the former one."""

    group = models.ForeignKey(Group, models.CASCADE, related_name="+")
    former_organization = models.ForeignKey(Organization, models.SET_NULL, null=True, blank=True, related_name="+")
    moved_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Move of {self.group}"
