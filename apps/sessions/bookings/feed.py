"""A person's bookings in iCalendar (RFC 5545). Each week is an event of its own, since each is cancelled alone."""

from datetime import UTC, timedelta

import icalendar
from django.conf import settings
from django.utils import timezone

from apps.accounts.models import User
from apps.sessions.bookings.models import Booking, BookingState

PAST = timedelta(days=30)
MOST_EVENTS = 5000  # The soonest.
REFRESH = timedelta(minutes=30)


class _Text(icalendar.vText):
    def to_ical(self) -> bytes:
        """The library takes a backslash before an N for a line break, where it should escape the backslash."""
        return rb"\\".join(icalendar.vText(part).to_ical() for part in self.split("\\"))


def calendar_of(user: User) -> bytes:
    calendar = icalendar.Calendar()
    calendar.add("prodid", "-//gShare//Bookings//EN")
    calendar.add("version", "2.0")
    for name in ("name", "x-wr-calname"):  # The standard's, and the one that most programs read.
        calendar.add(name, "gShare bookings")
    calendar.add("refresh-interval", icalendar.vDuration(REFRESH), parameters={"VALUE": "DURATION"})
    # A subscription drops whatever is no longer listed. Some programs would go on showing a cancelled event.
    rows = Booking.objects.visible_to(user).filter(ends_at__gt=timezone.now() - PAST).with_related()
    for booking in rows.order_by("starts_at", "pk")[:MOST_EVENTS]:
        if booking.kept_until > booking.starts_at and booking.state != BookingState.FAILED:
            calendar.add_component(_event(booking))
    return bytes(calendar.to_ical())


def _event(booking: Booking) -> icalendar.Event:
    who = (
        f"everyone in {booking.group}"
        if booking.is_shared
        else f"{booking.owner.name or booking.owner} in {booking.group}"
    )
    event = icalendar.Event()
    event.add("uid", f"{booking.pk}@gshare")
    event.add("dtstamp", timezone.now().astimezone(UTC))
    event.add("dtstart", booking.starts_at.astimezone(UTC))
    event.add("dtend", booking.kept_until.astimezone(UTC).replace(microsecond=0))
    event.add("summary", _Text(booking.name))
    event.add("description", _Text(f"{booking.size_summary}, for {who}. {booking.reason}".strip()))
    event.add("url", settings.PUBLIC_URL + booking.get_absolute_url())
    event.add("status", "TENTATIVE" if booking.seats_lost and booking.is_standing else "CONFIRMED")
    event.add("transp", "TRANSPARENT")  # It is the cards that are busy, not the reader.
    return event
