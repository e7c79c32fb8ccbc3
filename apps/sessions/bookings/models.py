from collections.abc import Collection
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Self

from django.db import models
from django.db.models import F, OuterRef, Q, Subquery
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.catalog.models import Offering, Preset
from apps.core.fields import id_field
from apps.core.ids import ID_LENGTH
from apps.core.limits import MAX_CARDS_PER_SESSION, MAX_NAME_LENGTH
from apps.core.models import LockingQuerySet
from apps.credits.models import Hold, Wallet
from apps.fleet.models import Cluster
from apps.scheduling.bookings import Booked, Seat
from apps.scheduling.decisions import Place
from apps.scheduling.snapshot import WHOLE_CARD, GpuRequest
from apps.sessions.bookings.times import format_slot
from apps.sessions.models import Session
from apps.sessions.pricing import Price

if TYPE_CHECKING:
    from apps.sessions.lessons.models import Lesson

BOOKING_PREFIX = "bkg_"
# From then on only its own people and spot work start on its cards. Others' work would have to leave at once.
OPENS_AHEAD = timedelta(minutes=15)
_MOST_NODES_SEARCHED = 50  # Each is a clause, and with more it is likely that most bookings match.


class BookingState(models.TextChoices):
    BOOKED = "booked"
    OPEN = "open"  # From shortly before its slot.
    FINISHED = "finished"
    CANCELLED = "cancelled"
    RELEASED = "released"  # Nobody came.
    FAILED = "failed"  # It ended with none of its cards in service.


STANDING_STATES = [BookingState.BOOKED, BookingState.OPEN]


class BookingQuerySet(LockingQuerySet["Booking"]):
    def visible_to(self, user: User) -> Self:
        """Of any other booking, people learn only that less is free."""
        if user.is_super_admin:
            return self
        shared = Q(is_shared=True, group__in=user.working_groups())
        return self.filter(Q(owner=user) | shared | Q(group__in=user.administered_groups()))

    def standing(self) -> Self:
        """Those that hold credit. The slot of one may be over, until the sweep has settled it."""
        return self.filter(state__in=STANDING_STATES)

    def upcoming(self) -> Self:
        """Those that keep cards, now or later."""
        return self.standing().filter(ends_at__gt=timezone.now())

    def open_to(self, user: User) -> Self:
        """Those in which this person can take a seat now."""
        opened = self.upcoming().filter(starts_at__lte=timezone.now() + OPENS_AHEAD, group__in=user.working_groups())
        return opened.filter(Q(owner=user) | Q(is_shared=True))

    def perhaps_on(self, node_ids: Collection[str]) -> Self:
        """Those with a seat on one of these nodes or, if the nodes are many, all."""
        if len(node_ids) > _MOST_NODES_SEARCHED:
            return self
        return (
            self.filter(Q(*(Q(places__icontains=pk) for pk in node_ids), _connector=Q.OR)) if node_ids else self.none()
        )

    def during(self, start: datetime, end: datetime) -> Self:
        return self.filter(starts_at__lt=end, ends_at__gt=start)

    def with_related(self) -> Self:
        return self.select_related("owner", "group__organization", "offering", "preset", "lesson__template")

    def with_holds(self) -> Self:
        """With `held_micros`, which is None once it has ended."""
        return self.annotate(held_micros=Subquery(Hold.objects.filter(pk=OuterRef("pk")).values("amount_micros")))


class Booking(models.Model):
    """Room for one or more sessions of one size, for a time, on the terms that applied when it was made."""

    id = id_field("bkg")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    owner = models.ForeignKey(User, models.PROTECT, related_name="bookings")
    group = models.ForeignKey(Group, models.PROTECT, related_name="bookings")
    is_shared = models.BooleanField("for the whole group", default=False)
    is_by_lead = models.BooleanField(default=False, help_text="It counts towards its group's hours, not its owner's.")
    series = models.CharField(max_length=ID_LENGTH, blank=True, db_index=True, help_text="The id of its first week.")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)

    offering = models.ForeignKey(Offering, models.PROTECT, related_name="+")
    gpu_count = models.PositiveSmallIntegerField("cards")
    gpu_memory_milli = models.PositiveSmallIntegerField()
    gpu_cores_milli = models.PositiveSmallIntegerField()
    preset = models.ForeignKey(Preset, models.PROTECT, related_name="+")
    cpu_millis = models.PositiveIntegerField()
    memory_mib = models.PositiveIntegerField("memory (MiB)")
    seats = models.PositiveSmallIntegerField(default=1, help_text="How many sessions of that size.")
    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, blank=True, related_name="+")
    session = models.ForeignKey(
        Session, models.PROTECT, null=True, blank=True, related_name="+", help_text="It is where this one can run."
    )
    places = models.JSONField(default=list, blank=True, help_text="For each seat, its node and its cards.")

    state = models.CharField(max_length=20, choices=BookingState, default=BookingState.BOOKED, db_index=True)
    reason = models.TextField(blank=True, help_text="Why it ended, or what is wrong with its cards.")
    seats_lost = models.PositiveSmallIntegerField(default=0, help_text="Out of service, with nowhere to move to.")
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True, blank=True)

    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="bookings")
    gpu_rate_micros = models.PositiveBigIntegerField()
    unused_percent = models.PositiveSmallIntegerField(help_text="Of the rate, for time that is not used.")
    starting_micros = models.PositiveBigIntegerField(help_text="Held until it opens, so that a session can start then.")
    free_cancellation_until = models.DateTimeField()
    no_show_after = models.DurationField(help_text="Zero is never.")
    metered_until = models.DateTimeField()
    waited = models.DurationField(default=timedelta, help_text="With cards ready, before anybody came.")
    used_time = models.DurationField(default=timedelta, help_text="Of a whole card, as is the unused time.")
    unused_time = models.DurationField(default=timedelta)
    posted_until = models.DateTimeField()
    charged_micros = models.PositiveBigIntegerField(default=0)
    written_off_micros = models.PositiveBigIntegerField(default=0)
    is_refunded = models.BooleanField(default=False, help_text="It lost cards, so it costs nothing.")

    objects = BookingQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.CheckConstraint(condition=Q(starts_at__lt=F("ends_at")), name="booking_ends_after_it_starts"),
            models.CheckConstraint(
                condition=Q(
                    seats__gte=1,
                    gpu_count__range=(1, MAX_CARDS_PER_SESSION),
                    gpu_memory_milli__range=(1, WHOLE_CARD),
                    gpu_cores_milli__range=(1, WHOLE_CARD),
                    unused_percent__lte=100,
                ),
                name="booking_is_coherent",
            ),
            models.CheckConstraint(
                condition=Q(state__in=STANDING_STATES, ended_at=None)
                | (~Q(state__in=STANDING_STATES) & Q(ended_at__isnull=False)),
                name="booking_state_matches_end",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("booking", args=[self.pk])

    @property
    def gpu(self) -> GpuRequest:
        """Of each seat."""
        return GpuRequest(self.offering.gpu_model, self.gpu_count, self.gpu_memory_milli, self.gpu_cores_milli)

    @property
    def gpu_milli(self) -> int:
        """Over all seats."""
        return self.seats * self.gpu_count * max(self.gpu_memory_milli, self.gpu_cores_milli)

    @property
    def size_summary(self) -> str:
        return f"{self.seats} seats, each with {self.gpu}" if self.seats > 1 else str(self.gpu)

    @property
    def lesson_if_any(self) -> "Lesson | None":
        """A draft has its own already, unsaved."""
        return getattr(self, "lesson", None)

    @property
    def slot(self) -> str:
        return format_slot(self.starts_at, self.ends_at, self.group.zone)

    @property
    def is_standing(self) -> bool:
        return self.state in STANDING_STATES

    @property
    def opens_at(self) -> datetime:
        return self.starts_at - OPENS_AHEAD

    @property
    def kept_until(self) -> datetime:
        """When its cards were given back, or will be."""
        return max(self.starts_at, min(self.ends_at, self.ended_at or self.ends_at))

    @property
    def node_ids(self) -> set[str]:
        return {node_id for node_id, _ in self.places}

    @property
    def booked(self) -> Booked:
        return Booked(
            self.pk,
            self.starts_at,
            self.ends_at,
            Seat(self.gpu, self.cpu_millis, self.memory_mib),
            tuple(Place(node_id, tuple(card_ids)) for node_id, card_ids in self.places),
            self.owner_id,
            self.group_id,
            self.is_shared,
            self.seats,
        )

    def card_time(self, duration: timedelta) -> timedelta:
        return duration * self.gpu_milli / WHOLE_CARD

    def cost_of(self, unused_time: timedelta) -> int:
        return Price(self.gpu_rate_micros, self.unused_percent * WHOLE_CARD // 100, 0).cost_of(unused_time)

    @property
    def posted_micros(self) -> int:
        return self.charged_micros + self.written_off_micros

    @property
    def cost_micros(self) -> int:
        """What its unused time has cost so far, posted or not. Sessions pay for the time that they use."""
        return 0 if self.is_refunded else self.cost_of(self.unused_time) - self.written_off_micros

    @property
    def full_hold_micros(self) -> int:
        """What it holds until it opens."""
        if self.is_refunded:
            return 0
        return self.cost_of(self.card_time(self.ends_at - self.starts_at)) + self.starting_micros

    def cancellation_time(self, now: datetime) -> timedelta:
        """What cancelling adds to its unused time. A late one costs what staying away would, and never more."""
        if now <= self.free_cancellation_until or self.used_time or self.is_refunded:
            return timedelta()
        left = max(timedelta(), self.ends_at - max(self.metered_until, now))
        return self.card_time(min(left, self.no_show_after - self.waited) if self.no_show_after else left)


class CalendarFeed(models.Model):
    """A person's secret address for their calendar program. Only its hash is kept."""

    id = id_field("cal")
    user = models.OneToOneField(User, models.PROTECT, related_name="calendar_feed")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    # It ends when its owner's sign-ins do: when the account is disabled, or its password is reset.
    endings = models.PositiveIntegerField(editable=False)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Calendar feed of {self.user}"

    @property
    def works(self) -> bool:
        return self.user.is_active and self.endings == self.user.times_disabled + self.user.times_reset
