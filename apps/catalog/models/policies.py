"""How much each person may have."""

from datetime import timedelta
from typing import Self

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import Group, Organization, User
from apps.core import limits
from apps.core.amounts import format_memory, format_milli
from apps.core.fields import FixedPointField, id_field
from apps.core.wording import counted

MAX_POLICY_GPUS = 100_000
MAX_POLICY_CPUS = 1_000_000
MAX_POLICY_GIB = 2**30
MAX_OWN_IMAGES = 100
MAX_POLICY_HOURS = 10**7
MAX_DAYS_AHEAD = 732


class PolicyQuerySet(models.QuerySet["Policy"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        return self.filter(
            Q(scope=Policy.Scope.GLOBAL)
            | Q(organization__in=Organization.objects.visible_to(user))
            | Q(group__in=Group.objects.visible_to(user))
            | Q(user=user)
        )


def cap(label: str, maximum: int, help_text: str = "") -> "models.PositiveIntegerField[int | None, int | None]":
    return models.PositiveIntegerField(
        label, null=True, blank=True, validators=[MaxValueValidator(maximum)], help_text=help_text
    )


class Policy(models.Model):
    """Limits on each person. An empty field is left to the next wider scope."""

    class Scope(models.TextChoices):
        USER = "user"
        GROUP = "group"
        ORGANIZATION = "organization"
        GLOBAL = "global"

    id = id_field("pol")
    scope = models.CharField(max_length=20, choices=Scope)
    user = models.OneToOneField(User, models.PROTECT, null=True, blank=True)
    group = models.OneToOneField(Group, models.PROTECT, null=True, blank=True)
    organization = models.OneToOneField(Organization, models.PROTECT, null=True, blank=True)

    max_concurrent_sessions = cap("sessions at once", limits.MAX_SESSIONS_PER_PERSON)
    max_gpu_milli = FixedPointField(
        "GPUs at once",
        places=3,
        maximum=MAX_POLICY_GPUS,
        null=True,
        blank=True,
        help_text="A quarter card is 0.25.",
    )
    max_cpu_millis = FixedPointField("CPUs at once", places=3, maximum=MAX_POLICY_CPUS, null=True, blank=True)
    max_memory_mib = cap("memory at once (MiB)", 2**30)
    max_workspace_gib = cap("workspace size (GiB)", limits.MAX_WORKSPACE_GIB)
    max_storage_gib = cap("storage (GiB)", MAX_POLICY_GIB, "Their personal volumes and workspaces, paused ones too.")
    max_group_storage_gib = cap(
        "storage of a whole group (GiB)", MAX_POLICY_GIB, "All the volumes and workspaces in one group, together."
    )
    max_organization_storage_gib = cap(
        "storage of a whole organization (GiB)", MAX_POLICY_GIB, "All its groups together. Its admins share it out."
    )
    max_own_images = cap("own images", MAX_OWN_IMAGES, "How many they may add, from allowed registries. 0 if unset.")
    max_paused_seconds = cap(
        "paused session expiry (seconds)",
        limits.MAX_POLICY_SECONDS,
        "Terminates a session that stays paused this long, after two warnings. 0 is never.",
    )
    idle_timeout_seconds = cap("idle timeout (seconds)", limits.MAX_POLICY_SECONDS, "0 is never.")
    unused_gpu_timeout_seconds = cap(
        "unused GPU timeout (seconds)",
        limits.MAX_POLICY_SECONDS,
        "Pauses a session that holds a GPU without using it, even if it is otherwise busy. 0 is never.",
    )
    park_after_seconds = cap(
        "park when idle for (seconds)",
        limits.MAX_POLICY_SECONDS,
        "Where parking works, and at most the idle timeout. 900 if unset. With 0, idle sessions are paused instead.",
    )
    parked_timeout_seconds = cap(
        "parked timeout (seconds)",
        limits.MAX_POLICY_SECONDS,
        "Pauses a session that stays parked this long, after a warning. A day if unset. 0 is never.",
    )
    max_keep_running_seconds = cap(
        "“keep running” cap (seconds)",
        limits.MAX_POLICY_SECONDS,
        "How long in all an owner can put such a pause off, until the session works again. 0 is not at all.",
    )
    max_runtime_seconds = cap(
        "maximum runtime (seconds)", limits.MAX_POLICY_SECONDS, "Counts running time only. 0 is no limit."
    )
    max_booked_hours = cap("booked GPU-hours a week", MAX_POLICY_HOURS, "72 if unset. With 0 they cannot book.")
    max_group_booked_hours = cap(
        "GPU-hours a week that leads book for a group", MAX_POLICY_HOURS, "Apart from their own. 120 if unset."
    )
    max_booked_gpus = cap("booked GPUs at once", MAX_POLICY_GPUS, "Not what leads book for a group. 8 if unset.")
    max_booking_days_ahead = cap("days ahead that a booking may start", MAX_DAYS_AHEAD, "182 if unset.")
    booking_notice_seconds = cap(
        "notice to running work (seconds)",
        limits.MAX_POLICY_SECONDS,
        "How far ahead they must book cards that others are using. At least 900. If unset, 12 hours, or 1 hour "
        "where a lead books for a group and that work can be parked.",
    )
    unused_booking_percent = cap("price of unused booked time (%)", 100, "Of the GPU's rate. 50 if unset.")
    no_show_seconds = cap(
        "no-show time (seconds)",
        limits.MAX_POLICY_SECONDS,
        "Releases a booking to which nobody has come by then. 1800 if unset. 0 is never.",
    )
    free_cancellation_seconds = cap(
        "free cancellation (seconds)", limits.MAX_POLICY_SECONDS, "Until this long before a booking. 3600 if unset."
    )
    spill_over = models.BooleanField(
        null=True, blank=True, help_text="Whether those who have dedicated nodes may use shared ones too. Yes if unset."
    )
    move_off_faulty_devices = models.BooleanField(
        null=True,
        blank=True,
        help_text="Whether sessions are moved when their device fails, or only told. Yes if unset.",
    )
    priority = models.SmallIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(-limits.MAX_PRIORITY), MaxValueValidator(limits.MAX_PRIORITY)],
        help_text="Higher goes first in the queue. 0 if unset.",
    )

    objects = PolicyQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "policies"
        constraints = [
            models.CheckConstraint(
                condition=Q(scope="global", user=None, group=None, organization=None)
                | Q(scope="organization", user=None, group=None, organization__isnull=False)
                | Q(scope="group", user=None, group__isnull=False, organization=None)
                | Q(scope="user", user__isnull=False, group=None, organization=None),
                name="policy_subject_matches_scope",
                violation_error_message="Name the user, group or organization that the scope calls for, and no other.",
            ),
            models.UniqueConstraint(
                fields=["scope"],
                condition=Q(scope="global"),
                name="one_global_policy",
                violation_error_message="There is already a global policy. Edit that one.",
            ),
        ]

    def __str__(self) -> str:
        subject = self.user or self.group or self.organization
        return f"Policy for {self.scope} {subject}" if subject else "Global policy"

    def clean(self) -> None:
        if self.user_id and self.max_group_storage_gib is not None:
            raise ValidationError({"max_group_storage_gib": "Set this for a group, an organization or everyone."})
        if (self.user_id or self.group_id) and self.max_organization_storage_gib is not None:
            raise ValidationError({"max_organization_storage_gib": "Set this for an organization or everyone."})


class BoostQuerySet(models.QuerySet["Boost"]):
    def visible_to(self, user: User) -> Self:
        return self if user.is_super_admin else self.filter(user=user)

    def active(self) -> Self:
        return self.filter(expires_at__gt=timezone.now())


def _extra(label: str, maximum: int) -> "models.PositiveIntegerField[int, int]":
    return models.PositiveIntegerField(label, default=0, validators=[MaxValueValidator(maximum)])


class Boost(models.Model):
    """More priority or quota for one person, on top of their policies, until a deadline."""

    id = id_field("bst")
    user = models.ForeignKey(User, models.PROTECT, related_name="boosts")
    expires_at = models.DateTimeField(db_index=True)
    note = models.CharField(max_length=limits.MAX_NOTE_LENGTH, blank=True, help_text="The person sees it.")
    extra_priority = _extra("extra priority", limits.MAX_PRIORITY)
    extra_sessions = _extra("extra sessions at once", limits.MAX_SESSIONS_PER_PERSON)
    extra_gpu_milli = FixedPointField("extra GPUs", places=3, maximum=MAX_POLICY_GPUS, default=0)
    extra_cpu_millis = FixedPointField("extra CPUs", places=3, maximum=MAX_POLICY_CPUS, default=0)
    extra_memory_mib = _extra("extra memory (MiB)", 2**30)

    objects = BoostQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Boost for {self.user}"

    def clean(self) -> None:
        now = timezone.now()
        if self.expires_at and not now < self.expires_at <= now + timedelta(seconds=limits.MAX_POLICY_SECONDS):
            raise ValidationError({"expires_at": "Give a time within the next year. To end a boost now, delete it."})
        if not self.summary:
            raise ValidationError("Give some extra priority or quota.")

    @property
    def is_active(self) -> bool:
        return self.expires_at > timezone.now()

    @property
    def summary(self) -> str:
        parts = [
            self.extra_priority and f"+{self.extra_priority} priority",
            self.extra_sessions and f"+{counted(self.extra_sessions, 'session')}",
            self.extra_gpu_milli and f"+{counted(format_milli(self.extra_gpu_milli), 'GPU')}",
            self.extra_cpu_millis and f"+{counted(format_milli(self.extra_cpu_millis), 'CPU')}",
            self.extra_memory_mib and f"+{format_memory(self.extra_memory_mib)} of memory",
        ]
        return ", ".join(part for part in parts if part)
