"""Counting a booking's unused time, and charging for it. The caller holds the booking's lock."""

from dataclasses import replace
from datetime import datetime, timedelta

from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.amounts import credits_decimal
from apps.core.months import Month
from apps.core.tasks import nudge
from apps.credits import services as credits
from apps.fleet.models import Device
from apps.scheduling.bookings import Booked, CardTime, card_time
from apps.sessions.bookings import admission, occupants
from apps.sessions.bookings.models import Booking, BookingState
from apps.sessions.pricing import HOUR

# After a longer gap between two counts, gShare was down and nobody could have come. That time is free.
LONGEST_GAP = timedelta(minutes=5)


def open_up(booking: Booking) -> None:
    """Give back what was held so that a session can start."""
    booking.state = BookingState.OPEN
    booking.save(update_fields=["state"])
    _keep_hold(booking, idle_share=1)
    nudge("place_queued")


def count(booking: Booking) -> None:
    """Up to now. Only time in which its people could have started counts as unused."""
    until = min(timezone.now(), booking.ends_at)
    if until <= booking.metered_until:
        return
    booked, span = _in_service(booking), until - booking.metered_until
    is_on_offer = bool(booked.places) and timezone.now() - booking.metered_until <= LONGEST_GAP
    is_on_offer = is_on_offer and not admission.budget_is_spent(booking)
    beside = Booking.objects.standing().during(booking.metered_until, until).select_related("offering")
    others, stays = [each.booked for each in beside], list(occupants.stays(booking.node_ids, booking.metered_until))
    whole = card_time(booked, others, stays, booking.metered_until, until)
    for end in _pieces(booking, until):
        time = (
            whole
            if (end - booking.metered_until) == span
            else card_time(booked, others, stays, booking.metered_until, end)
        )
        _add(booking, time, end, is_on_offer=is_on_offer, has_come=bool(whole.used))
        if end == _month_end(booking) or end - booking.posted_until >= HOUR:
            _post(booking)
    booking.save(update_fields=["metered_until", "waited", "used_time", "unused_time"])
    _keep_hold(booking, idle_share=1 - whole.used / booking.card_time(span))


def is_no_show(booking: Booking) -> bool:
    return not booking.used_time and timedelta() < booking.no_show_after <= booking.waited


def end(booking: Booking, state: BookingState, reason: str, *, actor: User | None = None) -> None:
    """Close its bill, and give back its hold and its cards."""
    _post(booking)
    credits.release(booking.wallet_id, booking.pk)
    before = {"state": booking.state}
    booking.state, booking.reason, booking.ended_at = state, reason, timezone.now()
    booking.save(update_fields=["state", "reason", "ended_at", "unused_time"])
    after = {"state": state, "reason": reason, "cost": credits_decimal(booking.cost_micros)}
    audit.record(
        f"booking.{'cancel' if state == BookingState.CANCELLED else 'end'}",
        booking,
        actor=actor,
        before=before,
        after=after,
    )
    nudge("place_queued")


def refund(booking: Booking) -> None:
    """Give back all that it was charged and all that it holds. From now on it costs nothing."""
    if not booking.is_refunded:
        booking.is_refunded = True
        booking.save(update_fields=["is_refunded"])
        note = f"{booking}: booked cards out of service"
        credits.refund(booking.wallet_id, booking.pk, booking.charged_micros, group_id=booking.group_id, note=note)
        credits.hold_up_to(booking.wallet_id, booking.pk, 0)


def _in_service(booking: Booking) -> Booked:
    """With only the seats on which a session could start just now."""
    booked = booking.booked
    devices = Device.objects.filter(node__in=booking.node_ids).select_related("node__cluster")
    usable = {device.pk for device in devices if device.is_usable and device.node.takes_sessions}
    return replace(booked, places=tuple(place for place in booked.places if usable.issuperset(place.card_ids)))


def _pieces(booking: Booking, until: datetime) -> list[datetime]:
    """A charge belongs to one month."""
    return sorted({min(_month_end(booking), until), until})


def _month_end(booking: Booking) -> datetime:
    return Month.of(booking.posted_until, booking.group.zone).end(booking.group.zone)


def _add(booking: Booking, time: CardTime, end: datetime, *, is_on_offer: bool, has_come: bool) -> None:
    span, unused = end - booking.metered_until, time.unused if is_on_offer else timedelta()
    if unused and booking.no_show_after and not (booking.used_time or has_come):
        waited = min(span, booking.no_show_after - booking.waited)  # The sweep may be late, but the release is not.
        booking.waited, unused = booking.waited + waited, unused * (waited / span)
    booking.metered_until = end
    booking.used_time += time.used
    booking.unused_time += unused


def _post(booking: Booking) -> None:
    """The running total less what is already posted, so that rounding never accumulates."""
    due = 0 if booking.is_refunded else booking.cost_of(booking.unused_time) - booking.posted_micros
    start, until = booking.posted_until, booking.metered_until
    if due > 0:
        if until == start:  # A late cancellation, which is owed from when it is made.
            start = until = timezone.now()
        note = f"{booking}: booked and not used"
        taken = credits.charge(
            booking.wallet_id, booking.pk, due, group_id=booking.group_id, note=note, start=start, end=until
        )
        booking.charged_micros += taken
        booking.written_off_micros += due - taken
    booking.posted_until = booking.metered_until
    booking.save(update_fields=["posted_until", "charged_micros", "written_off_micros"])


def _keep_hold(booking: Booking, *, idle_share: float) -> None:
    """What it will cost if it goes on as it is. The part in use holds nothing, since its sessions need that credit."""
    to_come = booking.card_time(booking.ends_at - booking.metered_until) * idle_share
    target = 0 if booking.is_refunded else booking.cost_of(booking.unused_time + to_come) - booking.posted_micros
    credits.hold_up_to(booking.wallet_id, booking.pk, target)
