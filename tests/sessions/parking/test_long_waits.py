"""A run that has its cards and cannot move onto them, and a kernel that is busy while it is parked."""

from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from apps.fleet.models import Device
from apps.runtimes.parking.protocol import Stage
from apps.runtimes.protocol import Unavailable
from apps.runtimes.usage import Activity
from apps.sessions.parking.services import follow, requests, steps
from apps.sessions.services import lifecycle
from apps.sessions.states import ParkCause
from tests.support.world import fresh, state, wallet

pytestmark = pytest.mark.embedded

MINUTE = timedelta(minutes=1)


def reserved():
    return Device.objects.get(index=0).reserved_slots


def kept_out(world, user, trouble="outsider", **size):
    session, parking = world.start(user, count=1, **size), world.lab.parking
    parking.of(session).card_mib = 30_000
    world.park(session)
    parking.knows_own_memory, parking.declines = False, trouble == "declines"
    parking.outsiders_mib = {"GPU-node1-0": 20_000} if trouble == "outsider" else {}
    parking.measure_error = Unavailable("Down.") if trouble == "no monitor" else None
    assert (world.ask("resume", session).state, reserved()) == ("resuming", 1)
    return session


def clear_up(parking):
    parking.outsiders_mib, parking.measure_error, parking.declines = {}, None, False


def watch(world, minutes=0):
    world.advance(minutes=minutes, step=minutes * MINUTE)
    world.run_task("watch_parked")
    world.settle()


@pytest.mark.parametrize("trouble", ["outsider", "no monitor", "declines"])
def test_after_five_minutes_its_cards_are_freed_and_its_kernel_is_kept(world, alice, trouble):
    session = kept_out(world, alice, trouble)
    world.advance(minutes=5, step=MINUTE)

    assert (state(session), reserved(), fresh(session).cost_micros, wallet(alice).held_micros) == ("parked", 0, 0, 0)
    assert alice.notifications.get().body == fresh(session).reason
    assert fresh(session).reason.startswith("Its memory could not be moved back in 5 min.")
    world.assert_sound()

    clear_up(world.lab.parking)
    watch(world, 20)
    assert state(session) == "parked"
    assert (world.ask("resume", session).state, session.runs.count()) == ("running", 1)


@pytest.mark.parametrize("trouble", ["outsider", "declines"])
def test_a_cell_that_still_waits_asks_again_only_after_a_while_and_when_there_is_room(world, alice, trouble):
    session = kept_out(world, alice, trouble)
    helper = world.lab.parking.of(session)
    helper.is_wanted = True
    watch(world, 5)
    watch(world, 14 if trouble == "declines" else 30)
    assert (state(session), reserved(), helper.explanation) == ("parked", 0, fresh(session).reason)

    clear_up(world.lab.parking)
    watch(world, 1)
    assert state(session) == "running"


def test_spot_work_that_yielded_comes_back_by_itself_after_giving_up(world, alice, bob):
    session, other = world.start(alice, count=1, spot=True), world.start(bob, count=1)
    world.lab.parking.declines = True
    world.ask("pause", other)
    watch(world, 5)
    assert (state(session), reserved()) == ("parked", 0)

    clear_up(world.lab.parking)
    watch(world, 15)
    assert (state(session), session.runs.count()) == ("running", 1)


def test_stop_waiting_frees_the_cards_and_a_late_restore_cannot_land(world, alice):
    session, parking = kept_out(world, alice), world.lab.parking
    run = session.runs.get()
    assert "Stop waiting" in world.signed_in(alice).get(session.get_absolute_url()).text

    assert (world.park(session).state, reserved()) == ("parked", 0)
    assert parking.restore(run.ref, turn=run.parking_turn).stage is Stage.PARKED
    world.assert_sound()


@pytest.mark.parametrize(("then", "ends"), [("its restore lands", "parked"), ("it is resumed", "running")])
def test_what_crosses_with_stop_waiting_loses_nothing(world, alice, then, ends):
    session, parking = kept_out(world, alice), world.lab.parking
    run = session.runs.get()
    clear_up(parking)
    requests.park(fresh(session), actor=alice)
    if then == "it is resumed":
        lifecycle.resume(fresh(session), actor=alice)
    else:
        parking.restore(run.ref, turn=run.parking_turn)
    world.assert_sound()

    follow.follow(run.pk)
    world.settle()
    assert (state(session), session.runs.count(), reserved()) == (ends, 1, ends == "running")
    world.assert_sound()


def test_one_that_says_it_is_parked_and_is_seen_on_its_cards_is_paused(world, alice):
    session, parking = kept_out(world, alice, "declines"), world.lab.parking
    parking.knows_own_memory = parking.of(session).keeps_cards = True
    watch(world, 5)
    assert reserved() == 1
    watch(world, 4)
    assert (state(session), reserved(), "nor left them" in fresh(session).reason) == ("paused", 0, True)


def parked_with_a_cell(world, user, cause, *, begun_seconds, busy=1):
    """The cell begins that long after the park is decided on."""
    session = world.start(user, count=1)
    world.lab.parking.of(session).cell_at = timezone.now() + timedelta(seconds=begun_seconds)
    world.lab.pod_of(session).activity = Activity(busy_kernels=busy)
    with transaction.atomic():
        steps.begin(session.runs.get(), cause, "Parked.")
    world.clock.shift(timedelta(seconds=5))
    world.settle()
    return session


@pytest.mark.parametrize(
    ("cause", "begun_seconds", "busy", "ends"),
    [
        (ParkCause.IDLE, -3600, 1, "running"),
        (ParkCause.IDLE, -5, 0, "parked"),
        (ParkCause.GPU_UNUSED, -5, 1, "running"),
        (ParkCause.GPU_UNUSED, -3600, 1, "parked"),
        (ParkCause.REQUESTED, 2, 1, "running"),
        (ParkCause.REQUESTED, -5, 1, "parked"),
        (ParkCause.YIELD, 2, 1, "parked"),
    ],
)
def test_a_busy_kernel_asks_unless_the_park_was_meant_for_its_work(world, alice, cause, begun_seconds, busy, ends):
    session = parked_with_a_cell(world, alice, cause, begun_seconds=begun_seconds, busy=busy)
    watch(world)
    assert (state(session), len(session.runs.get().parked_times)) == (ends, 1)


def test_a_busy_kernel_does_not_overrule_stop_waiting(world, alice):
    world.lab.parking.declines = True
    session = parked_with_a_cell(world, alice, ParkCause.IDLE, begun_seconds=-5)
    watch(world)
    assert state(session) == "resuming"

    world.park(session)
    watch(world, 1)
    assert state(session) == "parked"
