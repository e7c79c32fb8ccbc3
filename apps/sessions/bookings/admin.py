from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from apps.accounts.models import User
from apps.audit.admin import ReadOnlyAdmin, credits_column
from apps.fleet.models import Device
from apps.sessions.bookings.models import Booking, CalendarFeed
from apps.sessions.bookings.services import bookings, feeds


@admin.register(Booking)
class BookingAdmin(ReadOnlyAdmin[Booking]):
    fields = [
        *("name", "state", "reason", "owner", "group", "is_shared", "starts_at", "ends_at", "series", "size", "preset"),
        *("cards", "seats_lost", "used_time", "unused_time", "unused_percent", "cost", "is_refunded", "created_at"),
    ]
    list_display = ["name", "owner", "group", "size", "starts_at", "ends_at", "state", "seats_lost", "cost"]
    list_filter = ["state", "offering", "is_shared", "is_refunded"]
    list_select_related = ["owner", "group", "offering"]
    search_fields = ["name", "owner__email", "group__name", "=series"]
    actions = ["cancel"]

    cost = credits_column("cost_micros", "cost of unused time", sortable=False)

    def size(self, booking: Booking) -> str:
        return booking.size_summary

    def cards(self, booking: Booking) -> str:
        card_ids = {card_id for _, card_ids in booking.places for card_id in card_ids}
        return ", ".join(map(str, Device.objects.filter(pk__in=card_ids).select_related("node", "offering")))

    @admin.action(description="Cancel these bookings")
    def cancel(self, request: HttpRequest, rows: QuerySet[Booking]) -> HttpResponse | None:
        warning = "Their owners are told, and pay nothing for the time to come. Sessions on their cards go on."
        return self.confirm(request, rows, bookings.cancel, warning=warning, done="Cancelled")


@admin.register(CalendarFeed)
class CalendarFeedAdmin(ReadOnlyAdmin[CalendarFeed]):
    fields = list_display = ("user", "created_at")
    list_select_related = ["user"]
    search_fields = ["user__email"]
    actions = ["withdraw"]

    @admin.action(description="Turn off")
    def withdraw(self, request: HttpRequest, rows: QuerySet[CalendarFeed]) -> None:
        def turn_off(feed: CalendarFeed, *, actor: User) -> None:
            feeds.withdraw(feed.user, actor=actor)

        self.for_each(request, rows, turn_off, "Turned off")
