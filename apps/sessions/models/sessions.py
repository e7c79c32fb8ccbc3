from collections.abc import Iterable
from datetime import timedelta
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Exists, F, OuterRef, Prefetch, Q
from django.urls import reverse
from django.utils import timezone
from django.utils.functional import cached_property  # The only kind that a Prefetch can fill in.

from apps.accounts.models import Group, Membership, Role, User
from apps.catalog import cuda
from apps.catalog.models import App, Image, Offering, Preset
from apps.core.fields import id_field
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.models import LockingQuerySet
from apps.fleet.models import Cluster
from apps.runtimes.local import vs_code
from apps.runtimes.protocol import WorkspaceRef
from apps.scheduling.snapshot import GpuRequest
from apps.sessions.models.gpu import GpuColumns
from apps.sessions.models.runs import Run
from apps.sessions.pricing import Price
from apps.sessions.states import (
    ACTIVE_STATES,
    ENDED_STATES,
    OPEN_STATES,
    PARKING_STATES,
    RESTING_STATES,
    RunPhase,
    State,
    StopCause,
)
from apps.storage.models import Volume


class VolumePathQuerySet(models.QuerySet["VolumePath"]):
    def chosen(self) -> Self:
        """Those whose volume is ticked just now, with what showing them takes."""
        ticked = self.filter(session__volumes=F("volume"))
        return ticked.select_related("volume__owner", "volume__group").order_by("volume__name", "volume")


class VolumePath(models.Model):
    """Where a session finds a volume. It outlasts the tick and the volume, so that it never leads to another."""

    session = models.ForeignKey("Session", models.CASCADE, related_name="paths", db_index=False)
    volume = models.ForeignKey(Volume, models.SET_NULL, null=True, blank=True, related_name="+")
    folder = models.CharField(max_length=64)

    objects = VolumePathQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["session", "volume"], name="one_path_per_volume"),
            models.UniqueConstraint(fields=["session", "folder"], name="one_volume_per_path"),
        ]

    def __str__(self) -> str:
        return f"~/volumes/{self.folder}"


class SessionQuerySet(LockingQuerySet["Session"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        return self.filter(Q(owner=user) | Q(group__in=user.administered_groups()))

    def listed_for(self, user: User) -> Self:
        """Their own throwaways show as a sweep. Other people's show while they want hardware, so admins can act."""
        return self.visible_to(user).filter(Q(is_throwaway=False) | (~Q(owner=user) & ~Q(state=State.TERMINATED)))

    def kept(self) -> Self:
        """Those that count towards the limit on a person's sessions."""
        return self.filter(is_throwaway=False).exclude(state=State.TERMINATED)

    def enterable_by(self, user: User) -> Self:
        """Those that they can see, and those that are shared with them, which gives a way in and nothing else.

        Staff can see every session of their group, so this has those that are open to them too.
        """
        from apps.sessions.models.access import SessionShare  # Which imports this module.

        shared = SessionShare.objects.held_by(user).values("session")
        return self.filter(Q(pk__in=Session.objects.visible_to(user).values("pk")) | Q(pk__in=shared))

    def open_to_staff(self, user: User | OuterRef) -> Self:
        """Those that this person may enter unasked, under a template's term that their owners went on under."""
        from apps.sessions.session_templates.models import TemplateSession  # Which imports this module.

        person = user if isinstance(user, User) else OuterRef(user)
        staff = Membership.objects.filter(user=person, group=OuterRef("group"), role=Role.GROUP_ADMIN)
        return self.filter(
            Exists(staff), Exists(TemplateSession.objects.open_to_staff().filter(session=OuterRef("pk")))
        )

    def with_related(self) -> Self:
        return self.select_related("owner", "group", "image", "preset", "offering", "cluster")

    def with_runs(self) -> Self:
        """Everything that showing a session takes, in three queries."""
        runs = Run.objects.defer("log_tail").select_related("offering")
        return self.with_related().prefetch_related("other_offerings", Prefetch("runs", runs))

    def for_api(self) -> Self:
        """Made for long pages: PostgreSQL is slow to plan many joins, and Django to make a manager for each row."""
        ahead = "planned_stop_at", "yield_at", "yield_cause", "yield_may_park"
        runs = Run.objects.only(*Run.COST_COLUMNS, *ahead, "offering").select_related("offering")
        return self.select_related("image", "preset", "offering").prefetch_related(
            "cluster",
            Prefetch("other_offerings", to_attr="listed_offerings"),
            Prefetch("runs", runs, to_attr="listed_runs"),
            Prefetch("paths", VolumePath.objects.chosen(), to_attr="listed_paths"),
        )


class Session(GpuColumns):
    """A person's workspace, and what it asks for each time it runs."""

    id = id_field("ses")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    owner = models.ForeignKey(User, models.PROTECT, related_name="sessions")
    group = models.ForeignKey(Group, models.PROTECT, related_name="sessions")
    image = models.ForeignKey(Image, models.PROTECT, related_name="+")
    preset = models.ForeignKey(Preset, models.PROTECT, related_name="+")
    other_offerings = models.ManyToManyField(Offering, blank=True, related_name="+", help_text="These will do as well.")
    keeps_next_model = models.BooleanField(
        default=False, db_default=False, help_text="Its owner named no model, so it keeps the one that it gets."
    )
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
    spot = models.BooleanField(default=False, db_default=False, help_text="It costs less, and yields to other work.")
    namespace = models.CharField(max_length=63, blank=True, help_text="Fixed by the first run.")
    workspace_gib = models.PositiveIntegerField("workspace (GiB)")
    workspace_nodes = models.JSONField(null=True, blank=True, help_text="The nodes that can mount it. Empty is any.")
    opened_at = models.DateTimeField(null=True, blank=True, help_text="When files were copied in ahead of a first run.")
    volumes = models.ManyToManyField(
        Volume, blank=True, related_name="+", help_text="Choosing any chooses the cluster."
    )
    job = models.ForeignKey(
        "Job", models.PROTECT, null=True, blank=True, related_name="+", help_text="What it runs in place of an app."
    )
    job_time_limit = models.DurationField(null=True, blank=True, help_text="Its job's, where billing reads it cheaply.")
    is_throwaway = models.BooleanField(
        default=False, db_default=False, help_text="It is for one job, is in no list, and is erased when that ends."
    )
    safe_mode = models.BooleanField(
        default=False, db_default=False, help_text="JupyterLab was last asked to load nothing from the home folder."
    )
    is_from_staff = models.BooleanField(
        default=False, db_default=False, help_text="A group's template made it, so it may run what its staff left."
    )

    state = models.CharField(max_length=20, choices=State, default=State.QUEUED)
    reason = models.TextField(blank=True)
    state_changed_at = models.DateTimeField(default=timezone.now)
    runtime_used = models.DurationField(default=timedelta, help_text="By ended runs, towards the maximum runtime.")
    kept_gpu_rate_micros = models.PositiveBigIntegerField(
        null=True, blank=True, help_text="While it waits to restart unasked."
    )
    kept_preset_rate_micros = models.PositiveBigIntegerField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    purge_due_at = models.DateTimeField("files deleted after", null=True, blank=True, db_index=True)
    expires_at = models.DateTimeField(null=True, blank=True, help_text="If it stays paused, as announced to its owner.")
    expiry_warnings = models.PositiveSmallIntegerField(default=0)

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
        return sorted([self.offering, *self.listed_offerings], key=str) if self.offering else []

    @cached_property
    def listed_offerings(self) -> list[Offering]:
        """`for_api` fills this in, and `listed_paths`."""
        return list(self.other_offerings.all())

    @cached_property
    def listed_paths(self) -> list[VolumePath]:
        return list(self.paths.chosen())

    @cached_property
    def chosen_volumes(self) -> list[Volume]:
        """Assigned to in a draft, as `offerings` is. Most sessions have none, and are spared the query."""
        return list(self.volumes.all()) if self.cluster_was_chosen else []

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
        return f"{self.gpu or 'No GPU'}, {self.preset.size}{', spot' if self.spot else ''}"

    @property
    def usable_offerings(self) -> list[Offering]:
        return [each for each in self.offerings if each.enabled and not cuda.unmet_need(self.image, each)]

    @property
    def asking_price(self) -> Price:
        """At today's rates, on the dearest of the models that it may get."""
        offerings = self.usable_offerings or self.offerings
        return self.price_on(max(offerings, key=lambda offering: offering.hourly_rate_micros, default=None))

    def price_on(self, offering: Offering | None) -> Price:
        """Today's or, for a restart that its owner did not ask for, its last run's if that was lower."""
        today = Price(offering.hourly_rate_micros if offering else 0, self.gpu_milli, self.preset.hourly_rate_micros)
        if self.spot:
            today = today.reduced_to(settings.SPOT_PRICE_PERCENT)
        if self.kept_gpu_rate_micros is None or self.kept_preset_rate_micros is None:
            return today
        kept = Price(self.kept_gpu_rate_micros, self.gpu_milli, self.kept_preset_rate_micros)
        return min(today, kept, key=lambda price: price.hourly_micros)

    @property
    def workspace(self) -> WorkspaceRef:
        return WorkspaceRef(self.namespace, self.pk)

    @property
    def has_files(self) -> bool:
        """Its workspace has been used, so it must never be made anew."""
        return self.opened_at is not None or self.runs.filter(ready_at__isnull=False).exists()

    @property
    def may_have_workspace(self) -> bool:
        """A start or a copy may have made one, even if it then failed."""
        return bool(self.namespace) or self.runs.exists()

    @property
    def apps(self) -> list[App]:
        """The local runtime has those of its machine, whatever the image."""
        if self.job_id:
            return []
        if self.cluster is not None and self.cluster.is_local:
            return [App.JUPYTERLAB, *([App.VSCODE] if vs_code.program() else [])]
        return [App(app) for app in self.image.apps]

    @property
    def is_open(self) -> bool:
        """It is running, on its cards or off them."""
        return self.state in OPEN_STATES

    @property
    def is_parked(self) -> bool:
        """Or on its way there, or back."""
        return self.state in PARKING_STATES

    @property
    def can_pause(self) -> bool:
        return self.state in ACTIVE_STATES

    @property
    def can_resume(self) -> bool:
        return self.state in RESTING_STATES and not self.job_id

    @property
    def why_jobs_wait(self) -> str:
        if self.job_id or self.can_resume:
            return "Waiting for its session's earlier jobs."
        return f"Waiting for “{self}” to be paused."

    @property
    def is_in_safe_mode(self) -> bool:
        return self.safe_mode and self.state in ACTIVE_STATES and not self.job_id

    @property
    def may_need_safe_mode(self) -> bool:
        """Its last run failed while it had a workload, so the cause may be in its home folder."""
        last = max(self._all_runs, key=lambda run: run.pk, default=None)
        has_failed = last and last.stop_cause == StopCause.FAULT and last.seen_at and not last.job_id
        return self.can_resume and bool(has_failed)

    @property
    def can_resize(self) -> bool:
        return self.can_resume or (self.state == State.QUEUED and not self.job_id)

    @property
    def can_restore(self) -> bool:
        return self.state == State.TERMINATED and self.purge_due_at is not None and self.purge_due_at > timezone.now()

    @property
    def is_out_of_touch(self) -> bool:
        """Its cluster does not answer, so its state may be out of date and changes have to wait."""
        return self.live_run is not None and self.cluster is not None and not self.cluster.is_connected

    @property
    def is_ended(self) -> bool:
        return self.state in ENDED_STATES

    @property
    def _all_runs(self) -> Iterable[Run]:
        """Without a query, after `with_runs` or `for_api`."""
        return self.listed_runs if hasattr(self, "listed_runs") else self.runs.all()

    @property
    def live_run(self) -> "Run | None":
        """The run that has hardware, if one does."""
        return next((run for run in self._all_runs if run.phase != RunPhase.ENDED), None)

    @property
    def current(self) -> "Run | Session":
        """What has the GPU to show: the run that is under way, or else the request."""
        return run if (run := self.live_run) and not run.is_settled else self

    @property
    def cost_micros(self) -> int:
        return sum(run.cost_micros for run in self._all_runs)

    @property
    def running_time(self) -> timedelta:
        return sum((run.running_time for run in self._all_runs), timedelta())

    @property
    def price(self) -> Price:
        """What it is paying, or would on its cards if it is parked. If it is at rest, the most that it would pay."""
        return run.price if (run := self.live_run) and not run.is_settled else self.asking_price

    @property
    def price_varies(self) -> bool:
        return self.current is self and len({offering.hourly_rate_micros for offering in self.usable_offerings}) > 1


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
