"""A run, and what it has: cards and volumes."""

from datetime import datetime, timedelta
from typing import NamedTuple, Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import User
from apps.core import secret_store
from apps.core.fields import id_field
from apps.core.models import LockingQuerySet
from apps.credits.models import Wallet
from apps.fleet.models import Device, Node
from apps.runtimes.protocol import WorkloadRef, WorkspaceRef
from apps.runtimes.relay import RelayLock
from apps.runtimes.volumes import Identity
from apps.sessions.models.gpu import GpuColumns
from apps.sessions.pricing import Price
from apps.sessions.states import RunPhase, StopCause
from apps.storage.models import Volume


class UpcomingStop(NamedTuple):
    at: datetime
    cause: StopCause


class RunQuerySet(LockingQuerySet["Run"]):
    def visible_to(self, user: User) -> Self:
        from apps.sessions.models.sessions import Session  # Which imports this module.

        return self.filter(session__in=Session.objects.visible_to(user))

    def live(self) -> Self:
        """Those that have hardware."""
        return self.exclude(phase=RunPhase.ENDED)

    def unsettled(self) -> Self:
        """Those that have a hold and count towards quota."""
        return self.filter(phase__in=[RunPhase.STARTING, RunPhase.RUNNING, RunPhase.STOPPING])


class Run(GpuColumns):
    """One stint of a session on hardware, at the size and rates that it began with."""

    id = id_field("run")
    session = models.ForeignKey("Session", models.PROTECT, related_name="runs")
    phase = models.CharField(max_length=20, choices=RunPhase, default=RunPhase.STARTING, db_index=True)
    created_at = models.DateTimeField(default=timezone.now)

    job = models.ForeignKey("Job", models.PROTECT, null=True, blank=True, related_name="runs")
    job_attempt = models.PositiveSmallIntegerField(null=True, blank=True)
    exit_code = models.IntegerField(null=True, blank=True, help_text="Of a job that ended by itself.")
    output_cursor = models.CharField(max_length=40, blank=True, help_text="How far its log is copied.")

    node = models.ForeignKey(Node, models.PROTECT, related_name="runs")
    devices = models.ManyToManyField(Device, through="Allocation", related_name="runs")
    cpu_millis = models.PositiveIntegerField()
    memory_mib = models.PositiveIntegerField("memory (MiB)")
    resources = models.JSONField("other devices", default=dict, blank=True, help_text="A count of each kind.")
    namespace = models.CharField(max_length=63)
    image_reference = models.CharField(max_length=500)
    uid = models.PositiveIntegerField("UID", default=Identity().uid)

    lease_until = models.DateTimeField(null=True, blank=True, help_text="Until then its pod may yet be created.")
    seen_at = models.DateTimeField(null=True, blank=True, help_text="From then on it is never created again.")
    turn_ends_at = models.DateTimeField(null=True, blank=True, help_text="Until then it holds up its node's next pod.")
    refusal = models.TextField(blank=True, db_default="", help_text="Why its node would not take its pod.")
    pod_uid = models.CharField("pod UID", max_length=36, blank=True, help_text="How a node's agent finds it.")
    relay_address = models.CharField(max_length=4096, blank=True, db_default="", help_text="How a gateway finds it.")
    base_path = models.CharField(max_length=64, default="/", db_default="/", help_text="JupyterLab's, in its address.")

    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="runs")
    gpu_rate_micros = models.PositiveBigIntegerField()
    preset_rate_micros = models.PositiveBigIntegerField()
    ready_at = models.DateTimeField(null=True, blank=True)
    alive_at = models.DateTimeField("last sign of life", null=True, blank=True)
    died_at = models.DateTimeField(null=True, blank=True, help_text="By its own record.")
    posted_until = models.DateTimeField(null=True, blank=True)
    charged_micros = models.PositiveBigIntegerField(default=0)
    written_off_micros = models.PositiveBigIntegerField(default=0)
    faulty_periods = models.JSONField(
        default=list, blank=True, help_text="The start and end of each time that it spent on a faulty device."
    )
    refunded_micros = models.PositiveBigIntegerField(default=0, help_text="Of what was charged, for those times.")

    limit_at = models.DateTimeField(null=True, blank=True, help_text="When a limit ends it. Time past that is free.")
    time_limit = models.DurationField(null=True, blank=True, help_text="As its workload knows it. Zero is none.")
    admin_deadline = models.DateTimeField(null=True, blank=True)
    planned_stop_at = models.DateTimeField(null=True, blank=True, help_text="As announced to the owner.")
    stop_cause = models.CharField(max_length=20, choices=StopCause, blank=True)
    stopped_at = models.DateTimeField(null=True, blank=True, help_text="When gShare began to stop it.")
    node_is_off = models.BooleanField(default=False, help_text="An admin's word, in place of the node's.")
    log_tail = models.TextField(blank=True)
    breaches_told = models.PositiveIntegerField(default=0, db_default=0, help_text="Times that it passed a limit.")
    last_breach = models.TextField(blank=True, db_default="", help_text="What happened then, as its owner was told.")

    # All that its price and its cost so far are worked out from, for those who read many runs.
    COST_COLUMNS = (
        *("session", "phase", "gpu_count", "gpu_memory_milli", "gpu_cores_milli", "gpu_rate_micros"),
        *("preset_rate_micros", "ready_at", "alive_at", "died_at", "stopped_at", "faulty_periods"),
        *("written_off_micros", "refunded_micros", "limit_at"),
    )

    objects = RunQuerySet.as_manager()

    class Meta(GpuColumns.Meta):
        ordering = ["-id"]
        indexes = [models.Index(fields=["stopped_at", "stop_cause"], name="run_stops")]
        constraints = [
            *GpuColumns.Meta.constraints,
            models.UniqueConstraint(fields=["session"], condition=~Q(phase="ended"), name="one_live_run_per_session"),
        ]

    def __str__(self) -> str:
        return self.id

    @property
    def ref(self) -> WorkloadRef:
        return WorkloadRef(WorkspaceRef(self.namespace, self.session_id), self.pk)

    @property
    def secret(self) -> str:
        """JupyterLab's token. Its page shows it, so it opens nothing from outside the run."""
        return secret_store.derive("run", self.pk)

    @property
    def relay_credential(self) -> str:
        return secret_store.derive("relay-credential", self.pk)

    @property
    def relay_lock(self) -> RelayLock:
        return RelayLock.for_credential(self.relay_credential, secret_store.derive("relay-countersign", self.pk))

    @property
    def price(self) -> Price:
        return Price(self.gpu_rate_micros, self.gpu_milli, self.preset_rate_micros)

    @property
    def upcoming_stop(self) -> UpcomingStop | None:
        """The announced stop or else, however far off, a drain of its node."""
        if self.planned_stop_at:
            return UpcomingStop(self.planned_stop_at, StopCause(self.stop_cause))
        if self.phase in (RunPhase.STARTING, RunPhase.RUNNING) and self.node.drain_at:
            return UpcomingStop(self.node.drain_at, self.drain_cause)
        return None

    @property
    def drain_cause(self) -> StopCause:
        return StopCause.DRAIN_TERMINATE if self.node.drain_mode == Node.DrainMode.TERMINATE else StopCause.DRAIN

    @property
    def is_settled(self) -> bool:
        return self.phase in (RunPhase.LOST, RunPhase.ENDED)

    @property
    def workload_began_at(self) -> datetime:
        """No later than it really did."""
        return (self.ready_at if self.job_id else self.seen_at) or self.created_at

    @property
    def billable_until(self) -> datetime | None:
        """The end of the time that is certain to be owed. The grace period after a stop is free, as is any overrun."""
        if self.ready_at is None:
            return None
        end = self.died_at or self.alive_at or self.ready_at
        return max(self.ready_at, min(end, self.stopped_at or end, self.limit_at or end))

    @property
    def billable_time(self) -> timedelta:
        until = self.billable_until
        return until - self.ready_at if until and self.ready_at else timedelta()

    @property
    def posted_micros(self) -> int:
        return self.charged_micros + self.written_off_micros

    @property
    def cost_micros(self) -> int:
        """What it has cost its owner so far, posted or not."""
        return max(0, self.price.cost_of(self.billable_time) - self.written_off_micros - self.refund_micros)

    @property
    def faulty_times(self) -> list[tuple[datetime, datetime]]:
        """In order, and none overlaps another."""
        return [(datetime.fromisoformat(start), datetime.fromisoformat(end)) for start, end in self.faulty_periods]

    def faulty_micros(self, until: datetime | None) -> int:
        """What its time on faulty devices, up to this moment, would cost."""
        if not (self.faulty_periods and self.ready_at and until):
            return 0
        ready_at = self.ready_at

        def cost_by(moment: datetime) -> int:
            return self.price.cost_of(max(ready_at, min(moment, until)) - ready_at)

        return sum(cost_by(end) - cost_by(start) for start, end in self.faulty_times)

    @property
    def refund_micros(self) -> int:
        """What its owner gets back for faults, posted or not. What was written off was never paid."""
        return max(self.refunded_micros, self.faulty_micros(self.billable_until) - self.written_off_micros)


class Allocation(models.Model):
    """A run's share of one card, which is reserved until the run has ended."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="allocations")
    device = models.ForeignKey(Device, models.PROTECT, related_name="allocations")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "device"], name="card_allocated_once_per_run")]

    def __str__(self) -> str:
        return f"{self.device_id} for {self.run_id}"


class MountQuerySet(models.QuerySet["Mount"]):
    def live(self) -> Self:
        return self.exclude(run__phase=RunPhase.ENDED)


class Mount(models.Model):
    """A volume as one run was given it."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="mounts")
    volume = models.ForeignKey(Volume, models.PROTECT, related_name="mounts")
    folder = models.CharField(max_length=64)
    read_only = models.BooleanField()

    objects = MountQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["run", "volume"], name="volume_mounted_once_per_run"),
            models.UniqueConstraint(fields=["run", "folder"], name="one_volume_per_folder"),
        ]

    def __str__(self) -> str:
        return f"{self.volume_id} for {self.run_id}"
