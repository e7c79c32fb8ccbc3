from typing import Self

from django.db import models
from django.db.models import OuterRef, Q, Subquery
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import User
from apps.core.fields import id_field
from apps.core.limits import MAX_NAME_LENGTH
from apps.sessions.models.jobs import Job, SavedSize
from apps.sessions.states import UNFINISHED_JOB_STATES, JobState


class SweepQuerySet(models.QuerySet["Sweep"]):
    def visible_to(self, user: User) -> Self:
        return self if user.is_super_admin else self.filter(session__owner=user)

    def unfinished(self) -> Self:
        return self.filter(state__in=UNFINISHED_JOB_STATES)

    def with_command(self) -> Self:
        return self.annotate(
            command=Subquery(Job.objects.filter(sweep=OuterRef("pk")).order_by().values("command")[:1])
        )


class Sweep(models.Model):
    """Jobs that differ only in their index and settings. It is written under the fleet lock.

    Its jobs wait in `session`. If that is a person's own, they take turns there. If it is a throwaway, it never runs:
    it is the pattern of which each job gets a copy for its turn.
    """

    id = id_field("swp")
    session = models.ForeignKey("Session", models.PROTECT, related_name="sweeps")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    size = models.OneToOneField(SavedSize, models.PROTECT, null=True, blank=True, related_name="+")
    setting_names = models.JSONField(default=list, blank=True, help_text="The variables that differ among its jobs.")
    max_parallel = models.PositiveIntegerField(null=True, blank=True, help_text="Of its jobs, queued or running.")

    state = models.CharField(max_length=20, choices=JobState, default=JobState.QUEUED, db_index=True)
    reason = models.TextField(blank=True, help_text="What it waits for, or how it ended.")
    is_called_off = models.BooleanField(default=False)
    has_warned_of_credit = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True, blank=True)

    objects = SweepQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("sweep", args=[self.pk])

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED_JOB_STATES


class Dependency(models.Model):
    """A job or a sweep waits for the end of another, which is always the older of the two."""

    waiting_job = models.ForeignKey(Job, models.CASCADE, null=True, blank=True, related_name="dependencies")
    waiting_sweep = models.ForeignKey(Sweep, models.CASCADE, null=True, blank=True, related_name="dependencies")
    job = models.ForeignKey(Job, models.CASCADE, null=True, blank=True, related_name="+")
    sweep = models.ForeignKey(Sweep, models.CASCADE, null=True, blank=True, related_name="+")
    needs_success = models.BooleanField(default=True)

    class Meta:
        ordering = ["id"]
        verbose_name_plural = "dependencies"
        constraints = [
            models.CheckConstraint(
                condition=Q(waiting_job=None, waiting_sweep__isnull=False)
                | Q(waiting_job__isnull=False, waiting_sweep=None),
                name="dependency_has_one_waiter",
            ),
            models.CheckConstraint(
                condition=Q(job=None, sweep__isnull=False) | Q(job__isnull=False, sweep=None),
                name="dependency_awaits_one",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.waiting_job_id or self.waiting_sweep_id} after {self.job_id or self.sweep_id}"

    @classmethod
    def on(cls, awaited: Job | Sweep, *, needs_success: bool) -> Self:
        """Unsaved, and with nobody waiting yet."""
        if isinstance(awaited, Job):
            return cls(job=awaited, needs_success=needs_success)
        return cls(sweep=awaited, needs_success=needs_success)

    @property
    def awaited(self) -> Job | Sweep:
        if (awaited := self.job or self.sweep) is None:
            raise RuntimeError(f"{self} awaits nothing.")
        return awaited
