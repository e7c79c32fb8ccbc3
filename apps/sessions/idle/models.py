from dataclasses import replace
from datetime import datetime, timedelta
from typing import Self

from django.db import models
from django.db.models import OuterRef, Subquery
from django.utils import timezone

from apps.accounts.models import User
from apps.core.models import LockingQuerySet
from apps.fleet.models import Cluster
from apps.runtimes.usage import CpuCounter
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.idle.countdown import Announcement, Cause, Trail
from apps.sessions.idle.verdicts import Sign, Verdict
from apps.sessions.models import Event, Run
from apps.sessions.pricing import HOUR
from apps.sessions.states import RunPhase, State

CAUSES = {Cause.IDLE.value: "Idle", Cause.GPU_UNUSED.value: "GPU unused"}
# Someone would have noticed a forgotten session by then, so no more than this is claimed for pausing it.
MOST_RECLAIMED = timedelta(days=3)

_SIGNS = ("gpu", "cpu", "apps")


class ClusterWatch(models.Model):
    """How far a cluster has been measured, and whether the admins know that part of it cannot be."""

    cluster = models.OneToOneField(Cluster, models.PROTECT, primary_key=True, related_name="+")
    swept_at = models.DateTimeField(null=True, blank=True)
    problem = models.TextField(blank=True, help_text="In the latest sweep.")
    last_blind = models.JSONField(default=dict, blank=True, help_text="When each kind of trouble was last seen.")

    class Meta:
        verbose_name = "watched cluster"

    def __str__(self) -> str:
        return str(self.cluster)


class WatchQuerySet(LockingQuerySet["Watch"]):
    def running(self) -> Self:
        return self.filter(run__phase=RunPhase.RUNNING, run__parking="")

    def warning(self, owner: User) -> Self:
        return self.running().filter(run__session__owner=owner, pause_at__isnull=False).order_by("pause_at")


class Watch(models.Model):
    """The reaper's state for one run, so a resumed session starts with none."""

    run = models.OneToOneField(Run, models.PROTECT, primary_key=True, related_name="watch")

    # Written only by the sweep of its cluster.
    measured_at = models.DateTimeField(null=True, blank=True)
    asked_at = models.DateTimeField("apps asked", null=True, blank=True)
    signs = models.JSONField(default=dict, blank=True)
    quiet_since = models.DateTimeField(null=True, blank=True)
    gpu_quiet_since = models.DateTimeField("GPU quiet since", null=True, blank=True)
    gap_seconds = models.JSONField("gaps between bursts (seconds)", default=list, blank=True)
    cpu_seconds = models.FloatField("CPU seconds", default=0)
    cpu_counted_at = models.DateTimeField("CPU counted", null=True, blank=True)
    moved_bytes = models.BigIntegerField("read and written (bytes)", default=0, db_default=0)
    MEASURED = (
        *("measured_at", "asked_at", "signs", "quiet_since", "gpu_quiet_since"),
        *("gap_seconds", "cpu_seconds", "cpu_counted_at", "moved_bytes"),
    )

    # Written under the run's lock.
    pause_at = models.DateTimeField(null=True, blank=True, help_text="As announced to the owner.")
    cause = models.CharField(max_length=20, choices=CAUSES, blank=True)
    parks = models.BooleanField(default=False, db_default=False, help_text="It is then parked, and not paused.")
    kept_at = models.DateTimeField(null=True, blank=True, help_text="When its owner last asked to keep it running.")
    kept_until = models.DateTimeField(null=True, blank=True)
    kept_for = models.DurationField(default=timedelta)

    objects = WatchQuerySet.as_manager()

    class Meta:
        verbose_name = "watched run"

    def __str__(self) -> str:
        return self.run_id

    @property
    def trail(self) -> Trail:
        signs = {name: Sign(Verdict(verdict), detail) for name, (verdict, detail) in self.signs.items()}
        gaps = tuple(timedelta(seconds=seconds) for seconds in self.gap_seconds)
        return Trail(**signs, quiet_since=self.quiet_since, gpu_quiet_since=self.gpu_quiet_since, gaps=gaps)

    @trail.setter
    def trail(self, trail: Trail) -> None:
        self.signs = {name: list(sign) for name in _SIGNS if (sign := getattr(trail, name))}
        self.quiet_since, self.gpu_quiet_since = trail.quiet_since, trail.gpu_quiet_since
        self.gap_seconds = [gap.total_seconds() for gap in trail.gaps]

    @property
    def announcement(self) -> Announcement | None:
        return Announcement(self.pause_at, Cause(self.cause), self.parks) if self.pause_at else None

    @property
    def cpu_counter(self) -> CpuCounter | None:
        return CpuCounter(self.cpu_seconds, self.cpu_counted_at) if self.cpu_counted_at else None

    @cpu_counter.setter
    def cpu_counter(self, counter: CpuCounter | None) -> None:
        self.cpu_seconds, self.cpu_counted_at = (counter.seconds, counter.at) if counter else (0, None)

    @property
    def kept_since_last_work(self) -> timedelta:
        """With a GPU only work on it counts, or a keystroke now and then would hold a card for ever."""
        worked_at = self.gpu_quiet_since if self.run.gpu_count else self.quiet_since
        return self.kept_for if self.kept_at and worked_at and self.kept_at >= worked_at else timedelta()


class ReclamationQuerySet(models.QuerySet["Reclamation"]):
    def with_returns(self) -> Self:
        returns = Event.objects.filter(
            session=OuterRef("run__session"),
            state__in=[State.QUEUED, State.RESUMING, State.TERMINATING],
            created_at__gte=OuterRef("paused_at"),
        )
        return self.annotate(returned_at=Subquery(returns.order_by("pk").values("created_at")[:1]))


class Reclamation(models.Model):
    """A park or a pause by the reaper or, in a dry run, one that it would have made."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="+")
    cause = models.CharField(max_length=20, choices=CAUSES)
    quiet_since = models.DateTimeField()
    paused_at = models.DateTimeField(default=timezone.now, db_index=True)
    runtime_left = models.DurationField(null=True, blank=True, help_text="Until its maximum runtime, if it had one.")
    is_dry_run = models.BooleanField("dry run", default=False)
    parked = models.BooleanField(default=False, db_default=False)

    objects = ReclamationQuerySet.as_manager()

    returned_at: datetime | None  # From `with_returns`.

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["run", "quiet_since", "is_dry_run"], name="reclaimed_once")]

    def __str__(self) -> str:
        return f"{self.run.session}: {self.get_cause_display()}"

    @property
    def reclaimed(self) -> timedelta:
        """For how long the hardware would have stayed held: until its owner came back to resume or end it."""
        if self.is_dry_run:
            return timedelta()
        most = MOST_RECLAIMED if self.runtime_left is None else min(MOST_RECLAIMED, self.runtime_left)
        return min((self.returned_at or timezone.now()) - self.paused_at, most)

    @property
    def gpu_hours(self) -> float:
        return self.run.gpu_milli / WHOLE_CARD * (self.reclaimed / HOUR)

    @property
    def saved_micros(self) -> int:
        price = self.run.price
        return (replace(price, preset_rate_micros=0) if self.parked else price).cost_of(self.reclaimed)
