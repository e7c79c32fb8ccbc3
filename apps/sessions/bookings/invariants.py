"""What must hold between bookings, the ledger and the cards. Each breach is yielded as a sentence."""

from collections.abc import Iterator
from datetime import UTC, datetime

from django.db.models import Sum

from apps.core.amounts import format_credits
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Hold
from apps.scheduling.bookings import FREED_BY_PARKING, Schedule
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.bookings import schedule
from apps.sessions.bookings.models import BOOKING_PREFIX, Booking, BookingState


def breaches() -> Iterator[str]:
    yield from _wrong_bills()
    yield from _wrong_holds()
    yield from _overlaps()


def _wrong_bills() -> Iterator[str]:
    entries = Entry.objects.exclude(wallet=SYSTEM_WALLET_ID).filter(transfer__reference__startswith=BOOKING_PREFIX)
    totals = entries.order_by().values_list("transfer__reference", "wallet").annotate(total=Sum("amount_micros"))
    paid = {(pk, wallet_id): -total for pk, wallet_id, total in totals.filter(transfer__refund_of=None)}
    by_admins = {(pk, wallet_id): total for pk, wallet_id, total in totals.exclude(transfer__refund_of=None)}
    for booking in Booking.objects.iterator():
        key = booking.pk, booking.wallet_id
        kept, in_ledger = 0 if booking.is_refunded else booking.charged_micros, paid.pop(key, 0)
        if not kept <= in_ledger <= kept + by_admins.get(key, 0):
            charged = format_credits(kept)
            yield f"Booking {booking.pk} was charged {charged}, but the ledger has {format_credits(in_ledger)}."
        cost, is_final = booking.cost_of(booking.unused_time), not (booking.is_standing or booking.is_refunded)
        if booking.posted_micros > cost or (is_final and booking.posted_micros != cost):
            posted = format_credits(booking.posted_micros)
            yield f"Booking {booking.pk} has {posted} posted for unused time that costs {format_credits(cost)}."
    for pk, wallet_id in paid:
        yield f"Wallet {wallet_id} was charged for {pk}, which is no booking of its own."


def _wrong_holds() -> Iterator[str]:
    holds = {hold.pk: hold for hold in Hold.objects.filter(reference__startswith=BOOKING_PREFIX)}
    for booking in Booking.objects.standing():
        hold, most = holds.pop(booking.pk, None), booking.full_hold_micros
        if hold is None or (hold.wallet_id, hold.group_id) != (booking.wallet_id, booking.group_id):
            yield f"Booking {booking.pk} stands without a hold in its own wallet and group."
        elif hold.amount_micros > most or (booking.state == BookingState.BOOKED and hold.amount_micros != most):
            yield f"Booking {booking.pk} holds {format_credits(hold.amount_micros)}, not {format_credits(most)}."
    for hold in holds.values():
        yield f"Wallet {hold.wallet_id} holds credit for {hold.pk}, which does not stand."


def _overlaps() -> Iterator[str]:
    bookings = schedule.upcoming()
    for booking in bookings:
        if not booking.seats - booking.seats_lost <= len(booking.places) <= booking.seats:
            yield f"Booking {booking.pk} has places for {len(booking.places)} of its {booking.seats} seats."
    first, last = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
    known = Schedule([], (booking.booked for booking in bookings), [], first)
    for node_id in sorted({node_id for booking in bookings for node_id in booking.node_ids}):
        peak = known.peak_on(node_id, first, last)
        for card_id in sorted({pk for (kind, pk), n in peak.items() if kind in FREED_BY_PARKING and n > WHOLE_CARD}):
            yield f"Card {card_id} is booked twice for the same time."
