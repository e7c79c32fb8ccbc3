"""A class is a group. Its students are its members, and its staff are its own group_admins."""

from datetime import datetime
from typing import Self

from django.db import models
from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone
from django.utils.functional import cached_property

from apps.accounts.models import Group, Membership, Role, User
from apps.core.fields import id_field
from apps.core.models import LockingQuerySet
from apps.core.wording import counted
from apps.sessions.bookings.models import Booking
from apps.sessions.lessons.limits import MAX_MESSAGE_LENGTH, MAX_QUESTION_LENGTH, NEWS_LASTS, STARTS_AHEAD
from apps.sessions.models import Session
from apps.sessions.session_templates.models import SessionTemplate


def students_of(group: Group) -> QuerySet[User]:
    return _people_of(group, Role.MEMBER)


def staff_of(group: Group) -> QuerySet[User]:
    return _people_of(group, Role.GROUP_ADMIN)


def _people_of(group: Group, role: Role) -> QuerySet[User]:
    return User.objects.filter(pk__in=Membership.objects.filter(group=group, role=role).values("user"), is_active=True)


class LessonQuerySet(LockingQuerySet["Lesson"]):
    def upcoming(self) -> Self:
        """The soonest first, with one that is under way."""
        return self.filter(booking__in=Booking.objects.upcoming()).order_by("booking__starts_at", "pk")

    def within_term(self) -> Self:
        """Later ones stay booked until the term has ended, since that can be called off."""
        ends_at = F("booking__group__term_ends_at")
        return self.filter(Q(booking__group__term_ends_at=None) | Q(booking__starts_at__lt=ends_at))

    def next_in(self, group: Group) -> "Lesson | None":
        return self.upcoming().within_term().with_related().filter(booking__group=group).first()

    def next_for(self, user: User) -> Self:
        """The next of each group in which they work."""
        theirs = self.upcoming().within_term().filter(booking__group__in=user.working_groups())
        first = Lesson.objects.upcoming().filter(booking__group=OuterRef("booking__group")).values("pk")[:1]
        return theirs.filter(pk=Subquery(first)).with_related()

    def with_related(self) -> Self:
        return self.select_related("template", "booking__group__organization", "booking__offering")


class Lesson(models.Model):
    """One week of a group's booking that is for a template's sessions."""

    booking = models.OneToOneField(Booking, models.CASCADE, primary_key=True, related_name="lesson")
    template = models.ForeignKey(SessionTemplate, models.CASCADE, related_name="lessons")
    starts_sessions = models.BooleanField(default=True)
    pauses_sessions = models.BooleanField(default=True, help_text="After its end.")
    is_wound_up = models.BooleanField(default=False, help_text="Its students have been told of that pause.")

    objects = LessonQuerySet.as_manager()

    def __str__(self) -> str:
        return str(self.booking)

    @property
    def sessions_start_at(self) -> datetime:
        return self.booking.starts_at - STARTS_AHEAD

    @cached_property
    def seat_shortage(self) -> str:
        """A sentence, or nothing if there is a seat for every student."""
        seats, students = self.booking.seats - self.booking.seats_lost, students_of(self.booking.group).count()
        return (
            f"The lesson has {counted(seats, 'seat')} for {counted(students, 'student')}." if seats < students else ""
        )

    @property
    def has_outgrown_its_seats(self) -> bool:
        """Its template has changed since it was booked."""
        template, booking = self.template, self.booking
        return template.gpu_milli > booking.gpu.total_milli or booking.offering not in template.offerings


class ClassStart(models.Model):
    """The order to start students' sessions, by a lead or by a lesson. A task works through its outcomes."""

    id = id_field("cst")
    group = models.ForeignKey(Group, models.CASCADE, related_name="+")
    template = models.ForeignKey(SessionTemplate, models.CASCADE, related_name="+")
    lesson = models.OneToOneField(Lesson, models.CASCADE, null=True, blank=True, related_name="start")
    actor = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    come_by = models.DateTimeField(help_text="The session of whoever has not come by then is paused.")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Start of {self.template} in {self.group}"


class Result(models.TextChoices):
    PENDING = "pending"
    STARTED = "started"
    RUNNING = "already_running"
    REFUSED = "refused"
    ABSENT = "absent"  # Started, and paused since they did not come.


class StartOutcome(models.Model):
    start = models.ForeignKey(ClassStart, models.CASCADE, related_name="outcomes", db_index=False)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    result = models.CharField(max_length=20, choices=Result, default=Result.PENDING, db_index=True)
    reason = models.TextField(blank=True, help_text="For the staff, so it tells nothing of other groups.")

    objects = LockingQuerySet["StartOutcome"].as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["start", "user"], name="one_outcome_per_student")]

    def __str__(self) -> str:
        return f"{self.user}: {self.result}"


class PlannedPause(models.Model):
    """It is carried out at its time, unless the session's owner has deleted it by coming, or by asking."""

    class Cause(models.TextChoices):
        NOT_COME = "not_come"
        LESSON_OVER = "lesson_over"

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="class_pause")
    at = models.DateTimeField()
    cause = models.CharField(max_length=20, choices=Cause)
    outcome = models.ForeignKey(StartOutcome, models.SET_NULL, null=True, blank=True, related_name="+")

    def __str__(self) -> str:
        return f"Pause of {self.session}"


class OptOut(models.Model):
    """A student's word that nobody else starts their sessions in this group."""

    group = models.ForeignKey(Group, models.CASCADE, related_name="+", db_index=False)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")

    class Meta:
        verbose_name = "opt-out"
        constraints = [models.UniqueConstraint(fields=["group", "user"], name="one_opt_out_per_student")]

    def __str__(self) -> str:
        return f"{self.user} in {self.group}"


class NewsQuerySet(models.QuerySet):  # type: ignore[type-arg]  # Of hands, or of messages.
    def recent(self) -> Self:
        """Of people who are still in the group."""
        membership = Membership.objects.filter(user=OuterRef("user"), group=OuterRef("group"))
        return self.filter(Exists(membership), created_at__gt=timezone.now() - NEWS_LASTS)

    def stale(self) -> Self:
        return self.filter(created_at__lte=timezone.now() - NEWS_LASTS)


class Hand(models.Model):
    group = models.ForeignKey(Group, models.CASCADE, related_name="+", db_index=False)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    question = models.CharField(max_length=MAX_QUESTION_LENGTH, blank=True)
    created_at = models.DateTimeField("raised", default=timezone.now)

    objects = NewsQuerySet.as_manager()

    class Meta:
        verbose_name = "raised hand"
        ordering = ["created_at", "id"]
        constraints = [models.UniqueConstraint(fields=["group", "user"], name="one_hand_per_student")]

    def __str__(self) -> str:
        return f"{self.user} in {self.group}"


class ClassMessage(models.Model):
    """One student's copy, for as long as their session shows it. Their inbox keeps it for longer."""

    group = models.ForeignKey(Group, models.CASCADE, related_name="+")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    sender = models.ForeignKey(User, models.PROTECT, related_name="+")
    text = models.TextField(max_length=MAX_MESSAGE_LENGTH)
    created_at = models.DateTimeField("sent", default=timezone.now)

    objects = NewsQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"From {self.sender} to {self.user}"
