"""Collected work is in the database, since web processes share no disk, and it outlasts sessions and clusters."""

from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple, Self

from django.db import models
from django.db.models import Count, Q, QuerySet, Sum
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import Group, Membership, Role, User
from apps.core.fields import id_field
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.models import LockingQuerySet
from apps.sessions.collecting.limits import MAX_FOLDER_LENGTH
from apps.sessions.models import Session
from apps.sessions.session_templates.models import SessionTemplate


class Outcome(models.TextChoices):
    WAITING = "waiting", "Not read yet"
    COLLECTED = "collected", "Collected"
    PARTIAL = "partial", "Collected in part"
    TOO_LARGE = "too_large", "Too large"
    UNREADABLE = "unreadable", "Could not be read"
    NOT_AGREED = "not_agreed", "Has not agreed"
    ERASED = "erased", "Files erased"
    NO_SESSION = "no_session", "No session"
    NO_FOLDER = "no_folder", "No folder"
    EMPTY = "empty", "No files"


WITH_FILES = [Outcome.COLLECTED, Outcome.PARTIAL]


class CollectionState(models.TextChoices):
    SCHEDULED = "scheduled"
    COLLECTING = "collecting"
    FINISHED = "finished"


def groups_taught_by(user: User) -> QuerySet[Membership, str]:
    """Students agreed to their group's own leads, and to no admin above those."""
    return user.memberships.filter(role=Role.GROUP_ADMIN).values_list("group", flat=True)


class CollectionQuerySet(LockingQuerySet["Collection"]):
    def kept(self) -> Self:
        return self.filter(kept_until__gt=timezone.now())

    def scheduled(self) -> Self:
        return self.kept().filter(began_at=None)

    def managed_by(self, user: User) -> Self:
        return self.kept().filter(group__in=groups_taught_by(user))

    def visible_to(self, user: User) -> Self:
        """Students see what is asked for and when, and of the result only their own part."""
        with_theirs = Submission.objects.filter(user=user).values("collection")
        return self.kept().filter(Q(group__in=user.memberships.values("group")) | Q(pk__in=with_theirs))

    def with_counts(self) -> Self:
        def of(*outcomes: Outcome) -> Count:
            return Count("submissions", filter=Q(submissions__outcome__in=outcomes))

        return self.select_related("group__organization").annotate(
            people=Count("submissions"),
            waiting=of(Outcome.WAITING),
            with_files=of(*WITH_FILES),
            size_bytes=Sum("submissions__size_bytes", default=0),
        )


class Collection(models.Model):
    """One folder, from each person's session of one template."""

    id = id_field("col")
    group = models.ForeignKey(Group, models.CASCADE, related_name="+")
    template = models.ForeignKey(SessionTemplate, models.SET_NULL, null=True, blank=True, related_name="+")
    template_name = models.CharField(max_length=MAX_NAME_LENGTH)
    folder = models.CharField(max_length=MAX_FOLDER_LENGTH, help_text="Below the home folder.")
    due_at = models.DateTimeField()
    needs_reminder = models.BooleanField(default=False)
    began_at = models.DateTimeField(null=True, blank=True)
    finished_at = models.DateTimeField(null=True, blank=True)
    kept_until = models.DateTimeField(db_index=True)
    created_by = models.ForeignKey(User, models.PROTECT, related_name="+")

    objects = CollectionQuerySet.as_manager()

    class Meta:
        ordering = ["-due_at", "-id"]

    def __str__(self) -> str:
        return self.folder

    def get_absolute_url(self) -> str:
        return reverse("collection", args=[self.pk])

    @property
    def state(self) -> CollectionState:
        if self.began_at is None:
            return CollectionState.SCHEDULED
        return CollectionState.FINISHED if self.finished_at else CollectionState.COLLECTING

    def outcomes(self) -> Counter[str]:
        return Counter(self.submissions.values_list("outcome", flat=True))


class File(NamedTuple):
    path: str  # As it is shown, so it is printable.
    size_bytes: int
    is_executable: bool
    modified: int  # In seconds since 1970.
    offset: int  # In its submission's pieces, taken together.

    @property
    def modified_at(self) -> datetime:
        return datetime.fromtimestamp(self.modified, UTC)


class LeftOut(NamedTuple):
    path: str
    reason: str


class SubmissionQuerySet(LockingQuerySet["Submission"]):
    def visible_to(self, user: User) -> Self:
        kept = self.filter(collection__kept_until__gt=timezone.now())
        return kept.filter(Q(user=user) | Q(collection__group__in=groups_taught_by(user)))

    def waiting(self) -> Self:
        return self.filter(outcome=Outcome.WAITING)

    def due(self) -> Self:
        now = timezone.now()
        return self.waiting().filter(try_at__lte=now, collection__kept_until__gt=now)

    def for_lists(self) -> Self:
        return self.select_related("user", "collection__group__organization").defer("listing", "omissions")


class Submission(models.Model):
    """What a collection got from one person, or why it got nothing."""

    id = id_field("sub")
    collection = models.ForeignKey(Collection, models.CASCADE, related_name="submissions", db_index=False)
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    session = models.ForeignKey(Session, models.SET_NULL, null=True, blank=True, related_name="+")
    outcome = models.CharField(max_length=20, choices=Outcome, default=Outcome.WAITING)
    note = models.TextField(blank=True)
    taken_at = models.DateTimeField(null=True, blank=True, help_text="When its folder was read, or found missing.")

    attempt = models.PositiveIntegerField(default=0, help_text="Only the task that made the latest may write.")
    try_at = models.DateTimeField(default=timezone.now, help_text="During an attempt, the end of its lease.")
    trying_since = models.DateTimeField(default=timezone.now)

    file_count = models.PositiveIntegerField(default=0)
    left_out_count = models.PositiveIntegerField(default=0)
    changed_late_count = models.PositiveIntegerField(default=0, help_text="Files dated after the collection's time.")
    size_bytes = models.PositiveBigIntegerField(default=0)
    stored_bytes = models.PositiveBigIntegerField(default=0)
    listing = models.JSONField(default=list, blank=True)
    omissions = models.JSONField(default=list, blank=True)

    objects = SubmissionQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["collection", "user"], name="one_submission_per_person")]
        indexes = [models.Index(fields=["try_at"], condition=Q(outcome="waiting"), name="waiting_submissions")]

    def __str__(self) -> str:
        return f"{self.collection} of {self.user}"

    def get_absolute_url(self) -> str:
        return reverse("submission", args=[self.pk])

    @property
    def files(self) -> list[File]:
        return [File(*row) for row in self.listing]

    @property
    def left_out(self) -> list[LeftOut]:
        return [LeftOut(*row) for row in self.omissions]


class SubmissionPiece(models.Model):
    """A stretch of a submission's files, which follow each other with nothing between."""

    submission = models.ForeignKey(Submission, models.CASCADE, related_name="pieces", db_index=False)
    number = models.PositiveIntegerField()
    content = models.BinaryField()  # Compressed by zlib.

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["submission", "number"], name="one_piece_per_place")]

    def __str__(self) -> str:
        return f"Piece {self.number} of {self.submission_id}"
