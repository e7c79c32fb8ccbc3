"""Bookings whose cards are out of service: they move, or else their owners are told and refunded."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.audit import services as audit
from apps.core.tasks import for_each, nudge
from apps.core.wording import counted, listed
from apps.fleet.models import Node
from apps.fleet.services import inventory
from apps.notifications.services import notify
from apps.scheduling.bookings import Booked, capacity_of, card_ids_of
from apps.scheduling.decisions import Place
from apps.scheduling.slots import Finder
from apps.scheduling.snapshot import Machine
from apps.sessions.bookings import hardware
from apps.sessions.bookings.admission import Search
from apps.sessions.bookings.models import Booking, BookingState
from apps.sessions.bookings.services import metering, warnings
from apps.sessions.bookings.terms import Terms
from apps.sessions.capacity import Fleet

# A fault or a cordon is mostly over in days. A drain has a date, so bookings after it are looked at however far off.
FAULTS_COUNT_AHEAD = timedelta(days=7)
FOREIGN_PODS_COUNT_AHEAD = timedelta(hours=1)

_MOVED = "has moved to other cards", "Its cards are out of service, so it has others of the same model."
_MOVED_LATE = _MOVED[0], f"{_MOVED[1]} Since it was open already, it costs nothing."
_BACK = "has all its cards again", "It still costs nothing."


def hit_by_drain(node_ids: Collection[str], at: datetime) -> list[Booking]:
    """The soonest first."""
    later = Booking.objects.upcoming().filter(ends_at__gt=at).perhaps_on(node_ids).with_related()
    return [booking for booking in later.order_by("starts_at", "pk") if not booking.node_ids.isdisjoint(node_ids)]


def hit_by_drain_of(node: Node) -> list[Booking]:
    return hit_by_drain([node.pk], hardware.closing_time(node)) if node.drain_at else []


def mend_all() -> None:
    """The fleet is locked only for a booking that has lost a seat."""
    if not (bookings := list(Booking.objects.upcoming().with_related().order_by("starts_at", "pk"))):
        return
    machines, closing = _machines_of(bookings), hardware.closing_times()
    troubled = (each for each in bookings if each.seats_lost or len(_sound(each, machines, closing)) < each.seats)
    for_each(dict.fromkeys(each.series or each.pk for each in troubled), _mend_series)


@transaction.atomic
def _mend_series(first_id: str) -> None:
    """All its weeks together, so that they move to the same cards and its owner is told once."""
    inventory.lock_fleet()
    rows = Booking.objects.filter(Q(pk=first_id) | Q(series=first_id)).upcoming().with_related().locked()
    if not (weeks := list(rows.order_by("starts_at"))):
        return
    machines, terms = _machines_of(weeks), Terms.of(weeks[0].owner, weeks[0].group)
    finder = Search(Fleet.load(), weeks[0]).finder(terms, also=machines)
    mended: dict[Booking, Booking] = {}
    favourites: frozenset[str] = frozenset()
    for booking in weeks:
        if after := _mend(booking, _sound(booking, machines, finder.closing), finder, favourites):
            mended[booking], favourites = after, frozenset(card_ids_of(after.booked.room))
    if not mended:
        return
    node_ids = {node_id for pair in mended.items() for each in pair for node_id in each.node_ids}
    warnings.review(node_ids, is_newly_booked=True)
    news = defaultdict(list)
    for before, after in mended.items():
        metering.count(before)  # On the cards that it had until now.
        if after.seats_lost > before.seats_lost:
            metering.refund(before)
            news["has lost cards", after.reason].append(after)
        elif before.state == BookingState.OPEN and not before.seats_lost:
            metering.refund(before)  # Its sessions may stay on a cordoned node, and leave the new cards unused.
            news[_MOVED_LATE].append(after)
        elif not after.seats_lost:
            news[_BACK if before.seats_lost else _MOVED].append(after)
    for (title, body), told in news.items():
        body = f"{body} This is about {listed([each.slot for each in told], 5)}."
        notify(told[0].owner, f"The booking “{told[0]}” {title}", body, path=told[0].get_absolute_url())
    nudge("place_queued")


def _mend(booking: Booking, sound: tuple[Place, ...], finder: Finder, favourites: frozenset[str]) -> Booking | None:
    """The booking as it is afterwards, if it has changed."""
    booked = booking.booked
    finder.schedule.remove(booked)
    found = finder.places(replace(booked, places=sound), favourites) if len(sound) < booking.seats else sound
    lost, taken = booking.seats - len(found), {card_id for place in found[len(sound) :] for card_id in place.card_ids}
    # A seat that cannot move stays where it is, in case its cards come back.
    left = [place for place in booked.places if place not in sound and taken.isdisjoint(place.card_ids)][:lost]
    if found == sound and lost == booking.seats_lost:
        finder.schedule.add(booked)
        return None
    places = [[place.machine_id, list(place.card_ids)] for place in (*found, *left)]
    changes = {"places": places, "seats_lost": lost, "reason": _trouble(booking, lost) if lost else ""}
    after = audit.update(booking, changes, actor=None)
    finder.schedule.add(after.booked)
    return after


def _machines_of(bookings: list[Booking]) -> dict[str, Machine]:
    return {machine.id: machine for machine in hardware.machines({pk for each in bookings for pk in each.node_ids})}


def _sound(booking: Booking, machines: dict[str, Machine], closing: Mapping[str, datetime]) -> tuple[Place, ...]:
    booked, ahead = booking.booked, booking.starts_at - timezone.now()

    def is_sound(place: Place) -> bool:
        machine = machines[place.machine_id]
        if closing.get(machine.id, booked.ends_at) < booked.ends_at:
            return False
        if ahead > FAULTS_COUNT_AHEAD and not booking.seats_lost:
            return True
        is_its_own = machine.tenant in (None, booking.group_id, booking.group.organization_id)
        healthy = {card.id for card in machine.cards if card.healthy}
        is_crowded = ahead <= FOREIGN_PODS_COUNT_AHEAD and _is_crowded_out(booked, place, machine)
        return machine.available and is_its_own and healthy.issuperset(place.card_ids) and not is_crowded

    return tuple(filter(is_sound, booked.places))


def _is_crowded_out(booked: Booked, place: Place, machine: Machine) -> bool:
    """By pods that are not gShare's, which it cannot ask to leave."""
    return any(card_id in place.card_ids for _, card_id in booked.rooms[machine.id] - capacity_of(machine))


def _trouble(booking: Booking, lost: int) -> str:
    what = (
        "Its cards are" if lost == booking.seats else f"The cards of {counted(lost, 'seat')} out of {booking.seats} are"
    )
    return (
        f"{what} out of service, and no others are free then. It is refunded in full, and stands at no cost in case "
        "cards come back or come free."
    )
