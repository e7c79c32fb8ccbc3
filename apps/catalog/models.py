from datetime import timedelta
from typing import Self

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import Group, Organization, User
from apps.catalog import references
from apps.catalog.resources import describe_resources, validate_resources
from apps.core import limits
from apps.core.amounts import MIB_PER_GIB, format_memory, format_milli
from apps.core.fields import FixedPointField, id_field
from apps.core.models import Row
from apps.core.wording import counted

MAX_MEMORY_MIB = limits.MAX_MEMORY_GIB * MIB_PER_GIB
MAX_POLICY_GPUS = 100_000
MAX_POLICY_CPUS = 1_000_000
MAX_POLICY_GIB = 2**30
MAX_OWN_IMAGES = 100

validate_cuda_version = RegexValidator(r"\A[0-9]{1,2}\.[0-9]{1,2}\Z", "Give a CUDA version such as 12.4.")
validate_image_reference = RegexValidator(
    r"\A[A-Za-z0-9][A-Za-z0-9._:/@-]*\Z", "Give an image reference such as registry.example.org/team/lab:1.2."
)


class CatalogQuerySet(models.QuerySet[Row]):
    def visible_to(self, user: User) -> Self:
        return self if user.is_super_admin else self.enabled()

    def enabled(self) -> Self:
        return self.filter(enabled=True)


class Offering(models.Model):
    """A GPU model and its price. One appears for each model that a cluster reports."""

    id = id_field("off")
    gpu_model = models.CharField("GPU model", max_length=limits.MAX_NAME_LENGTH, unique=True, editable=False)
    memory_mib = models.PositiveIntegerField("card memory (MiB)", editable=False)
    simulated = models.BooleanField(default=False, editable=False)
    hourly_rate_micros = FixedPointField(
        "hourly rate",
        places=6,
        maximum=limits.MAX_HOURLY_RATE_CREDITS,
        help_text="Credits for one whole card. Running sessions keep the rate they began with.",
    )
    min_cuda_version = models.CharField(
        "oldest CUDA version",
        max_length=5,
        blank=True,
        validators=[validate_cuda_version],
        help_text="Images built for an older one are refused on this card.",
    )
    enabled = models.BooleanField(default=True)

    objects = CatalogQuerySet["Offering"].as_manager()

    class Meta:
        ordering = ["gpu_model"]

    def __str__(self) -> str:
        return self.gpu_model


class Choice(models.Model):
    """Something picked by name for a session. Listed with the default first."""

    name = models.CharField(max_length=limits.MAX_NAME_LENGTH, unique=True)
    enabled = models.BooleanField(default=True)
    is_default = models.BooleanField("default", default=False, help_text="Used when a request names none.")

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name


class Preset(Choice):
    id = id_field("pre")
    cpu_millis = FixedPointField("CPUs", places=3, maximum=limits.MAX_CPUS)
    memory_mib = models.PositiveIntegerField(
        "memory (MiB)", validators=[MinValueValidator(128), MaxValueValidator(MAX_MEMORY_MIB)]
    )
    resources = models.JSONField(
        "other devices",
        default=dict,
        blank=True,
        validators=[validate_resources],
        help_text="How many of each extended resource, such as amd.com/nic, a session gets.",
    )
    hourly_rate_micros = FixedPointField(
        "hourly rate",
        places=6,
        maximum=limits.MAX_HOURLY_RATE_CREDITS,
        default=0,
        help_text="Credits, on top of the GPU's.",
    )

    objects = CatalogQuerySet["Preset"].as_manager()

    class Meta:
        ordering = ["-is_default", "cpu_millis", "memory_mib"]
        constraints = [
            models.CheckConstraint(
                condition=Q(cpu_millis__gt=0),
                name="preset_has_cpu",
                violation_error_message="A preset needs more than 0 CPUs.",
            )
        ]

    @property
    def size(self) -> str:
        cpus = counted(format_milli(self.cpu_millis), "CPU")
        return ", ".join([cpus, format_memory(self.memory_mib), *describe_resources(self.resources)])

    def has_no_more_devices_than(self, other: "Preset") -> bool:
        return all(count <= other.resources.get(name, 0) for name, count in self.resources.items())


class App(models.TextChoices):
    JUPYTERLAB = "jupyterlab", "JupyterLab"
    TERMINAL = "terminal", "Terminal"
    VSCODE = "vscode", "VS Code"


def default_apps() -> list[str]:
    return [App.JUPYTERLAB.value]


def validate_apps(value: object) -> None:
    if not (isinstance(value, list) and all(app in App.values for app in value) and len(value) == len(set(value))):
        raise ValidationError(f"Give a list of different apps, from: {', '.join(App.values)}.")


class ImageQuerySet(CatalogQuerySet["Image"]):
    def visible_to(self, user: User) -> Self:
        kept = self.filter(deleted_at=None)
        return kept if user.is_super_admin else kept.filter(Q(owner=None, enabled=True) | Q(owner=user))

    def choosable_by(self, user: User) -> Self:
        """What a request of theirs can name. A super_admin sees other people's own images, but cannot run them."""
        return self.visible_to(user).filter(Q(owner=None) | Q(owner=user))

    def in_catalog(self) -> Self:
        return self.filter(owner=None)

    def owned_by(self, user: User) -> Self:
        return self.filter(owner=user, deleted_at=None)


class Image(Choice):
    """One of the catalogue's, or with an owner, one person's own."""

    id = id_field("img")
    name = models.CharField(max_length=limits.MAX_NAME_LENGTH)
    owner = models.ForeignKey(User, models.PROTECT, null=True, blank=True, editable=False, related_name="images")
    reference = models.CharField(max_length=500, validators=[validate_image_reference])
    cuda_version = models.CharField(
        "CUDA version",
        max_length=5,
        blank=True,
        validators=[validate_cuda_version],
        help_text="Of the CUDA libraries inside. Leave empty if it has none.",
    )
    apps = models.JSONField(
        default=default_apps, blank=True, validators=[validate_apps], help_text="What it can be opened in."
    )
    credentials_reference = models.CharField(max_length=30, blank=True, editable=False)
    deleted_at = models.DateTimeField(null=True, blank=True, editable=False)  # Kept for the sessions that had it.

    objects = ImageQuerySet.as_manager()

    class Meta:
        ordering = ["-is_default", "name"]
        constraints = [
            models.UniqueConstraint(fields=["name"], condition=Q(owner=None), name="one_catalog_image_per_name"),
            models.UniqueConstraint(
                fields=["owner", "name"], condition=Q(deleted_at=None), name="one_own_image_per_name"
            ),
            models.CheckConstraint(
                condition=Q(owner=None) | Q(is_default=False),
                name="own_image_is_not_default",
                violation_error_message="A person's own image cannot be the default.",
            ),
        ]

    def clean(self) -> None:
        namesakes = Image.objects.filter(owner=self.owner_id, name=self.name, deleted_at=None).exclude(pk=self.pk)
        if namesakes.exists():
            raise ValidationError({"name": "Image with this name already exists."})
        if not self.apps and not self.owner_id:
            raise ValidationError({"apps": "An image in the catalogue needs at least one."})

    @property
    def has_credentials(self) -> bool:
        return bool(self.credentials_reference)


class AllowedRegistryQuerySet(models.QuerySet["AllowedRegistry"]):
    def visible_to(self, user: User) -> Self:
        return self

    def prefixes(self) -> list[str]:
        return list(self.values_list("prefix", flat=True))


class AllowedRegistry(models.Model):
    """Where people's own images may come from."""

    id = id_field("reg")
    prefix = models.CharField(
        max_length=references.MAX_REPOSITORY_LENGTH,
        unique=True,
        help_text="A host, such as ghcr.io, or a host and the start of a path, such as docker.io/pytorch.",
    )
    note = models.CharField(max_length=limits.MAX_NOTE_LENGTH, blank=True, help_text="Everyone can see it.")
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    objects = AllowedRegistryQuerySet.as_manager()

    class Meta:
        ordering = ["prefix"]
        verbose_name_plural = "allowed registries"

    def __str__(self) -> str:
        return self.prefix

    def clean(self) -> None:
        try:
            self.prefix = self.prefix and references.normalize_prefix(self.prefix)
        except ValidationError as error:
            raise ValidationError({"prefix": error.messages}) from None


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


def _cap(label: str, maximum: int, help_text: str = "") -> "models.PositiveIntegerField[int | None, int | None]":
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

    max_concurrent_sessions = _cap("sessions at once", limits.MAX_SESSIONS_PER_PERSON)
    max_gpu_milli = FixedPointField(
        "GPUs at once",
        places=3,
        maximum=MAX_POLICY_GPUS,
        null=True,
        blank=True,
        help_text="A quarter card is 0.25.",
    )
    max_cpu_millis = FixedPointField("CPUs at once", places=3, maximum=MAX_POLICY_CPUS, null=True, blank=True)
    max_memory_mib = _cap("memory at once (MiB)", 2**30)
    max_workspace_gib = _cap("workspace size (GiB)", limits.MAX_WORKSPACE_GIB)
    max_storage_gib = _cap("storage (GiB)", MAX_POLICY_GIB, "Their personal volumes and workspaces, paused ones too.")
    max_group_storage_gib = _cap(
        "storage of a whole group (GiB)", MAX_POLICY_GIB, "All the volumes and workspaces in one group, together."
    )
    max_own_images = _cap("own images", MAX_OWN_IMAGES, "How many they may add, from allowed registries. 0 if unset.")
    max_paused_seconds = _cap(
        "paused session expiry (seconds)",
        limits.MAX_POLICY_SECONDS,
        "Terminates a session that stays paused this long, after two warnings. 0 is never.",
    )
    idle_timeout_seconds = _cap("idle timeout (seconds)", limits.MAX_POLICY_SECONDS, "0 is never.")
    unused_gpu_timeout_seconds = _cap(
        "unused GPU timeout (seconds)",
        limits.MAX_POLICY_SECONDS,
        "Pauses a session that holds a GPU without using it, even if it is otherwise busy. 0 is never.",
    )
    max_keep_running_seconds = _cap(
        "“keep running” cap (seconds)",
        limits.MAX_POLICY_SECONDS,
        "How long in all an owner can put such a pause off, until the session works again. 0 is not at all.",
    )
    max_runtime_seconds = _cap(
        "maximum runtime (seconds)", limits.MAX_POLICY_SECONDS, "Counts running time only. 0 is no limit."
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
