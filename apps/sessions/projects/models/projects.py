"""Projects are in the database, since a job may wait with no cluster chosen, and a control plane may have no disk."""

from datetime import datetime, timedelta
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import User
from apps.core.fields import id_field
from apps.core.models import LockingQuerySet
from apps.sessions.projects import listings
from apps.sessions.states import UNFINISHED_JOB_STATES


class Piece(models.Model):
    """Part of a file. Two people never share one, or each could find out what the other has sent."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    digest = models.CharField(max_length=64, help_text="SHA-256, before compression.")
    size_bytes = models.PositiveIntegerField()
    stored_bytes = models.PositiveIntegerField()
    sent_at = models.DateTimeField(default=timezone.now)
    content = models.BinaryField()  # Compressed by zlib. Last, so that SQLite reads the rest without passing over it.

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["owner", "digest"], name="one_piece_per_content")]

    def __str__(self) -> str:
        return self.digest[:12]


class ProjectQuerySet(LockingQuerySet["Project"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(owner=user)

    def unneeded(self) -> Self:
        handed_out = Project.objects.filter(handouts__isnull=False).values("pk")
        waiting = Q(uses__job__state__in=UNFINISHED_JOB_STATES) | Q(uses__sweep__state__in=UNFINISHED_JOB_STATES)
        return self.exclude(pk__in=Project.objects.filter(waiting).values("pk")).exclude(pk__in=handed_out)


class Project(models.Model):
    """A folder as it was at one moment. It never changes."""

    id = id_field("prj")
    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    digest = models.CharField(max_length=64, help_text="Of its listing.")
    file_count = models.PositiveIntegerField()
    size_bytes = models.PositiveBigIntegerField()
    stored_bytes = models.PositiveIntegerField(help_text="Of its listing alone.")
    created_at = models.DateTimeField(default=timezone.now)
    used_at = models.DateTimeField(default=timezone.now, db_index=True)
    stored_listing = models.BinaryField()

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["owner", "digest"], name="one_project_per_listing")]

    def __str__(self) -> str:
        return self.pk

    @property
    def listing(self) -> listings.Listing:
        return listings.unpack(bytes(self.stored_listing))

    @property
    def files_time(self) -> datetime:
        """Early enough that no file of a job's has it, even on a node whose clock is behind."""
        return self.created_at.replace(microsecond=0) - timedelta(hours=1)
