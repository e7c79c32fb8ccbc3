"""Real threads, each with a database connection of its own."""

from functools import partial

import pytest

from apps.sessions.bookings.models import Booking
from apps.sessions.bookings.orders import draft_bookings
from apps.sessions.bookings.services import bookings, moves, sweep, warnings
from tests.bookings.helpers import at, book
from tests.support.races import at_once, succeeded
from tests.support.world import fresh, micros, wallet

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.postgres]


def booking_by(world, person, day=1):
    drafts = draft_bookings(person, gpu=world.gpu(count=1), starts_at=at("10:00", day), ends_at=at("12:00", day))
    return partial(bookings.book, drafts)


def test_requests_at_once_get_each_card_and_each_credit_once_and_work_that_starts_beside_them_is_told(world, bob):
    people, poor = [world.person(f"person{index}") for index in range(6)], world.person("poor", balance=9)
    requests = [*(booking_by(world, person) for person in people), *(booking_by(world, poor, day) for day in (2, 3, 4))]

    assert succeeded(*requests, partial(world.create, bob, count=2)) == 2 + 1 + 1

    assert (Booking.objects.filter(starts_at=at("10:00")).count(), poor.bookings.count()) == (2, 1)
    assert bob.sessions.get().runs.get().yield_at == at("09:58")


def test_sweeps_and_cancellations_at_once_charge_once(world, alice):
    booking = book(world, alice, "09:00", "12:00", day=0)
    world.advance(minutes=3)
    cancel = partial(bookings.cancel, fresh(booking), actor=alice)

    at_once(cancel, cancel, sweep.advance_all, sweep.advance_all, moves.mend_all, warnings.review_all)

    assert (wallet(alice).balance_micros, wallet(alice).held_micros) == (micros(99), 0)
