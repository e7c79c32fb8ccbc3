"""What a session is made of: a GPU model, a preset and an image."""

from pathlib import Path
from typing import Self

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import User
from apps.catalog import references
from apps.catalog.resources import describe_resources, validate_resources
from apps.core import limits
from apps.core.amounts import MIB_PER_GIB, format_memory, format_milli
from apps.core.fields import FixedPointField, id_field
from apps.core.models import Row
from apps.core.names import check_name_is_distinct
from apps.core.wording import counted
from apps.runtimes.local import host_paths
from apps.runtimes.protocol import Rejected

MAX_MEMORY_MIB = limits.MAX_MEMORY_GIB * MIB_PER_GIB

validate_cuda_version = RegexValidator(r"\A[0-9]{1,2}\.[0-9]{1,2}\Z", "Give a CUDA version such as 12.4.")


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

    def clean(self) -> None:
        check_name_is_distinct(self, Preset.objects.all())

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
    reference = models.CharField(max_length=500)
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
        check_name_is_distinct(self, Image.objects.filter(owner=self.owner_id, deleted_at=None))
        # One that is stored already is let be, or the image could not even be disabled.
        if self.reference and not Image.objects.filter(pk=self.pk, reference=self.reference).exists():
            try:
                if self.is_host_environment:
                    host_paths.check_environment(Path(self.reference), [Path(settings.DATA_DIR)])
                else:
                    references.repository_of(self.reference)
            except Rejected as error:
                raise ValidationError({"reference": str(error)}) from None
            except ValidationError as error:
                raise ValidationError({"reference": error.messages}) from None
        if not self.apps and not self.owner_id:
            raise ValidationError({"apps": "An image in the catalogue needs at least one."})

    @property
    def is_host_environment(self) -> bool:
        """A Python or conda environment on gShare's own machine, which only an admin can offer."""
        return self.owner_id is None and host_paths.is_environment(self.reference)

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
