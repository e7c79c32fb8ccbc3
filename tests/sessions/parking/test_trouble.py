"""Parks that cannot be made, that fail, and that gShare crashes in."""

from datetime import timedelta

import pytest

from apps.fleet.models import Device
from apps.runtimes.parking.protocol import Stage
from apps.runtimes.protocol import Rejected, Unavailable
from apps.sessions.invariants import all_breaches
from apps.sessions.models import Run
from apps.sessions.parking import eligibility
from apps.sessions.parking.services import follow, requests, steps
from apps.sessions.parking.services.requests import CannotPark
from apps.sessions.services import lifecycle
from tests.support.fake_cluster import node
from tests.support.world import fresh, micros, state, wallet

pytestmark = pytest.mark.embedded

MINUTE = timedelta(minutes=1)


class Crash(BaseException):
    pass


def assert_keeps_running(world, session, why):
    helper, run = world.lab.parking.of(session), session.runs.get()
    assert (state(session), helper.stage, helper.limit_mib, run.parked_memory_mib) == ("running", "resident", 2048, 0)
    assert why in fresh(session).reason
    assert why in eligibility.why_not(run)
    assert run.parked_periods == []


def test_a_session_without_a_gpu_is_refused(world, alice):
    with pytest.raises(CannotPark, match="It has no GPU"):
        world.park(world.start(alice))


def test_what_the_run_itself_knows_to_be_in_the_way_is_said_and_may_pass(world, alice):
    session = world.start(alice, count=1)
    helper = world.lab.parking.of(session)
    helper.obstacle = "One process uses several cards."
    assert_keeps_running(world, world.park(session), helper.obstacle)

    helper.obstacle = ""
    assert world.park(session).state == "parked"


def test_host_memory_is_reserved_first_and_never_twice(world, alice, bob):
    world.set_nodes(node("node1", cards=1, memory_mib=8192))
    first, second = world.start(alice, share=0.25), world.start(bob, share=0.25)
    world.lab.parking.is_slow_to_resize = True

    assert (world.park(first).state, world.lab.parking.of(first).stage) == ("parking", "resident")
    assert_keeps_running(world, world.park(second), "It needs 2.2 GiB of host memory, and node1 has 1.8 GiB free.")

    world.lab.parking.is_slow_to_resize = False
    world.settle()
    assert state(first) == "parked"


def test_no_more_host_memory_is_reserved_than_its_cards_have(world, alice):
    session = world.start(alice, count=1)
    world.lab.parking.of(session).card_mib = 300_000
    world.lab.parking.is_slow_to_resize = True
    world.park(session)
    assert session.runs.get().parked_memory_mib == 40960 + 1280


def test_memory_stays_reserved_until_its_limit_has_come_down(world, alice):
    session = world.park(world.start(alice, count=1))
    world.lab.parking.is_slow_to_resize = True
    assert (world.ask("resume", session).state, session.runs.get().parked_memory_mib) == ("running", 2304)

    world.lab.parking.is_slow_to_resize = False
    world.run_task("watch_parked")
    assert session.runs.get().parked_memory_mib == 0


def test_no_park_begins_while_an_order_to_lower_its_limit_may_still_land(world, alice):
    session = world.park(world.start(alice, count=1))
    world.lab.parking.resize_error = Unavailable("No answer yet.")
    world.ask("resume", session)
    world.lab.parking.resize_error = None

    assert (world.park(session).state, world.lab.parking.of(session).stage) == ("parking", "resident")
    world.advance(seconds=31)
    assert state(session) == "parked"


@pytest.mark.parametrize(
    ("switch", "value", "why"),
    [
        ("resize_error", Rejected("Pods cannot be resized here."), "Pods cannot be resized here."),
        ("is_slow_to_resize", True, "node1 did not raise its memory limit in 1 min."),
        ("measure_error", Unavailable("The monitor is down."), "The monitor is down."),
    ],
)
def test_a_park_that_cannot_be_prepared_is_called_off(world, alice, switch, value, why):
    session = world.start(alice, count=1)
    setattr(world.lab.parking, switch, value)
    world.park(session)
    world.advance(minutes=2)
    setattr(world.lab.parking, switch, None)
    world.run_task("watch_parked")
    assert_keeps_running(world, session, why)


def test_a_card_keeps_room_for_a_whole_card_of_work_beside_what_is_parked(world, alice):
    world.park_here(scale=2)
    world.park(world.start(alice, share=0.75))
    with pytest.raises(CannotPark, match="as there is room for"):
        world.park(world.start(alice, share=0.5))


@pytest.mark.parametrize("knows_own_memory", [True, False])
def test_cards_stay_reserved_and_billed_unless_they_are_seen_to_be_empty(world, alice, knows_own_memory):
    session = world.start(alice, count=1)
    helper, world.lab.parking.knows_own_memory = world.lab.parking.of(session), knows_own_memory
    helper.keeps_cards, helper.card_mib = True, 8000

    assert (world.park(session).state, Device.objects.get(index=0).reserved_slots) == ("parking", 1)
    world.advance(minutes=6, step=3 * MINUTE)

    assert_keeps_running(world, session, "Its cards were not seen to be empty.")
    assert fresh(session).cost_micros == micros(0.4)


def test_a_neighbours_memory_is_not_taken_for_its_own(world, alice, bob):
    session, neighbour = world.start(alice, share=0.5), world.start(bob, share=0.5)
    world.lab.parking.knows_own_memory, world.lab.parking.of(neighbour).card_mib = False, 20_000
    assert world.park(session).state == "parked"


@pytest.mark.parametrize("trouble", ["outsider", "no monitor"])
def test_nothing_is_restored_until_the_room_is_seen_to_be_free(world, alice, trouble):
    session, parking = world.start(alice, count=1), world.lab.parking
    helper = parking.of(session)
    helper.card_mib = 30_000
    world.park(session)
    parking.outsiders_mib = {"GPU-node1-0": 20_000}
    parking.measure_error = Unavailable("Down.") if trouble == "no monitor" else None

    world.ask("resume", session)
    world.advance(minutes=4, step=2 * MINUTE)
    assert (state(session), helper.stage, fresh(session).cost_micros) == ("resuming", "parked", 0)
    assert helper.explanation == fresh(session).reason
    assert helper.explanation.startswith("Waiting to move its memory back.")

    parking.outsiders_mib, parking.measure_error = {}, None
    world.settle()
    assert (state(session), helper.stage) == ("running", "resident")


@pytest.mark.parametrize("doing", ["Parking", "Restoring"])
def test_a_failure_midway_ends_as_a_pause_with_the_reason_and_the_files(world, alice, doing):
    session = world.start(alice, count=1)
    if doing == "Restoring":
        world.park(session)
    world.lab.parking.of(session).failure = "The driver gave error 304."
    session = world.ask("resume", session) if doing == "Restoring" else world.park(session)

    assert session.state == "paused"
    assert session.reason == f"{doing} it failed, and what was in memory is lost. The driver gave error 304."
    assert alice.notifications.get().body == f"{session.reason} Your files are kept."
    assert (Device.objects.get(index=0).reserved_slots, wallet(alice).held_micros) == (0, 0)
    assert world.ask("resume", session).state == "running"


def test_a_driver_that_hangs_ends_it_as_a_pause(world, alice):
    session, world.lab.parking.is_slow = world.start(alice, count=1), True
    world.park(session)
    world.advance(minutes=10)
    assert state(session) == "parking"
    world.advance(minutes=1)
    assert (state(session), fresh(session).reason.endswith("The driver did not finish in 10 min.")) == ("paused", True)


@pytest.mark.parametrize("end", ["comes back", "is paused", "runs out of time"])
def test_a_restore_is_billed_from_its_order_however_it_ends(world, alice, end):
    session = world.park(world.start(alice, count=1))
    world.advance(hours=1)
    world.lab.parking.is_slow = True
    world.ask("resume", session)
    world.advance(minutes=9, step=3 * MINUTE)
    assert state(session) == "resuming"
    world.assert_sound()

    if end == "is paused":
        world.ask("pause", session)
    world.lab.parking.is_slow = end != "comes back"
    world.advance(minutes=3, step=3 * MINUTE)
    expected = {"comes back": ("running", 0.8), "is paused": ("paused", 0.6), "runs out of time": ("paused", 0.8)}[end]
    assert (state(session), fresh(session).cost_micros) == (expected[0], micros(expected[1]))


@pytest.mark.parametrize("answer", ["none", "an old one"])
def test_a_run_that_does_not_own_up_to_its_order_is_billed_all_the_same(world, alice, monkeypatch, answer):
    session, parking = world.park(world.start(alice, count=1)), world.lab.parking

    def restore(ref, *, turn):
        if answer == "none":
            raise Unavailable("The session's helper for parking did not answer.")
        return parking.status(ref)

    monkeypatch.setattr(parking, "restore", restore)
    world.ask("resume", session)
    world.advance(minutes=6, step=3 * MINUTE)
    assert (state(session), fresh(session).cost_micros) == ("resuming", micros(0.4))


def test_a_restore_that_is_declined_is_billed_only_until_then_and_tried_again_after_a_while(world, alice):
    session, parking = world.park(world.start(alice, count=1)), world.lab.parking
    helper, parking.is_slow = parking.of(session), True
    world.ask("resume", session)
    world.advance(minutes=3, step=3 * MINUTE)

    helper.stage, parking.is_slow, parking.declines = Stage.PARKED, False, True
    world.settle()
    turn = helper.turn
    world.advance(seconds=10, step=MINUTE / 12)
    assert helper.turn == turn
    world.advance(minutes=1, step=MINUTE / 2)
    assert (state(session), fresh(session).cost_micros) == ("resuming", micros(0.2))
    assert len(session.runs.get().parked_times) == 2

    parking.declines = False
    world.advance(seconds=20)
    assert state(session) == "running"


def test_a_park_that_can_be_neither_confirmed_nor_undone_is_not_billed_for_ever(world, alice):
    session, parking = world.start(alice, count=1), world.lab.parking
    parking.is_slow = True
    world.park(session)
    parking.is_slow, parking.measure_error = False, Unavailable("The monitor is down.")
    world.advance(minutes=16, step=4 * MINUTE)
    assert (state(session), fresh(session).reason.endswith("whether its cards are free.")) == ("paused", True)


def test_spot_work_cannot_keep_its_cards_by_never_coming_back_onto_them(world, alice, bob):
    session = world.park(world.start(alice, count=1, spot=True))
    world.advance(hours=1)
    world.lab.parking.declines = True
    world.ask("resume", session)
    other = world.create(bob, count=1)
    world.settle()
    assert (state(session), state(other)) == ("resuming", "queued")

    world.advance(minutes=2, step=MINUTE)
    assert state(other) == "running"


def test_one_that_stops_waiting_after_a_day_still_gets_an_hours_notice(world, alice, bob):
    session = world.park(world.start(alice, count=1))
    world.start(bob, share=0.25)
    world.ask("resume", session)
    world.advance(hours=30, step=600 * MINUTE)
    world.park(session)

    world.advance(minutes=50, step=25 * MINUTE)
    assert (state(session), session.runs.get().stop_cause) == ("parked", "parked_too_long")
    world.advance(minutes=10, step=10 * MINUTE)
    assert state(session) == "paused"


def test_a_silent_cluster_ends_no_park(world, alice):
    session, world.lab.parking.is_slow = world.start(alice, count=1), True
    world.park(session)
    world.lab.unreachable, world.lab.parking.is_slow = True, False
    world.outage(hours=1)
    world.run_task("watch_changes")
    world.advance(hours=1, step=30 * MINUTE)
    assert state(session) == "parking"

    world.lab.unreachable = False
    world.advance(seconds=15)
    assert state(session) == "parked"


def test_nobody_pays_for_the_time_that_gshare_took_to_notice_a_park(world, alice):
    session, world.lab.parking.is_slow = world.start(alice, count=1), True
    world.park(session)
    world.lab.parking.is_slow = False
    world.outage(hours=5)
    world.run_task("poll_clusters")
    world.run_task("bill")
    assert wallet(alice).balance_micros == micros(80)

    world.settle()
    assert state(session) == "parked"
    assert wallet(alice).balance_micros == micros(100) - session.runs.get().price.cost_of(steps.PATIENCE)


@pytest.mark.parametrize(
    ("call", "has_effect", "away"),
    [
        *((call, False, 120 * MINUTE) for call in ("status", "set_memory_limit", "park", "card_memory", "restore")),
        *((call, True, 120 * MINUTE) for call in ("set_memory_limit", "park", "restore")),
        ("park", False, MINUTE / 2),
    ],
)
def test_a_crash_at_any_call_is_finished_or_undone_by_the_sweep(world, alice, monkeypatch, call, has_effect, away):
    session, parking = world.start(alice, count=1), world.lab.parking
    helper, real = parking.of(session), getattr(parking, call)

    def crashing(*arguments, **options):
        monkeypatch.setattr(parking, call, real)
        if has_effect:
            real(*arguments, **options)
        raise Crash

    def ask_and_crash(service):
        service(fresh(session), actor=alice)
        monkeypatch.setattr(parking, call, crashing)
        try:
            follow.follow(session.runs.get().pk)
        except Crash:
            world.outage(seconds=away.total_seconds())
        monkeypatch.setattr(parking, call, real)
        world.settle()
        world.run_task("watch_parked")
        world.assert_sound()

    ask_and_crash(requests.park)
    is_undone = (call, has_effect) == ("park", False) and away > MINUTE
    assert (state(session), helper.stage) == (("running", "resident") if is_undone else ("parked", "parked"))
    ask_and_crash(lifecycle.resume)
    assert (state(session), helper.stage, helper.limit_mib) == ("running", "resident", 2048)
    assert session.runs.get().parked_memory_mib == 0


def test_a_slow_workers_restore_cannot_land_on_a_card_that_was_lent_again(world, alice, bob, monkeypatch):
    session, parking = world.park(world.start(alice, count=1)), world.lab.parking
    lifecycle.resume(session, actor=alice)
    real = parking.restore

    def overtaken(*arguments, **options):
        monkeypatch.setattr(parking, "restore", real)
        world.settle()
        world.park(session)
        world.start(bob, count=1)
        return real(*arguments, **options)

    monkeypatch.setattr(parking, "restore", overtaken)
    follow.follow(session.runs.get().pk)

    assert (state(session), parking.of(session).stage) == ("parked", "parked")


def test_a_run_that_is_found_on_its_cards_is_given_them_or_else_stopped(world, alice, bob):
    """As after a database was restored from a backup that is older than its resume."""
    session = world.park(world.start(alice, count=1))
    helper = world.lab.parking.of(session)
    helper.stage, helper.turn = Stage.RESIDENT, 7
    world.run_task("watch_parked")
    assert state(session) == "running"

    world.park(session)
    world.start(bob, count=1)
    helper.stage = Stage.RESIDENT
    world.run_task("watch_parked")
    world.settle()
    assert (state(session), "cards that it had given up" in fresh(session).reason) == ("paused", True)


def test_a_run_that_is_found_parked_is_booked_as_parked(world, alice):
    session = world.start(alice, count=1)
    helper = world.lab.parking.of(session)
    helper.stage, helper.turn = Stage.PARKED, 3
    world.run_task("follow_parking", session.runs.get().pk)
    assert (state(session), Device.objects.get(index=0).reserved_slots) == ("parked", 0)


def test_a_run_that_is_found_parked_and_may_not_be_is_restored(world, alice):
    world.set_nodes(node("node1", cards=1, memory_mib=4096))
    session = world.start(alice, count=1)
    helper = world.lab.parking.of(session)
    helper.stage, helper.turn = Stage.PARKED, 3
    follow.follow(session.runs.get().pk)
    assert (state(session), helper.stage) == ("running", "resident")


def test_a_parked_session_on_a_dead_node_is_lost_like_any_other(world, alice):
    session = world.park(world.start(alice, count=1))
    world.lab.unplug("node1")
    world.advance(minutes=2, step=MINUTE / 4)
    assert (state(session), Run.objects.get().phase) == ("paused", "lost")

    world.lab.plug_in("node1")
    world.advance(seconds=30, step=MINUTE / 4)
    assert (Run.objects.get().phase, Device.objects.get(index=0).reserved_slots) == ("ended", 0)


@pytest.mark.parametrize(
    ("damage", "breach"),
    [
        ({"parked_periods": []}, "is billed for cards that it has given up"),
        ({"parked_memory_mib": 0}, "with no host memory reserved"),
        ({"parking": ""}, "is not billed for cards that it has"),
        ({"parked_periods": [["2001-01-01T00:00:00+00:00", None]]}, "begin before it was ready"),
    ],
)
def test_check_ledger_finds_a_parked_run_that_is_booked_wrongly(world, alice, damage, breach):
    run = world.park(world.start(alice, count=1)).runs.get()
    Run.objects.update(**damage)
    assert any(breach in each for each in all_breaches())
    run.save()
