"""Opening, counting and ending bookings as their times come."""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from apps.accounts.models import WORKING_ROLES, Membership
from apps.core.amounts import format_rough_credits
from apps.core.tasks import for_each
from apps.core.wording import format_duration
from apps.notifications.services import notify
from apps.sessions.bookings.models import OPENS_AHEAD, Booking, BookingState
from apps.sessions.bookings.services import bookings, metering


def advance_all() -> None:
    due = Booking.objects.standing().filter(starts_at__lte=timezone.now() + OPENS_AHEAD).order_by("starts_at")
    for_each(due.values_list("pk", flat=True), _advance)


def cancel_orphans() -> None:
    """A group's credit goes back when its holder leaves, and until then a booking would hold it."""
    may_work = Membership.objects.filter(user=OuterRef("owner"), group=OuterRef("group"), role__in=WORKING_ROLES)
    orphans = Booking.objects.upcoming().filter(~Exists(may_work) | Q(owner__is_active=False)).order_by("starts_at")
    for_each(orphans.values_list("pk", flat=True), _cancel_orphan)


def _cancel_orphan(booking_id: str) -> None:
    if booking := Booking.objects.upcoming().with_related().filter(pk=booking_id).first():
        reason = f"Its owner can no longer work in {booking.group}."
        bookings.cancel(booking, actor=None, following=True, reason=reason)


@transaction.atomic
def _advance(booking_id: str) -> None:
    """It only ever gives room back, so it needs no lock on the fleet."""
    if (booking := Booking.objects.standing().with_related().locked().filter(pk=booking_id).first()) is None:
        return
    if booking.state == BookingState.BOOKED and timezone.now() < booking.ends_at:
        metering.open_up(booking)
        _tell(booking, "is about to begin", f"It is for {booking.slot}. {booking.reason or _invitation(booking)}")
    metering.count(booking)
    if metering.is_no_show(booking):
        release(booking)
    elif booking.ends_at <= timezone.now():
        if booking.seats_lost == booking.seats:
            metering.end(booking, BookingState.FAILED, "Its cards were out of service. It was refunded in full.")
        else:
            metering.end(booking, BookingState.FINISHED, "Its time is over.")


def release(booking: Booking) -> None:
    """It is locked, and counted up to now."""
    reason = f"Nobody came in its first {format_duration(booking.no_show_after)}, so its cards were given back."
    metering.end(booking, BookingState.RELEASED, reason)
    _tell(booking, "was released", f"{reason} It cost {format_rough_credits(booking.cost_micros)} credits.")


def _invitation(booking: Booking) -> str:
    invitation = f"Start or resume a session in {booking.group}, and it gets the booked cards."
    if (lesson := booking.lesson_if_any) and lesson.starts_sessions:
        invitation = f"The students' sessions from “{lesson.template}” start by themselves."
        if lesson.seat_shortage:
            invitation += f" {lesson.seat_shortage} Those without one are not started."
    if booking.no_show_after:
        invitation += f" If nobody comes in its first {format_duration(booking.no_show_after)}, it is released."
    return invitation


def _tell(booking: Booking, news: str, body: str) -> None:
    notify(booking.owner, f"The booking “{booking}” {news}", body, path=booking.get_absolute_url())
