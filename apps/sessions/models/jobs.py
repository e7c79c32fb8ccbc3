from datetime import datetime, timedelta
from typing import Self

from django.db import models
from django.db.models import Exists, OuterRef, Prefetch
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import User
from apps.catalog.models import Image, Offering, Preset
from apps.core.fields import id_field
from apps.core.limits import MAX_NAME_LENGTH, MAX_PATH_LENGTH
from apps.runtimes import job_scripts
from apps.runtimes.jobs import JobSpec
from apps.sessions.models.gpu import GpuColumns
from apps.sessions.models.runs import Run
from apps.sessions.states import UNFINISHED_JOB_STATES, JobState, State


class SavedSize(GpuColumns):
    """A size that a session does not have just now: a job's, or its own while a job has another."""

    preset = models.ForeignKey(Preset, models.PROTECT, related_name="+")
    image = models.ForeignKey(Image, models.PROTECT, related_name="+")
    other_offerings = models.ManyToManyField(Offering, blank=True, related_name="+")
    spot = models.BooleanField(default=False, db_default=False)

    def __str__(self) -> str:
        return f"{self.gpu or 'No GPU'}, {self.preset.size}, {self.image}"

    @property
    def offerings(self) -> list[Offering]:
        return sorted([self.offering, *self.other_offerings.all()], key=str) if self.offering else []


class JobQuerySet(models.QuerySet["Job"]):
    def visible_to(self, user: User) -> Self:
        """A command can hold secrets, so a group's admins see only the session."""
        return self if user.is_super_admin else self.filter(session__owner=user)

    def unfinished(self) -> Self:
        return self.filter(state__in=UNFINISHED_JOB_STATES)

    def held(self) -> Self:
        return self.filter(is_held=True, state=JobState.QUEUED)

    def with_results_due(self) -> Self:
        return self.filter(results_due_at__lte=timezone.now())

    def end(self, state: JobState, reason: str) -> int:
        """For services, and only for jobs whose turn it is not."""
        return self.update(state=state, end_reason=reason, ended_at=timezone.now(), is_held=False, hold_reason="")

    def one_for_each_sweep(self) -> Self:
        """Of a sweep's jobs only the first, which stands for it in a list."""
        return self.without_setups().exclude(
            Exists(Job.objects.filter(sweep=OuterRef("sweep"), array_index__lt=OuterRef("array_index")))
        )

    def without_setups(self) -> Self:
        """A setup is reached from the jobs that wait for it."""
        return self.exclude(files__is_of_setup=True)

    def with_dependencies(self) -> Self:
        paths = [f"{waiter}dependencies__{awaited}" for waiter in ("", "sweep__") for awaited in ("job", "sweep")]
        files = [f"{whose}files__{part}" for whose in ("", "sweep__") for part in ("setup", "volume")]
        return self.select_related(*files).prefetch_related(*paths)

    def with_runs(self) -> Self:
        return self.select_related("session", "sweep").prefetch_related(Prefetch("runs", Run.objects.defer("log_tail")))


class Job(models.Model):
    """A command that a session runs in place of an app. A session's jobs take turns, under its lock."""

    id = id_field("job")
    session = models.ForeignKey("Session", models.PROTECT, related_name="jobs")
    turn = models.PositiveIntegerField(help_text="Among its session's jobs.")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    command = models.JSONField(help_text="The program and its arguments.")
    directory = models.CharField(max_length=MAX_PATH_LENGTH, blank=True, help_text="Empty is the home folder.")
    requeue = models.BooleanField(default=False, help_text="Whether it may begin again after a drain or a fault.")
    spot = models.BooleanField(default=False, db_default=False, help_text="As in the size that it runs at.")
    discard_workspace = models.BooleanField(default=False, help_text="Whether its session is terminated afterwards.")
    size = models.OneToOneField(SavedSize, models.PROTECT, null=True, blank=True, related_name="+")
    gpu_rate_micros = models.PositiveBigIntegerField(null=True, blank=True, help_text="It starts at no more than this.")
    preset_rate_micros = models.PositiveBigIntegerField(null=True, blank=True)
    former_size = models.OneToOneField(SavedSize, models.SET_NULL, null=True, blank=True, related_name="+")
    volumes = models.JSONField(
        default=dict,
        db_default={},
        blank=True,
        help_text="By id, those that it was submitted with, and whether to write to each.",
    )

    variables = models.JSONField(default=dict, db_default={}, blank=True, help_text="Set over its owner's own.")
    time_limit = models.DurationField(null=True, blank=True, help_text="For each attempt, as its owner chose.")
    sweep = models.ForeignKey("Sweep", models.PROTECT, null=True, blank=True, related_name="jobs", db_index=False)
    array_index = models.PositiveIntegerField(null=True, blank=True)

    state = models.CharField(max_length=20, choices=JobState, default=JobState.QUEUED, db_index=True)
    is_held = models.BooleanField(default=False, db_default=False, help_text="Its turn depends on `readiness`.")
    hold_reason = models.TextField(blank=True, db_default="", help_text="What `readiness` last held it for.")
    attempt = models.PositiveSmallIntegerField(default=1)
    is_called_off = models.BooleanField(default=False, help_text="It is cancelled, unless it has ended by itself.")
    is_stopped_by_admin = models.BooleanField(
        default=False, db_default=False, help_text="By way of its session, which stops the rest of its sweep too."
    )
    end_reason = models.TextField(blank=True)
    exit_code = models.IntegerField(null=True, blank=True)
    output_length = models.PositiveBigIntegerField(default=0, help_text="In characters, with those that were dropped.")
    results = models.JSONField(default=list, db_default=[], blank=True, help_text="Names and values, in order.")
    results_problem = models.TextField(blank=True, db_default="", help_text="Why its results could not be taken.")
    results_due_at = models.DateTimeField(null=True, blank=True, db_index=True, help_text="While they are unread.")
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True, blank=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["session", "turn"], name="one_job_per_turn"),
            models.UniqueConstraint(fields=["sweep", "array_index"], name="one_job_per_index"),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.pk])

    @property
    def spec(self) -> JobSpec:
        return JobSpec(
            self.pk,
            self.attempt,
            tuple(self.command),
            self.directory,
            sweep_id=self.sweep_id,
            array_index=self.array_index,
        )

    @property
    def command_line(self) -> str:
        return job_scripts.as_typed(self.command)

    @property
    def wanted_size(self) -> SavedSize | None:
        """None is whatever its session has."""
        return self.sweep.size if self.sweep else self.size

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED_JOB_STATES

    @property
    def can_be_stopped(self) -> bool:
        """Not once its command has exited, though it is finished only when its outputs are home."""
        has_exited = any(run.job_attempt == self.attempt and run.exit_code is not None for run in self.runs.all())
        return not (self.is_finished or self.is_called_off or has_exited)

    @property
    def reason(self) -> str:
        if self.is_finished:
            return self.end_reason
        if self.session.job_id != self.pk:
            return self._why_it_waits
        return f"Ending. {self.session.reason}" if self.session.state == State.PAUSING else self.session.reason

    @property
    def _why_it_waits(self) -> str:
        if self.sweep:
            return self.sweep.reason or "Waiting for its turn in its sweep."
        return self.hold_reason or self.session.why_jobs_wait

    # These read `runs.all()`, so that `with_runs` spares a list its queries.

    @property
    def started_at(self) -> datetime | None:
        return max((run.ready_at for run in self.runs.all() if run.ready_at), default=None)

    @property
    def cost_micros(self) -> int:
        return sum(run.cost_micros for run in self.runs.all())

    @property
    def running_time(self) -> timedelta:
        return sum((run.running_time for run in self.runs.all()), timedelta())


class OutputPiece(models.Model):
    """Part of what a job printed. It is copied out while the job runs, so that it outlives the pod and its node."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="output", db_index=False)
    start = models.PositiveBigIntegerField()
    text = models.TextField()

    class Meta:
        ordering = ["start"]
        constraints = [models.UniqueConstraint(fields=["job", "start"], name="one_piece_per_offset")]

    def __str__(self) -> str:
        return f"{self.job_id} from {self.start}"
