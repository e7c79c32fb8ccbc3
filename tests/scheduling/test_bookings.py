"""Whatever is booked and started, in whatever order, bookings can be kept and nobody is surprised."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from apps.scheduling.bookings import Booked, Occupant, Schedule, Seat, card_time, total, uptakes
from apps.scheduling.decisions import Place
from apps.scheduling.slots import Finder
from apps.scheduling.snapshot import Card, GpuRequest, Machine

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

NOW, HOUR, NOTICE = datetime(2030, 3, 10, tzinfo=UTC), timedelta(hours=1), timedelta(hours=3)
PARKING_NOTICE = 2 * HOUR
MACHINES = [
    Machine(name, name, "lab", 6000, 8192, tuple(Card(f"{name}{i}", "A100", 4) for i in range(2))) for name in "ab"
]

people = st.sampled_from([("ada", "class"), ("ben", "class"), ("cy", "lab")])
shares = st.sampled_from([250, 500, 1000])
cpus = st.sampled_from([500, 2000])
wishes = st.tuples(
    st.just("book"), people, shares, cpus, st.integers(1, 6), st.integers(1, 3), st.integers(1, 4), st.booleans()
)
starts = st.tuples(st.just("start"), people, shares, cpus, st.sampled_from(["a0", "a1", "b0", "b1"]), st.booleans())


def all_in_the_way(schedule, **how):
    return {pk: leave for machine in MACHINES for pk, leave in schedule.in_the_way(machine.id, **how).items()}


@settings(max_examples=150)
@example(
    [
        ("book", ("cy", "lab"), 500, 2000, 1, 1, 4, True),
        ("start", ("ada", "class"), 500, 500, "a1", True),
        ("start", ("ben", "class"), 500, 500, "a1", False),
    ]
)
@given(st.lists(wishes | starts, min_size=4, max_size=14))
def test_bookings_fit_once_those_who_were_told_have_left_and_nobody_is_told_late(steps):
    bookings, occupants = [], []
    for index, (verb, (person, group), milli, cpu_millis, *rest) in enumerate(steps):
        schedule, name = Schedule(MACHINES, bookings, occupants, NOW), f"{verb}{index:02}"
        if verb == "book":
            hours, length, seats, is_shared = rest
            seat, start = Seat(GpuRequest("A100", 1, milli, milli), cpu_millis, 1024), NOW + hours * HOUR
            wish = Booked(name, start, start + length * HOUR, seat, (), person, group, is_shared, seats)
            finder = Finder(schedule, ["a", "b"], NOTICE, parking_notice=PARKING_NOTICE)
            if len(places := finder.places(wish)) < seats:
                if not (wish := finder.nearest(wish, NOW + 24 * HOUR)):
                    continue
                places = finder.places(wish)
            bookings.append(replace(wish, places=places))
        else:
            card_id, can_park = rest
            place, since = Place(card_id[0], (card_id,)), NOW - HOUR + timedelta(seconds=index)
            occupant = Occupant(name, person, group, place, milli, milli, cpu_millis, 1024, since, can_park=can_park)
            beside = schedule.occupants_on(place.machine_id)
            if total(each.room for each in [*beside, occupant]) - schedule.capacity_of(place.machine_id):
                continue
            occupants.append(occupant)
        leaving = all_in_the_way(Schedule(MACHINES, bookings, occupants, NOW), parks_first=verb == "book")
        for each in occupants:
            if (leave := leaving.get(each.id)) and each.id != name and not (each.told and each.told.by <= leave.by):
                assert leave.by >= NOW + (PARKING_NOTICE if each.can_park and not leave.must_stop else NOTICE)
        occupants = [replace(each, told=leaving.get(each.id)) for each in occupants]

    schedule = Schedule(MACHINES, bookings, occupants, NOW)
    assert all_in_the_way(schedule) == {each.id: each.told for each in occupants if each.told}
    capacity = total(schedule.capacity_of(machine.id) for machine in MACHINES)
    for moment in sorted({booked.starts_at for booked in bookings}):
        on = [booked for booked in bookings if booked.is_on_at(moment)]
        present = [left for each in occupants if (left := each.after(each.told, moment)) and not left.is_parked]
        found, _ = uptakes(on, present)
        assert not total(booked.room for booked in on) - capacity
        assert not total([*(each.unused for each in found.values()), *(each.room for each in present)]) - capacity


def test_time_on_a_card_that_others_had_not_left_counts_as_neither_used_nor_unused():
    place = Place("a", ("a0",))
    booked = Booked("b", NOW, NOW + 4 * HOUR, Seat(GpuRequest("A100"), 500, 1024), (place,), "ada", "class")
    late = Occupant("late", "cy", "lab", place, 1000, 1000, 500, 1024, NOW - HOUR, ends_by=NOW + HOUR)
    own = Occupant("own", "ada", "class", place, 250, 500, 500, 1024, NOW + 2 * HOUR)

    assert card_time(booked, [], [late, own], NOW, NOW + 4 * HOUR) == (1 * HOUR, 2 * HOUR)
