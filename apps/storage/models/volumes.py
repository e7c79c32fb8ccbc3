from typing import Self

from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone
from django.utils.text import slugify

from apps.accounts.models import WORKING_ROLES, Group, Organization, User
from apps.core.fields import id_field
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.models import LockingQuerySet
from apps.fleet import validators
from apps.fleet.models import Cluster, StorageClass
from apps.runtimes.volumes import ExistingClaim, HostFolder, NewStorage, NfsExport, Source
from apps.storage.limits import MAX_VOLUME_GIB

MAX_FOLDER_LENGTH = 50  # In characters of up to four bytes, where a file's name has 255.

validate_export = RegexValidator(
    r"\A([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\]):/[^\x00-\x1f]*\Z",
    "Give a server and a path, as in nfs.example.org:/datasets.",
)


class VolumeQuerySet(LockingQuerySet["Volume"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self.kept().without_caches()
        administered, everything = user.administered_groups(), Volume.objects.live()
        working = user.memberships.filter(role__in=WORKING_ROLES).values("group")
        shared = everything.filter(Q(shares__user=None) | Q(shares__user=user), shares__group__in=working)
        granted = everything.filter(
            Q(grants__group__in=administered)
            | Q(grants__organization__in=administered.values("organization"))
            | Q(grants__organization__in=user.administered_organizations())
        )
        theirs = Q(owner=user) | Q(group__in=administered) | Q(pk__in=shared) | Q(pk__in=granted)
        return self.kept().without_caches().filter(theirs)

    def without_caches(self) -> Self:
        return self.filter(is_cache=False)

    def live(self) -> Self:
        return self.filter(deleted_at=None)

    def kept(self) -> Self:
        """Those that are not yet erased."""
        return self.filter(Q(deleted_at=None) | Q(purge_due_at__isnull=False))

    def restorable_with_files(self) -> Self:
        """One that was never mounted has none, and a registered one's are not gShare's."""
        return self.filter(purge_due_at__gt=timezone.now()).exclude(namespace="")

    def with_files(self) -> Self:
        """Those of gShare's own that a run or a file server has had, and that must never be made anew."""
        used = Volume.objects.filter(mounts__run__ready_at__isnull=False, pk=models.OuterRef("pk"))
        return self.filter(Q(opened_at__isnull=False) | models.Exists(used), group__isnull=False)

    def mounted(self) -> Self:
        """Once for each run that has it, even a lost one, which may still be writing."""
        return self.filter(mounts__run__phase__in=["starting", "running", "stopping", "lost"])

    def leading_to_the_same_files_as(self, other: "Volume") -> Self:
        return self.filter(
            cluster=other.cluster_id, nfs_export=other.nfs_export, claim=other.claim, host_folder=other.host_folder
        )

    def with_related(self) -> Self:
        return self.select_related("owner", "group__organization", "cluster", "storage_class")


class Volume(models.Model):
    """Files that outlive sessions. An erased one keeps its row if a run or the ledger refers to it."""

    class Kind(models.TextChoices):
        PERSONAL = "personal"
        GROUP = "group"
        REGISTERED = "registered"

    id = id_field("vol")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="volumes")
    nodes = models.JSONField(null=True, blank=True, help_text="The nodes that can mount it. Empty is any.")
    any_node = models.BooleanField(default=True, help_text="Whether several nodes can mount it at once.")
    opened_in = models.JSONField(
        null=True, blank=True, help_text="The namespaces in which a file server has had it, each with its group."
    )

    # Of one that gShare makes.
    group = models.ForeignKey(Group, models.PROTECT, null=True, blank=True, related_name="volumes")
    owner = models.ForeignKey(
        User, models.PROTECT, null=True, blank=True, related_name="volumes", help_text="Of a personal volume."
    )
    storage_class = models.ForeignKey(StorageClass, models.PROTECT, null=True, blank=True, related_name="volumes")
    size_gib = models.PositiveIntegerField(
        "size (GiB)", null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(MAX_VOLUME_GIB)]
    )
    namespace = models.CharField(max_length=63, blank=True, help_text="Fixed when it is first mounted.")
    opened_at = models.DateTimeField(null=True, blank=True, help_text="When a file server first had it.")
    claimed_gib = models.PositiveIntegerField(null=True, blank=True, help_text="What the cluster has been asked for.")
    is_counted = models.BooleanField(
        "counted", default=False, db_default=False, help_text="Its storage does not enforce its size, so gShare does."
    )
    is_cache = models.BooleanField(
        "cache",
        default=False,
        db_default=False,
        help_text="gShare keeps it for its owner's jobs. It is in no list and no quota, and has no rent.",
    )

    # Of a registered one.
    nfs_export = models.CharField("NFS export", max_length=1000, blank=True, validators=[validate_export])
    claim = models.CharField(max_length=320, blank=True, validators=[validators.namespaced_name])
    host_folder = models.CharField(
        max_length=1000,
        blank=True,
        db_default="",
        default="",
        validators=[RegexValidator(r"\A/[^\x00-\x1f]*\Z", "Give a whole path, as in /srv/datasets.")],
    )
    can_be_written = models.BooleanField(default=True, help_text="Not if mounting it so would change its files' group.")
    revoked_at = models.DateTimeField(
        null=True, blank=True, help_text="When a grant was last taken back, until the claims made for it are deleted."
    )

    monthly_rate_micros = models.PositiveBigIntegerField(default=0, help_text="For each GiB, since `rent_until`.")
    next_rate_micros = models.PositiveBigIntegerField(null=True, blank=True, help_text="A rise, as announced.")
    next_rate_from = models.DateTimeField(null=True, blank=True)
    rent_is_waived = models.BooleanField(
        default=False, db_default=False, help_text="Its owner can no longer work in its group."
    )
    rent_until = models.DateTimeField(default=timezone.now)
    rent_remainder = models.PositiveBigIntegerField(default=0, help_text="What the last posting rounded away.")
    charged_micros = models.PositiveBigIntegerField(default=0)
    written_off_micros = models.PositiveBigIntegerField(default=0)
    is_unpaid = models.BooleanField(default=False, help_text="Its last rent could not be paid in full.")

    created_at = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True, blank=True)
    purge_due_at = models.DateTimeField("erased after", null=True, blank=True, db_index=True)

    objects = VolumeQuerySet.as_manager()

    class Meta:
        ordering = ["name", "id"]
        constraints = [
            models.CheckConstraint(
                condition=Q(
                    group__isnull=False,
                    storage_class__isnull=False,
                    size_gib__isnull=False,
                    nfs_export="",
                    claim="",
                    host_folder="",
                )
                | Q(
                    Q(Q(nfs_export="") ^ Q(claim=""), host_folder="") | Q(~Q(host_folder=""), nfs_export="", claim=""),
                    group=None,
                    owner=None,
                    storage_class=None,
                    size_gib=None,
                ),
                name="volume_has_one_source",
                violation_error_message="Give either an NFS export or a claim, or else a folder of this machine.",
            ),
            models.CheckConstraint(
                condition=Q(claimed_gib=None) | Q(claimed_gib__lte=models.F("size_gib")), name="volume_never_shrinks"
            ),
            models.CheckConstraint(
                condition=Q(purge_due_at=None) | Q(deleted_at__isnull=False), name="only_deleted_volumes_are_erased"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("volume", args=[self.pk])

    @property
    def kind(self) -> Kind:
        if self.group_id is None:
            return self.Kind.REGISTERED
        return self.Kind.PERSONAL if self.owner_id else self.Kind.GROUP

    @property
    def is_registered(self) -> bool:
        return self.kind == self.Kind.REGISTERED

    @property
    def can_grow(self) -> bool:
        return self.storage_class is not None and (self.storage_class.expandable or self.is_counted)

    @property
    def can_restore(self) -> bool:
        return self.purge_due_at is not None and self.purge_due_at > timezone.now()

    @property
    def folder(self) -> str:
        """What it is called in ~/volumes, unless a namesake has that."""
        return slugify(self.name, allow_unicode=True)[:MAX_FOLDER_LENGTH] or self.pk.lower()

    @property
    def spare_folder(self) -> str:
        """No name's own folder has a dot in it."""
        return f"{self.folder}.{self.pk[-6:].lower()}"

    @property
    def holder(self) -> str:
        """Whose it is, which tells namesakes apart."""
        return str(self.owner or self.group or "the site")

    @property
    def monthly_cost_micros(self) -> int:
        return 0 if self.rent_is_waived else self.monthly_rate_micros * (self.size_gib or 0)

    @property
    def next_monthly_cost_micros(self) -> int | None:
        return None if self.next_rate_micros is None else self.next_rate_micros * (self.size_gib or 0)

    @property
    def location(self) -> str:
        """Of a registered one."""
        return self.nfs_export or self.claim or self.host_folder

    @property
    def source(self) -> Source:
        if self.storage_class and self.size_gib:
            return NewStorage(self.storage_class.name, self.size_gib, self.any_node)
        if self.host_folder:
            return HostFolder(self.host_folder)
        if self.claim:
            return ExistingClaim(*self.claim.split("/"))
        server, _, path = self.nfs_export.partition(":/")
        return NfsExport(server.strip("[]"), f"/{path}")


class VolumeShareQuerySet(models.QuerySet["VolumeShare"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        return self.filter(Q(volume__owner=user) | Q(group__in=user.administered_groups()))


class VolumeShare(models.Model):
    """Lets a group's members, or one of them, mount a volume in that group's sessions."""

    id = id_field("vsh")
    volume = models.ForeignKey(Volume, models.CASCADE, related_name="shares")
    group = models.ForeignKey(Group, models.CASCADE, related_name="+")
    user = models.ForeignKey(
        User, models.CASCADE, null=True, blank=True, related_name="+", help_text="Empty is everyone in the group."
    )
    writable = models.BooleanField(default=False)

    objects = VolumeShareQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["volume", "group", "user"], name="one_share_per_person"),
            models.UniqueConstraint(fields=["volume", "group"], condition=Q(user=None), name="one_share_per_group"),
        ]

    def __str__(self) -> str:
        return f"{self.volume} for {self.user or self.group}"


class VolumeGrantQuerySet(models.QuerySet["VolumeGrant"]):
    def visible_to(self, user: User) -> Self:
        if user.is_super_admin:
            return self
        groups = user.administered_groups()
        return self.filter(
            Q(group__in=groups)
            | Q(organization__in=groups.values("organization"))
            | Q(organization__in=user.administered_organizations())
        )

    def covering(self, group: Group) -> Self:
        return self.filter(Q(group=group) | Q(group=None, organization=group.organization_id))


class VolumeGrant(models.Model):
    """The most that the admins of a group, or of an organization's groups, may share of a registered volume."""

    id = id_field("vgr")
    volume = models.ForeignKey(Volume, models.CASCADE, related_name="grants", limit_choices_to={"group": None})
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="+")
    organization = models.ForeignKey(Organization, models.CASCADE, null=True, blank=True, related_name="+")
    writable = models.BooleanField(default=False, help_text="Whether its admins may share it read-write.")

    objects = VolumeGrantQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.CheckConstraint(
                condition=Q(group=None) ^ Q(organization=None),
                name="volume_grant_has_one_scope",
                violation_error_message="Name either a group or an organization.",
            ),
            models.UniqueConstraint(fields=["volume", "group"], name="one_volume_grant_per_group"),
            models.UniqueConstraint(fields=["volume", "organization"], name="one_volume_grant_per_organization"),
        ]

    def __str__(self) -> str:
        return f"{self.volume} for {self.group or self.organization}"
