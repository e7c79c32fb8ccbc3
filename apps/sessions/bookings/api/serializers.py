from datetime import datetime
from typing import Any

from rest_framework import serializers

from apps.accounts.api.fields import WorkplaceField
from apps.accounts.models import Group
from apps.catalog.models import Preset
from apps.core.api.serializers import Credits, FixedPoint, ModelSerializer, Seconds, Strict, VisibleRelation
from apps.core.limits import MAX_NAME_LENGTH
from apps.fleet.models import Cluster
from apps.scheduling.slots import Stretch
from apps.sessions.api import names
from apps.sessions.api.serializers import GpuOrderSerializer, GpuSerializer, ModelsField
from apps.sessions.bookings.limits import MAX_BOOKING_SEATS, MAX_BOOKING_WEEKS
from apps.sessions.bookings.models import Booking
from apps.sessions.lessons.models import Lesson
from apps.sessions.models import Session
from apps.sessions.pricing import HOUR
from apps.sessions.session_templates.models import SessionTemplate


class ClockTime(serializers.DateTimeField):
    """One without an offset stays so, for the service to read on the organization's clock."""

    def enforce_timezone(self, value: datetime) -> datetime:
        return value


class NewBookingSerializer(Strict):
    """A time without an offset is in the organization's time zone."""

    gpu = GpuOrderSerializer(required=False, help_text="Of each seat. Needed, unless a `template` gives it.")
    template = VisibleRelation(
        queryset=SessionTemplate.objects.with_related().filter(owner=None),
        alias="name",
        required=False,
        allow_null=True,
        help_text="Book lessons for its group: a seat of its size for each student.",
    )
    starts_sessions = serializers.BooleanField(
        required=False, help_text="With `template`: start the students' sessions ahead of each lesson. On by default."
    )
    pauses_sessions = serializers.BooleanField(
        required=False, help_text="With `template`: pause them after each lesson. On by default."
    )
    starts_at = ClockTime()
    ends_at = ClockTime()
    name = serializers.CharField(max_length=MAX_NAME_LENGTH, required=False)
    group = WorkplaceField(
        queryset=Group.objects.all(),
        required=False,
        allow_null=True,
        help_text="Book for its members. Left out, it is for you, in your default group.",
    )
    only_me = serializers.BooleanField(default=False, help_text="With `group`: book in it, but only for yourself.")
    seats = serializers.IntegerField(
        min_value=1, max_value=MAX_BOOKING_SEATS, required=False, help_text="How many sessions of that size."
    )
    preset = VisibleRelation(queryset=Preset.objects.all(), alias="name", required=False, allow_null=True)
    cluster = VisibleRelation(queryset=Cluster.objects.all(), alias="name", required=False, allow_null=True)
    session = VisibleRelation(
        queryset=Session.objects.all(),
        alias=names.SESSIONS,
        required=False,
        allow_null=True,
        help_text="Book where this session can run.",
    )
    weeks = serializers.IntegerField(
        min_value=1, max_value=MAX_BOOKING_WEEKS, required=False, help_text="Repeat it weekly, this often in all."
    )
    skip = serializers.ListField(
        child=serializers.DateField(), max_length=MAX_BOOKING_WEEKS, required=False, help_text="Days to leave out."
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        only_me = attrs.pop("only_me")
        if template := attrs.pop("template", None):
            if only_me:
                raise serializers.ValidationError({"only_me": "A lesson is for its whole group."})
            return attrs | {"template": template}
        if "gpu" not in attrs:
            raise serializers.ValidationError({"gpu": "This field is required."})
        if stray := attrs.keys() & {"starts_sessions", "pauses_sessions"}:
            raise serializers.ValidationError(dict.fromkeys(stray, "Name a `template` too."))
        return attrs | {"is_shared": bool(attrs.get("group")) and not only_me}


class BookedLessonSerializer(ModelSerializer[Lesson]):
    class Meta:
        model = Lesson
        fields = ["template", "starts_sessions", "pauses_sessions"]


class BookingSerializer(ModelSerializer[Booking]):
    gpu = GpuSerializer(source="*", help_text="Of each seat.")
    for_group = serializers.BooleanField(source="is_shared", help_text="Otherwise it is only for its owner.")
    series = serializers.SerializerMethodField(help_text="The same for all the weeks of a weekly booking.")
    time_zone = serializers.CharField(source="group.zone")
    lesson = BookedLessonSerializer(
        source="lesson_if_any", allow_null=True, help_text="If it was made from a template."
    )
    no_show_seconds = Seconds(
        source="no_show_after", help_text="It is released if nobody has come by then. 0 is never."
    )
    used_gpu_hours = serializers.SerializerMethodField()
    unused_gpu_hours = serializers.SerializerMethodField()
    held = Credits(source="held_micros", read_only=True, allow_null=True, help_text="Null once it has ended.")
    cost = Credits(source="cost_micros", read_only=True, help_text="Of its unused time. Sessions pay for the rest.")

    class Meta:
        model = Booking
        fields = ["id", "name", "state", "reason", "owner", "group", "for_group", "gpu", "seats", "seats_lost"]
        fields += ["preset", "cluster", "session", "starts_at", "ends_at", "time_zone", "series", "lesson"]
        fields += ["free_cancellation_until", "no_show_seconds", "unused_percent", "used_gpu_hours"]
        fields += ["unused_gpu_hours", "held", "cost", "created_at", "ended_at"]

    def get_series(self, booking: Booking) -> str | None:
        return booking.series or None

    def get_used_gpu_hours(self, booking: Booking) -> float:
        return round(booking.used_time / HOUR, 4)

    def get_unused_gpu_hours(self, booking: Booking) -> float:
        return round(booking.unused_time / HOUR, 4)


class SlotSerializer(serializers.Serializer[Booking]):
    starts_at = serializers.DateTimeField()
    ends_at = serializers.DateTimeField()


class BookingQuoteSerializer(serializers.Serializer[Any]):
    slots = SlotSerializer(many=True)
    hold = Credits(read_only=True, help_text="For all of them.")


class CancellationSerializer(Strict):
    following = serializers.BooleanField(default=False, help_text="The later weeks of its series too.")


class CalendarQuerySerializer(serializers.Serializer[None]):
    offering = ModelsField(required=False, help_text="An id, a model, or words of one. Left out, every model.")
    group = WorkplaceField(queryset=Group.objects.all(), required=False)
    starts_at = ClockTime(required=False, help_text="Now, if left out.")
    days = serializers.IntegerField(min_value=1, max_value=31, default=7)


class FreeTimeSerializer(serializers.Serializer[Stretch]):
    starts_at = serializers.DateTimeField()
    ends_at = serializers.DateTimeField()
    free = FixedPoint(source="free_milli", places=3, read_only=True, help_text="In cards, shares included.")
    whole_cards_free = serializers.IntegerField(source="whole_cards")
    booked = FixedPoint(source="booked_milli", places=3, read_only=True)


class ModelCalendarSerializer(serializers.Serializer[Any]):
    offering = serializers.CharField(source="offering.pk")
    gpu_model = serializers.CharField(source="offering.gpu_model")
    times = FreeTimeSerializer(many=True)


class CalendarSerializer(serializers.Serializer[Any]):
    time_zone = serializers.CharField()
    results = ModelCalendarSerializer(many=True)
