from typing import Self

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from apps.accounts.models import User
from apps.core.fields import id_field
from apps.sessions.models import Job, Sweep
from apps.sessions.projects.models.projects import Project
from apps.sessions.states import UNFINISHED_JOB_STATES
from apps.storage.models import Volume


class Setup(models.Model):
    """One run of a setup command. Whichever of its owner's jobs have the same key use what it made."""

    class State(models.TextChoices):
        RUNNING = "running"
        READY = "ready"
        FAILED = "failed"

    id = id_field("stp")
    owner = models.ForeignKey(User, models.CASCADE, related_name="+")
    key = models.CharField(max_length=64, db_index=True, help_text="A hash of all that its result depends on.")
    job = models.OneToOneField(Job, models.SET_NULL, null=True, blank=True, related_name="+")
    state = models.CharField(max_length=20, choices=State, default=State.RUNNING)
    reason = models.TextField(blank=True, help_text="Why it failed.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["key"], condition=Q(state="running"), name="one_running_setup_per_key")
        ]

    def __str__(self) -> str:
        return self.pk

    @property
    def path(self) -> str:
        """The same in every cache, since an environment names its own folder."""
        return f"setups/{self.pk}"


class JobFilesQuerySet(models.QuerySet["JobFiles"]):
    def unfinished(self) -> Self:
        return self.filter(Q(job__state__in=UNFINISHED_JOB_STATES) | Q(sweep__state__in=UNFINISHED_JOB_STATES))

    def held(self) -> Self:
        """Those with a job that has yet to ask for hardware."""
        held = Job.objects.held()
        return self.filter(Q(job__in=held.filter(sweep=None)) | Exists(held.filter(sweep=OuterRef("sweep"))))


class JobFiles(models.Model):
    """The project, the setup and the outputs of a job, or of all of a sweep's jobs."""

    job = models.OneToOneField(Job, models.CASCADE, null=True, blank=True, related_name="files")
    sweep = models.OneToOneField(Sweep, models.CASCADE, null=True, blank=True, related_name="files")
    has_project = models.BooleanField(default=False, help_text="This stays when its project is no longer kept.")
    project = models.ForeignKey(Project, models.SET_NULL, null=True, blank=True, related_name="uses")
    earlier_projects = models.JSONField(
        default=dict,
        db_default={},
        blank=True,
        help_text="By index, for a sweep's jobs that ran before it was given this project.",
    )
    setup_command = models.TextField(blank=True)
    setup_patterns = models.JSONField(
        default=list, db_default=[], blank=True, help_text="The inputs that its owner named."
    )
    setup_variables = models.JSONField(default=dict, blank=True)
    setup_has_volumes = models.BooleanField(default=False)
    setup_key = models.CharField(max_length=64, blank=True)
    setup = models.ForeignKey(Setup, models.SET_NULL, null=True, blank=True, related_name="uses")
    is_of_setup = models.BooleanField(default=False, help_text="Its job is the one that runs that setup.")
    volume = models.ForeignKey(
        Volume, models.SET_NULL, null=True, blank=True, related_name="+", help_text="For outputs, from the first run."
    )

    objects = JobFilesQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        verbose_name = verbose_name_plural = "jobs' files"
        constraints = [
            models.CheckConstraint(condition=Q(job=None) ^ Q(sweep=None), name="files_are_of_a_job_or_a_sweep")
        ]

    def __str__(self) -> str:
        return f"Files of {self.job_id or self.sweep_id}"

    @classmethod
    def of(cls, work: Job | Sweep) -> Self | None:
        """After `with_dependencies`, this takes no query."""
        return getattr((work.sweep or work) if isinstance(work, Job) else work, "files", None)

    def project_id_of(self, work: Job | Sweep) -> str | None:
        earlier: dict[str, str | None] = self.earlier_projects
        return earlier.get(str(work.array_index), self.project_id) if isinstance(work, Job) else self.project_id

    @property
    def jobs(self) -> "models.QuerySet[Job]":
        return Job.objects.filter(sweep=self.sweep_id) if self.sweep_id else Job.objects.filter(files=self)
