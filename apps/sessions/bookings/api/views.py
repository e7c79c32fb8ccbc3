from datetime import timedelta

import django_filters
from django.db.models import Exists, OuterRef, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from django_filters.rest_framework import BooleanFilter
from drf_spectacular.utils import extend_schema
from rest_framework import status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import User
from apps.audit.api.base import NamedViewSet, idempotent
from apps.core import rate_limits
from apps.core.api.errors import refusal_response
from apps.core.api.names import Naming
from apps.core.wording import format_moment
from apps.sessions.api.serializers import LinkSerializer
from apps.sessions.bookings import admission, availability, feed, times
from apps.sessions.bookings.api import serializers
from apps.sessions.bookings.models import Booking
from apps.sessions.bookings.orders import draft_bookings
from apps.sessions.bookings.services import bookings, feeds
from apps.sessions.capacity import Fleet
from apps.sessions.lessons.orders import draft_lessons

FEED_READS_PER_MINUTE = 30


class BookingFilter(django_filters.FilterSet):  # type: ignore[misc]  # django-filter has no types.
    owner = django_filters.CharFilter()  # The stock filter would tell a missing id from a hidden one.
    group = django_filters.CharFilter()
    upcoming = BooleanFilter(method="filter_upcoming", help_text="Whether it still keeps cards.")

    class Meta:
        model = Booking
        fields = ["state", "owner", "group", "series"]

    def filter_upcoming(self, rows: QuerySet[Booking], _name: str, value: bool) -> QuerySet[Booking]:
        upcoming = Booking.objects.upcoming().values("pk")
        return rows.filter(pk__in=upcoming) if value else rows.exclude(pk__in=upcoming)


def _next_weeks(rows: QuerySet[Booking], user: User) -> list[QuerySet[Booking]]:
    """A name is only ever one of the caller's own that is still to come. Of a series, it is the next week."""
    upcoming = Booking.objects.upcoming().filter(owner=user)
    earlier = upcoming.exclude(series="").filter(series=OuterRef("series"), starts_at__lt=OuterRef("starts_at"))
    return [rows.filter(pk__in=upcoming.filter(~Exists(earlier)).values("pk"))]


class BookingViewSet(NamedViewSet[Booking]):
    queryset = Booking.objects.with_related().with_holds()
    serializer_class = serializers.BookingSerializer
    filterset_class = BookingFilter
    naming = Naming(tiers=_next_weeks, about=lambda booking: format_moment(booking.starts_at, booking.group.zone))

    @extend_schema(request=serializers.NewBookingSerializer, responses={201: serializers.BookingSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        """Book cards, for every week or for none. The answer is the first week."""
        first, *_ = bookings.book(self._drafts())
        return self.show(first, status.HTTP_201_CREATED)

    @extend_schema(request=serializers.NewBookingSerializer, responses=serializers.BookingQuoteSerializer)
    @action(detail=False, methods=["post"])
    def quote(self, request: Request) -> Response:
        """The times that booking this would take and what it would hold, or the same refusal. Nothing is booked."""
        drafts = self._drafts()
        admission.admit(drafts, Fleet.load())
        quote = {"slots": drafts, "hold": sum(draft.full_hold_micros for draft in drafts)}
        return Response(serializers.BookingQuoteSerializer(quote).data)

    @extend_schema(request=serializers.CancellationSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def cancel(self, request: Request, pk: str) -> Response:
        """Give its cards back, before or during its slot. Sessions that run on them go on."""
        booking = self.get_object()
        bookings.cancel(booking, **self.parse(serializers.CancellationSerializer), actor=self.caller)
        return self.show(booking)

    @extend_schema(parameters=[serializers.CalendarQuerySerializer], responses=serializers.CalendarSerializer)
    @action(detail=False, filter_backends=[], pagination_class=None)
    def calendar(self, request: Request) -> Response:
        """How much of each GPU model can be booked, and when."""
        query = serializers.CalendarQuerySerializer(data=request.query_params, context=self.get_serializer_context())
        query.is_valid(raise_exception=True)
        asked, fleet = query.validated_data, Fleet.load()
        group = asked.get("group") or availability.usual_group(self.caller)
        start = times.in_utc(asked.get("starts_at") or timezone.now(), group.zone, "starts_at")
        span = start, start + timedelta(days=asked["days"])
        results = [
            {
                "offering": each.offering,
                "times": availability.stretches(self.caller, group, each.offering, *span, fleet),
            }
            for each in fleet.availability_for(self.caller)
            if not asked.get("offering") or each.offering in asked["offering"]
        ]
        return Response(serializers.CalendarSerializer({"time_zone": group.zone, "results": results}).data)

    @extend_schema(request=None, responses={201: LinkSerializer})
    @action(detail=False, methods=["post"])
    def feed(self, request: Request) -> Response:
        """Make the secret address of the caller's iCalendar feed. It is shown once, and replaces the one before."""
        _, url = feeds.renew(self.caller)
        return Response({"url": url}, status=status.HTTP_201_CREATED)

    @extend_schema(responses={204: None})
    @feed.mapping.delete
    def withdraw_feed(self, request: Request) -> Response:
        """Turn the feed off."""
        feeds.withdraw(self.caller, actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    def _drafts(self) -> list[Booking]:
        fields = self.parse(serializers.NewBookingSerializer)
        return draft_lessons(self.caller, **fields) if "template" in fields else draft_bookings(self.caller, **fields)


@never_cache
@require_safe
def read_feed(request: HttpRequest, secret: str) -> HttpResponse:
    """Calendar programs can send no header, so the address is the credential."""
    if (reader := feeds.reader_of(secret)) is None:
        raise Http404
    try:
        rate_limits.spend("reads of a calendar feed", reader.pk, per_minute=FEED_READS_PER_MINUTE)
    except rate_limits.RateLimited as refusal:
        return refusal_response(refusal)
    return HttpResponse(feed.calendar_of(reader), content_type="text/calendar; charset=utf-8")
