"""A run, and what it has: cards and volumes."""

from dataclasses import replace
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
from apps.sessions.states import ParkCause, ParkingStep, RunPhase, StopCause
from apps.storage.models import Volume


class UpcomingStop(NamedTuple):
    at: datetime
    cause: StopCause


class Stretch(NamedTuple):
    """Billed time on the cards. A run has one, and another for each time that it came back from being parked."""

    start: datetime
    end: datetime


class RunQuerySet(LockingQuerySet["Run"]):
    def visible_to(self, user: User) -> Self:
        from apps.sessions.models.sessions import Session  # Which imports this module.

        return self.filter(session__in=Session.objects.visible_to(user))

    def live(self) -> Self:
        """Those that have hardware, if only the host memory of a parked one."""
        return self.exclude(phase=RunPhase.ENDED)

    def with_cards(self) -> Self:
        """The live ones that have not given their cards up. Some never had any."""
        return self.live().exclude(parking=ParkingStep.PARKED)

    def parked(self) -> Self:
        """The live ones that have. One that is being stopped stays among them, and never has its cards again."""
        return self.live().filter(parking=ParkingStep.PARKED)

    def waiting_for_cards(self) -> Self:
        return self.filter(phase=RunPhase.RUNNING, parking=ParkingStep.PARKED, cards_wanted_at__isnull=False)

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

    parking = models.CharField(max_length=20, choices=ParkingStep, blank=True, default="", db_default="")
    parking_turn = models.PositiveIntegerField(default=0, db_default=0, help_text="Counts its parks and restores.")
    parking_tried_at = models.DateTimeField(null=True, blank=True, help_text="When this step was first tried.")
    park_cause = models.CharField(max_length=20, choices=ParkCause, blank=True, default="", db_default="")
    parked_periods = models.JSONField(
        default=list, db_default=[], blank=True, help_text="The start and end of each. The last may have no end."
    )
    parked_memory_mib = models.PositiveIntegerField(
        "memory for parking (MiB)", default=0, db_default=0, help_text="Reserved on its node, on top of its own."
    )
    resizing_until = models.DateTimeField(null=True, blank=True, help_text="Until then its limit may yet change.")
    cards_wanted_at = models.DateTimeField(null=True, blank=True, help_text="When it asked to have its cards back.")
    cards_given_at = models.DateTimeField(null=True, blank=True, help_text="When they were last reserved for it again.")
    restore_given_up_at = models.DateTimeField(null=True, blank=True, help_text="If its last wait for room ran out.")
    cells_ask_since = models.DateTimeField(
        null=True, blank=True, help_text="A cell begun since then asks for the cards while it keeps its kernel busy."
    )
    park_refusal = models.TextField(blank=True, default="", db_default="", help_text="Why it could not be parked.")
    park_refused_at = models.DateTimeField(null=True, blank=True)

    spot = models.BooleanField(default=False, db_default=False, help_text="Its rates are reduced, and it yields.")
    yield_at = models.DateTimeField(null=True, blank=True, help_text="When it begins to give way, as it was told.")
    yield_cause = models.CharField(max_length=20, choices=StopCause, blank=True, default="", db_default="")
    yield_may_park = models.BooleanField(default=True, db_default=True, help_text="If not, it is stopped then.")
    host_needed_at = models.DateTimeField(null=True, blank=True, help_text="When it is paused, to free its host.")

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
        *("written_off_micros", "refunded_micros", "limit_at", "parking", "parked_periods"),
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
        """On its cards."""
        return Price(self.gpu_rate_micros, self.gpu_milli, self.preset_rate_micros)

    @property
    def current_price(self) -> Price:
        return self.price if self.has_cards else replace(self.price, gpu_rate_micros=0)

    @property
    def has_cards(self) -> bool:
        """Of a live run: its allocations count."""
        return self.parking != ParkingStep.PARKED

    @property
    def is_undoing_park(self) -> bool:
        """It is being restored without ever having given its cards up."""
        return self.parking == ParkingStep.RESTORING and bool(self.park_refusal)

    @property
    def is_moving_back(self) -> bool:
        """Its restore is past calling off. Until then it only waits for room on the cards that it was given."""
        return self.parking == ParkingStep.RESTORING and self.parked_at is None

    @property
    def parked_times(self) -> list[tuple[datetime, datetime | None]]:
        """When its GPU was not billed, in order. The last has no end until the run is told to move back."""
        parse = datetime.fromisoformat
        return [(parse(start), parse(end) if end else None) for start, end in self.parked_periods]

    @property
    def parked_at(self) -> datetime | None:
        """None once its GPU is billed again."""
        return next((start for start, end in self.parked_times[-1:] if end is None), None)

    @property
    def restored_at(self) -> datetime | None:
        """When it last came back from being parked."""
        return max((end for _, end in self.parked_times if end), default=None)

    @property
    def stays_put(self) -> bool:
        """Nobody waits for it, so it does not start again elsewhere, on cards that would only be billed."""
        return bool(self.parking) and not (self.cards_wanted_at or self.job_id)

    @property
    def is_tied_to_node(self) -> bool:
        """Its workspace is only there, so it cannot move."""
        return self.session.workspace_nodes == [self.node.name]

    def parked_between(self, since: datetime, until: datetime) -> timedelta:
        overlaps = (min(end or until, until) - max(start, since) for start, end in self.parked_times)
        return sum((max(overlap, timedelta()) for overlap in overlaps), timedelta())

    def was_parked_throughout(self, since: datetime, until: datetime) -> bool:
        return any(start <= since and (end is None or until <= end) for start, end in self.parked_times)

    @property
    def stretches(self) -> list[Stretch]:
        """As far as they are billable."""
        if not (self.ready_at and (until := self.billable_until)):
            return []
        starts = [self.ready_at, *(end or until for _, end in self.parked_times)]
        ends = [*(min(start, until) for start, _ in self.parked_times), until]
        return [Stretch(start, end) for start, end in zip(starts, ends, strict=True) if start < end]

    @property
    def upcoming_stop(self) -> UpcomingStop | None:
        """The announced stop or else, however far off, the first of a time to give way and a drain of its node."""
        if self.planned_stop_at:
            return UpcomingStop(self.planned_stop_at, StopCause(self.stop_cause))
        if self.phase not in (RunPhase.STARTING, RunPhase.RUNNING):
            return None
        drain = UpcomingStop(self.node.drain_at, self.drain_cause) if self.node.drain_at else None
        return min(filter(None, [drain, self.upcoming_yield]), default=None)

    @property
    def upcoming_yield(self) -> UpcomingStop | None:
        """None once it is parked or on its way there, if that is enough."""
        is_enough = self.yield_may_park and self.parking not in ("", ParkingStep.RESTORING)
        return UpcomingStop(self.yield_at, StopCause(self.yield_cause)) if self.yield_at and not is_enough else None

    @property
    def may_yield_by_parking(self) -> bool:
        """As far as can be told ahead."""
        return bool(self.yield_may_park and self.gpu_count and not self.node.parking_problem)

    @property
    def drain_cause(self) -> StopCause:
        """A drain leaves paused sessions their files, and one that lies parked would have been paused."""
        is_terminated = self.node.drain_mode == Node.DrainMode.TERMINATE and not self.stays_put
        return StopCause.DRAIN_TERMINATE if is_terminated else StopCause.DRAIN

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
    def parked_time(self) -> timedelta:
        """Of its billable time."""
        until = self.billable_until
        return self.parked_between(self.ready_at, until) if until and self.ready_at else timedelta()

    @property
    def running_time(self) -> timedelta:
        """The rest of it."""
        return self.billable_time - self.parked_time

    def cost_by(self, moment: datetime | None) -> int:
        """The running total, from when it was ready."""
        if not (self.ready_at and moment and moment > self.ready_at):
            return 0
        return self.price.cost_of(moment - self.ready_at, parked=self.parked_between(self.ready_at, moment))

    @property
    def unposted_micros(self) -> int:
        return self.cost_by(self.billable_until) - self.posted_micros

    @property
    def posted_micros(self) -> int:
        return self.charged_micros + self.written_off_micros

    @property
    def cost_micros(self) -> int:
        """What it has cost its owner so far, posted or not."""
        return max(0, self.cost_by(self.billable_until) - self.written_off_micros - self.refund_micros)

    @property
    def faulty_times(self) -> list[tuple[datetime, datetime]]:
        """In order, and none overlaps another."""
        return [(datetime.fromisoformat(start), datetime.fromisoformat(end)) for start, end in self.faulty_periods]

    def faulty_micros(self, until: datetime | None) -> int:
        """What its time on faulty devices, up to this moment, would cost."""
        if not (self.faulty_periods and self.ready_at and until):
            return 0
        return sum(self.cost_by(min(end, until)) - self.cost_by(min(start, until)) for start, end in self.faulty_times)

    @property
    def refund_micros(self) -> int:
        """What its owner gets back for faults, posted or not. What was written off was never paid."""
        return max(self.refunded_micros, self.faulty_micros(self.billable_until) - self.written_off_micros)


class AllocationQuerySet(models.QuerySet["Allocation"]):
    def held(self) -> Self:
        """Those that the cards' reserved counters add up."""
        return self.exclude(run__phase=RunPhase.ENDED).exclude(run__parking=ParkingStep.PARKED)


class Allocation(models.Model):
    """A run's share of one card. It is reserved anew for each stretch, since a parked run returns to the same cards."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="allocations")
    device = models.ForeignKey(Device, models.PROTECT, related_name="allocations")

    objects = AllocationQuerySet.as_manager()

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
