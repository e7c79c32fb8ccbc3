from datetime import timedelta
from typing import Self

from django.db import models
from django.utils import timezone

from apps.accounts.models import User
from apps.core.ids import ID_LENGTH
from apps.core.models import LockingQuerySet
from apps.sessions.models import Session
from apps.storage.models import Volume

GIB = 2**30
FULL_PERCENT = 90
RECENT = timedelta(minutes=10)  # An older reading is shown with its date.
# Providers round a disk's size up, and a file system keeps some of it for itself.
_MOST_OF_SIZE, _ROUNDING_GIB, _LEAST_OF_SIZE = 1.1, 1, 0.8


def is_larger_than(capacity_bytes: int, size_gib: int) -> bool:
    return size_gib > 0 and capacity_bytes > (size_gib * _MOST_OF_SIZE + _ROUNDING_GIB) * GIB


class Disk(models.Model):
    """The last reading of a file system, and whether people have been told that it is full."""

    measured_at = models.DateTimeField(null=True, blank=True)
    used_bytes = models.PositiveBigIntegerField(null=True, blank=True)
    free_bytes = models.PositiveBigIntegerField(null=True, blank=True)
    files_percent = models.PositiveSmallIntegerField("inodes used (%)", default=0)
    measured_gib = models.PositiveIntegerField("size then (GiB)", null=True, blank=True)
    counted_bytes = models.PositiveBigIntegerField(
        null=True, blank=True, help_text="What its own files take, where its storage does not enforce its size."
    )
    READING = ("measured_at", "used_bytes", "free_bytes", "files_percent", "measured_gib", "counted_bytes")

    is_warned = models.BooleanField("warned", default=False, help_text="Until it has room again.")
    warned_at = models.DateTimeField(null=True, blank=True)
    WARNING = ("is_warned", "warned_at")

    class Meta:
        abstract = True

    @property
    def size_gib(self) -> int | None:
        """What is asked for now. A registered volume has no size."""
        raise NotImplementedError

    @property
    def is_recent(self) -> bool:
        return self.measured_at is not None and timezone.now() - self.measured_at < RECENT

    @property
    def capacity_bytes(self) -> int:
        return (self.used_bytes or 0) + (self.free_bytes or 0)

    @property
    def percent(self) -> int | None:
        """Of its bytes or of its inodes, whichever is nearer to running out."""
        return max(self._bytes_percent, self.files_percent, self._size_percent) if self.measured_at else None

    @property
    def is_counted(self) -> bool:
        return self.counted_bytes is not None and self.size_gib is not None

    @property
    def is_over_size(self) -> bool:
        return self.is_counted and (self.counted_bytes or 0) > (self.size_gib or 0) * GIB

    @property
    def is_bound_by_whole_disk(self) -> bool:
        """What will run out first is a disk that others fill too, and not its own size."""
        return self._size_percent < (self.percent or 0) if self.is_counted else self.is_on_larger_disk

    @property
    def is_short_of_files(self) -> bool:
        return self.files_percent >= FULL_PERCENT and self.files_percent > max(self._bytes_percent, self._size_percent)

    @property
    def is_on_larger_disk(self) -> bool:
        """Its class does not enforce sizes, so the figures are those of a whole disk that others fill too."""
        return is_larger_than(self.capacity_bytes, max(self.measured_gib or 0, self.size_gib or 0))

    @property
    def own_used_bytes(self) -> int | None:
        return self.counted_bytes if self.is_counted or self.is_on_larger_disk else self.used_bytes

    @property
    def own_free_bytes(self) -> int | None:
        if not self.is_counted:
            return self.free_bytes
        return min(max((self.size_gib or 0) * GIB - (self.counted_bytes or 0), 0), self.free_bytes or 0)

    @property
    def has_grown_since(self) -> bool:
        if self.measured_gib is None or self.is_counted or self.is_on_larger_disk:
            return False
        return (self.size_gib or 0) > self.measured_gib

    @property
    def is_below_size(self) -> bool:
        """As when its storage takes a new size only on being mounted again."""
        least_bytes = min(self.measured_gib or 0, self.size_gib or 0) * _LEAST_OF_SIZE * GIB
        return not self.is_counted and 0 < self.capacity_bytes < least_bytes

    @property
    def is_full(self) -> bool:
        return (self.percent or 0) >= FULL_PERCENT and not self.has_grown_since

    @property
    def _bytes_percent(self) -> int:
        return 100 * (self.used_bytes or 0) // (self.capacity_bytes or 1)

    @property
    def _size_percent(self) -> int:
        return min(100 * (self.counted_bytes or 0) // (self.size_gib * GIB), 100) if self.size_gib else 0


class WorkspaceDiskQuerySet(LockingQuerySet["WorkspaceDisk"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(session__in=Session.objects.visible_to(user))


class WorkspaceDisk(Disk):
    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="disk")

    asked_run_id = models.CharField("run last asked", max_length=ID_LENGTH, blank=True)
    due_at = models.DateTimeField("next reading", null=True, blank=True, help_text="Another run is due at once.")
    failures = models.PositiveSmallIntegerField(default=0, help_text="In a row.")
    problem = models.TextField(blank=True, help_text="Why the last try gave no reading.")
    tally = models.JSONField(null=True, blank=True, help_text="What its run has added beyond its folders' sizes.")
    TURN = ("asked_run_id", "due_at", "failures", "problem", "tally")

    storage_class = models.CharField(max_length=253, blank=True)
    expandable = models.BooleanField(null=True, blank=True, help_text="Unknown until its cluster has said.")
    class_asked_at = models.DateTimeField("class asked for", null=True, blank=True)

    # Written under the session's lock.
    growing_from_gib = models.PositiveIntegerField(
        "growing from (GiB)", null=True, blank=True, help_text="The size to go back to if the cluster refuses."
    )
    growth_due_at = models.DateTimeField("next try at growing", null=True, blank=True, db_index=True)

    objects = WorkspaceDiskQuerySet.as_manager()

    class Meta:
        verbose_name = "workspace"

    def __str__(self) -> str:
        return str(self.session)

    @property
    def size_gib(self) -> int:
        return self.session.workspace_gib

    @property
    def can_grow(self) -> bool:
        """A size that is kept by counting is only gShare's number, whatever the storage allows."""
        return bool(self.expandable) or self.is_counted


class VolumeDiskQuerySet(LockingQuerySet["VolumeDisk"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(volume__in=Volume.objects.visible_to(user))


class VolumeDisk(Disk):
    volume = models.OneToOneField(Volume, models.CASCADE, primary_key=True, related_name="disk")

    objects = VolumeDiskQuerySet.as_manager()

    class Meta:
        verbose_name = "volume"

    def __str__(self) -> str:
        return str(self.volume)

    @property
    def size_gib(self) -> int | None:
        return self.volume.size_gib

    @property
    def can_grow(self) -> bool:
        return self.volume.can_grow
