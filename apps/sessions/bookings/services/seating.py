"""Moving a class's seats to the workspaces that its people have made since it was booked."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.audit import services as audit
from apps.core.tasks import for_each, nudge
from apps.fleet.services import inventory
from apps.scheduling.bookings import card_ids_of
from apps.scheduling.decisions import Place
from apps.scheduling.slots import Finder
from apps.sessions.bookings import homes
from apps.sessions.bookings.admission import Search
from apps.sessions.bookings.models import OPENS_AHEAD, Booking, BookingQuerySet
from apps.sessions.bookings.services import warnings
from apps.sessions.bookings.terms import Terms
from apps.sessions.capacity import Fleet

FOLLOWS_AHEAD = timedelta(days=8)  # So that next week's seats are settled while its cards are still easy to have.


def follow_workspaces() -> None:
    soon = homes.next_classes().filter(starts_at__lte=timezone.now() + FOLLOWS_AHEAD).with_related()
    if not (classes := {booking.series or booking.pk: booking for booking in soon}):
        return
    fleet = Fleet.load()

    def follow_if_out_of_reach(first_id: str) -> None:
        search = Search(fleet, classes[first_id])
        if any(homes.unseated(search.homes, _by_node(week.booked.places)) for week in _movable_weeks(first_id)):
            _follow(first_id)

    for_each(classes, follow_if_out_of_reach)


def _movable_weeks(first_id: str) -> BookingQuerySet:
    """One that is open may have people on its cards, and one that has lost seats is `moves`' to mend."""
    now, weeks = timezone.now(), Booking.objects.upcoming().filter(Q(pk=first_id) | Q(series=first_id), seats_lost=0)
    return weeks.filter(starts_at__range=(now + OPENS_AHEAD, now + FOLLOWS_AHEAD)).with_related().order_by("starts_at")


@transaction.atomic
def _follow(first_id: str) -> None:
    inventory.lock_fleet()
    if not (weeks := list(_movable_weeks(first_id).locked())):
        return
    node_ids = {node_id for week in weeks for node_id in week.node_ids}
    finder = Search(Fleet.load(), weeks[0]).finder(Terms.of(weeks[0].owner, weeks[0].group), also=node_ids)
    if moved := [after for week in weeks if (after := _reseat(week, finder))]:
        warnings.review(node_ids.union(*(week.node_ids for week in moved)), is_newly_booked=True)
        nudge("place_queued")


def _reseat(booking: Booking, finder: Finder) -> Booking | None:
    """It moves only if it keeps every seat, and more of its people can then reach one."""
    booked = booking.booked
    finder.schedule.remove(booked)
    found = finder.places(replace(booked, places=()), frozenset(card_ids_of(booked.room)))
    before, after = (homes.unseated(finder.homes, _by_node(places)) for places in (booked.places, found))
    if len(found) < booking.seats or after >= before:
        finder.schedule.add(booked)
        return None
    moved = audit.update(booking, {"places": [[each.machine_id, list(each.card_ids)] for each in found]}, actor=None)
    finder.schedule.add(moved.booked)
    return moved


def _by_node(places: Iterable[Place]) -> Counter[str]:
    return Counter(place.machine_id for place in places)
