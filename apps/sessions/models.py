from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple, Self

from django.db import models
from django.db.models import F, Prefetch, Q
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.catalog import cuda
from apps.catalog.models import App, Image, Offering, Preset
from apps.core import secret_store
from apps.core.fields import id_field
from apps.core.limits import MAX_CARDS_PER_SESSION, MAX_NAME_LENGTH
from apps.core.models import LockingQuerySet
from apps.credits.models import Wallet
from apps.fleet.models import Cluster, Device, Node
from apps.runtimes.protocol import WorkloadRef, WorkspaceRef
from apps.scheduling.snapshot import WHOLE_CARD, GpuRequest
from apps.sessions.pricing import Price
from apps.sessions.states import ACTIVE_STATES, ENDED_STATES, RESTING_STATES, RunPhase, State, StopCause


class GpuColumns(models.Model):
    """How much GPU: none, a share of one card, or whole cards."""

    offering = models.ForeignKey(Offering, models.PROTECT, null=True, blank=True, related_name="+")
    gpu_count = models.PositiveSmallIntegerField("cards", default=0)
    gpu_memory_milli = models.PositiveSmallIntegerField(default=0)
    gpu_cores_milli = models.PositiveSmallIntegerField(default=0)

    class Meta:
        abstract = True
        constraints = [
            models.CheckConstraint(
                condition=Q(offering=None, gpu_count=0, gpu_memory_milli=0, gpu_cores_milli=0)
                | Q(
                    offering__isnull=False,
                    gpu_count__range=(1, MAX_CARDS_PER_SESSION),
                    gpu_memory_milli__range=(1, WHOLE_CARD),
                    gpu_cores_milli__range=(1, WHOLE_CARD),
                ),
                name="%(class)s_gpu_is_coherent",
            )
        ]

    @property
    def gpu(self) -> GpuRequest | None:
        if self.offering is None:
            return None
        return GpuRequest(self.offering.gpu_model, self.gpu_count, self.gpu_memory_milli, self.gpu_cores_milli)

    @property
    def gpu_milli(self) -> int:
        return self.gpu_count * max(self.gpu_memory_milli, self.gpu_cores_milli)


class SessionQuerySet(LockingQuerySet["Session"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        return self.filter(Q(owner=user) | Q(group__in=user.administered_groups()))

    def with_related(self) -> Self:
        return self.select_related("owner", "group", "image", "preset", "offering", "cluster")

    def with_runs(self) -> Self:
        """Everything that showing a session takes, in three queries."""
        runs = Run.objects.defer("log_tail").select_related("offering")
        return self.with_related().prefetch_related("other_offerings", Prefetch("runs", runs))


class Session(GpuColumns):
    """A person's workspace, and what it asks for each time it runs."""

    id = id_field("ses")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    owner = models.ForeignKey(User, models.PROTECT, related_name="sessions")
    group = models.ForeignKey(Group, models.PROTECT, related_name="sessions")
    image = models.ForeignKey(Image, models.PROTECT, related_name="+")
    preset = models.ForeignKey(Preset, models.PROTECT, related_name="+")
    other_offerings = models.ManyToManyField(Offering, blank=True, related_name="+", help_text="These will do as well.")
    cluster = models.ForeignKey(
        Cluster,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="sessions",
        help_text="Fixed by the first run.",
    )
    cluster_was_chosen = models.BooleanField(default=False, help_text="By its owner, rather than by placement.")
    gpu_later = models.BooleanField(
        "GPU later", default=False, help_text="Its first run goes to a node that has cards."
    )
    namespace = models.CharField(max_length=63, blank=True, help_text="Fixed by the first run.")
    workspace_gib = models.PositiveIntegerField("workspace (GiB)")
    workspace_nodes = models.JSONField(null=True, blank=True, help_text="The nodes that can mount it. Empty is any.")

    state = models.CharField(max_length=20, choices=State, default=State.QUEUED)
    reason = models.TextField(blank=True)
    state_changed_at = models.DateTimeField(default=timezone.now)
    runtime_used = models.DurationField(default=timedelta, help_text="By ended runs, towards the maximum runtime.")
    created_at = models.DateTimeField(default=timezone.now)
    purge_due_at = models.DateTimeField("files deleted after", null=True, blank=True, db_index=True)

    objects = SessionQuerySet.as_manager()

    class Meta(GpuColumns.Meta):
        ordering = ["-id"]
        indexes = [models.Index(fields=["state", "state_changed_at"], name="session_queue")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("session", args=[self.pk])

    @cached_property
    def offerings(self) -> list[Offering]:
        """Every model that it accepts. A draft has no rows to read, so this is assigned to."""
        return sorted([self.offering, *self.other_offerings.all()], key=str) if self.offering else []

    @property
    def gpu(self) -> GpuRequest | None:
        return self.gpu_on(self.offerings)

    def gpu_on(self, offerings: list[Offering]) -> GpuRequest | None:
        if not offerings:
            return None
        first, *others = (offering.gpu_model for offering in offerings)
        return GpuRequest(first, self.gpu_count, self.gpu_memory_milli, self.gpu_cores_milli, frozenset(others))

    @property
    def size_summary(self) -> str:
        return f"{self.gpu or 'No GPU'}, {self.preset.size}"

    @property
    def usable_offerings(self) -> list[Offering]:
        return [each for each in self.offerings if each.enabled and not cuda.is_too_old(self.image, each)]

    @property
    def asking_price(self) -> Price:
        """At today's rates, on the dearest of the models that it may get."""
        offerings = self.usable_offerings or self.offerings
        return self.price_on(max(offerings, key=lambda offering: offering.hourly_rate_micros, default=None))

    def price_on(self, offering: Offering | None) -> Price:
        return Price(offering.hourly_rate_micros if offering else 0, self.gpu_milli, self.preset.hourly_rate_micros)

    @property
    def workspace(self) -> WorkspaceRef:
        return WorkspaceRef(self.namespace, self.pk)

    @property
    def apps(self) -> list[App]:
        """The local runtime ignores the image, and has only JupyterLab."""
        is_local = self.cluster is not None and self.cluster.is_local
        return [App.JUPYTERLAB] if is_local else [App(app) for app in self.image.apps]

    @property
    def can_pause(self) -> bool:
        return self.state in ACTIVE_STATES

    @property
    def can_resume(self) -> bool:
        return self.state in RESTING_STATES

    @property
    def can_resize(self) -> bool:
        return self.can_resume or self.state == State.QUEUED

    @property
    def is_out_of_touch(self) -> bool:
        """Its cluster does not answer, so its state may be out of date and changes have to wait."""
        return self.live_run is not None and self.cluster is not None and not self.cluster.is_connected

    @property
    def is_ended(self) -> bool:
        return self.state in ENDED_STATES

    # These read `runs.all()`, so that `with_runs` spares a list its queries.

    @property
    def live_run(self) -> "Run | None":
        """The run that has hardware, if one does."""
        return next((run for run in self.runs.all() if run.phase != RunPhase.ENDED), None)

    @property
    def current(self) -> "Run | Session":
        """What has the GPU to show: the run that is under way, or else the request."""
        return run if (run := self.live_run) and not run.is_settled else self

    @property
    def cost_micros(self) -> int:
        return sum(run.cost_micros for run in self.runs.all())

    @property
    def running_time(self) -> timedelta:
        return sum((run.billable_time for run in self.runs.all()), timedelta())

    @property
    def price(self) -> Price:
        """What it is paying or, if it is not running, the most that it would pay."""
        return run.price if (run := self.live_run) and not run.is_settled else self.asking_price

    @property
    def price_varies(self) -> bool:
        return self.current is self and len({offering.hourly_rate_micros for offering in self.usable_offerings}) > 1


class UpcomingStop(NamedTuple):
    at: datetime
    cause: StopCause


class RunQuerySet(LockingQuerySet["Run"]):
    def visible_to(self, user: User) -> Self:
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
    session = models.ForeignKey(Session, models.PROTECT, related_name="runs")
    phase = models.CharField(max_length=20, choices=RunPhase, default=RunPhase.STARTING, db_index=True)
    created_at = models.DateTimeField(default=timezone.now)

    node = models.ForeignKey(Node, models.PROTECT, related_name="runs")
    devices = models.ManyToManyField(Device, through="Allocation", related_name="runs")
    cpu_millis = models.PositiveIntegerField()
    memory_mib = models.PositiveIntegerField("memory (MiB)")
    resources = models.JSONField("other devices", default=dict, blank=True, help_text="A count of each kind.")
    namespace = models.CharField(max_length=63)
    image_reference = models.CharField(max_length=500)

    lease_until = models.DateTimeField(null=True, blank=True, help_text="Until then its pod may yet be created.")
    seen_at = models.DateTimeField(null=True, blank=True, help_text="From then on it is never created again.")
    pod_uid = models.CharField("pod UID", max_length=36, blank=True, help_text="How a node's agent finds it.")
    url = models.CharField("URL", max_length=500, blank=True)
    gate = models.CharField(max_length=10, choices=Cluster.Gate, default=Cluster.Gate.PLAIN)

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

    admin_deadline = models.DateTimeField(null=True, blank=True)
    planned_stop_at = models.DateTimeField(null=True, blank=True, help_text="As announced to the owner.")
    stop_cause = models.CharField(max_length=20, choices=StopCause, blank=True)
    stopped_at = models.DateTimeField(null=True, blank=True, help_text="When gShare began to stop it.")
    node_is_off = models.BooleanField(default=False, help_text="An admin's word, in place of the node's.")
    log_tail = models.TextField(blank=True)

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
        return secret_store.derive("run", self.pk)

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
    def billable_until(self) -> datetime | None:
        """The end of the time that is certain to be owed. The grace period after a stop is free."""
        if self.ready_at is None:
            return None
        end = self.died_at or self.alive_at or self.ready_at
        return max(self.ready_at, min(end, self.stopped_at or end))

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


class ReservationQuerySet(models.QuerySet["Reservation"]):
    def current(self) -> Self:
        """The next queue pass deletes the rest: their sessions have left the queue, if only to come back."""
        return self.filter(session__state=State.QUEUED, made_at__gt=F("session__state_changed_at"))


class Reservation(models.Model):
    """Part of a node that takes nothing new until a session that has waited long fits there."""

    session = models.OneToOneField(Session, models.PROTECT, primary_key=True, related_name="reservation")
    node = models.ForeignKey(Node, models.PROTECT, related_name="+")
    device_ids = models.JSONField("cards", default=list, blank=True)
    made_at = models.DateTimeField()

    objects = ReservationQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.node} for {self.session}"


class LearnedDemand(models.Model):
    """The one row in which placement keeps what it has learned from past requests."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    state = models.JSONField()

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(id=1), name="one_learned_demand")]
        verbose_name_plural = "learned demand"

    def __str__(self) -> str:
        return "Learned demand"


class ConnectLink(models.Model):
    """A link through the gate that has not been used yet. Using it deletes it."""

    digest = models.CharField(primary_key=True, max_length=64)
    run = models.ForeignKey(Run, models.PROTECT, related_name="+")
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"Link to {self.run_id}"


class Event(models.Model):
    """A row in a session's timeline: a change of state, or news within one."""

    session = models.ForeignKey(Session, models.PROTECT, related_name="timeline")
    state = models.CharField(max_length=20, choices=State)
    reason = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.state}: {self.reason}"
