"""Parking a session and getting it back, when nothing goes wrong."""

from datetime import timedelta

import pytest

from apps.catalog.models import Preset
from apps.credits.models import Transfer
from apps.fleet.models import Device
from apps.reports.services.low_balance import forecast_of
from apps.sessions.admission import QuotaInUse
from apps.sessions.models import Run
from apps.sessions.services.lifecycle import WrongState
from tests.support.fake_cluster import node
from tests.support.world import fresh, micros, state, wallet

pytestmark = pytest.mark.embedded

HOUR = timedelta(hours=1)


def reserved():
    return Device.objects.values_list("reserved_memory_milli", "reserved_cores_milli", "reserved_slots").get(index=0)


def titles(user):
    return [each.title.removeprefix("“work” ") for each in user.notifications.order_by("pk")]


def test_a_parked_session_frees_its_card_and_comes_back_in_the_same_pod(world, alice, bob):
    session = world.start(alice, count=1)
    helper = world.lab.parking.of(session)

    assert world.park(session).state == "parked"
    assert (helper.stage, helper.limit_mib, reserved()) == ("parked", 2048 + 1024 + 1280, (0, 0, 0))
    assert Run.objects.get().parked_memory_mib == 1024 + 1280
    world.ask("terminate", world.start(bob, count=1))

    assert world.ask("resume", session).state == "running"
    assert (helper.stage, helper.limit_mib, reserved()) == ("resident", 2048, (1000, 1000, 1))
    assert session.runs.get().parked_memory_mib == 0
    states = [*dict.fromkeys(session.timeline.order_by("pk").values_list("state", flat=True))]
    assert states == ["queued", "starting", "running", "parking", "parked", "resuming"]
    assert not titles(alice)


def test_only_the_preset_is_billed_while_it_is_parked_and_at_the_rates_that_the_run_began_with(world, alice):
    Preset.objects.update(hourly_rate_micros=micros(1))
    session = world.start(alice, count=1)
    world.advance(minutes=30)
    world.park(session)
    assert (wallet(alice).balance_micros, wallet(alice).held_micros) == (micros(97.5), micros(0.25))

    Preset.objects.update(hourly_rate_micros=micros(50))
    world.advance(hours=2)
    assert forecast_of(wallet(alice)).hourly_micros == micros(1)
    world.ask("resume", session)
    assert wallet(alice).held_micros == micros(0.5 + 1.25)
    world.advance(hours=1)
    world.ask("pause", session)

    run = session.runs.get()
    assert (wallet(alice).balance_micros, wallet(alice).held_micros) == (micros(100 - 1.5 * 4 - 3.5), 0)
    spans = [((start - run.ready_at) / HOUR, (end - start) / HOUR) for start, end in run.stretches]
    assert spans == [(0, 0.5), (2.5, 1)]
    assert (fresh(session).cost_micros, fresh(session).running_time) == (micros(9.5), 1.5 * HOUR)


def test_a_parked_session_with_a_free_preset_costs_nothing_and_outlasts_its_owners_credit(world):
    carol = world.person("carol", balance=4)
    session = world.start(carol, count=1)
    world.advance(minutes=55)
    assert session.runs.get().stop_cause == "credit"

    world.park(session)
    world.advance(hours=5, step=HOUR)

    assert (state(session), wallet(carol).held_micros) == ("parked", 0)
    assert Transfer.objects.filter(kind="charge").count() == 1


def test_a_parked_session_pauses_when_its_preset_has_used_up_the_credit(world):
    Preset.objects.update(hourly_rate_micros=micros(1))
    carol = world.person("carol", balance=7)
    session = world.start(carol, count=1)
    world.advance(hours=1)
    world.park(session)

    world.advance(minutes=115)
    run = session.runs.get()
    assert (state(session), run.planned_stop_at) == ("parked", run.ready_at + 3 * HOUR)
    world.advance(minutes=5)

    assert (state(session), wallet(carol).balance_micros, session.runs.get().written_off_micros) == ("paused", 0, 0)


def test_it_waits_for_its_own_card_and_comes_back_when_that_is_free(world, alice, bob):
    session = world.park(world.start(alice, count=1))
    other = world.start(bob, count=1)
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))

    assert world.ask("resume", session).state == "resuming"
    world.advance(hours=30, step=10 * HOUR)
    assert (state(session), fresh(session).cost_micros) == ("resuming", 0)

    world.ask("pause", other)
    assert (state(session), titles(alice)) == ("running", ["has its cards back"])


def test_parking_one_that_waits_for_its_card_ends_the_wait(world, alice, bob):
    session = world.park(world.start(alice, count=1))
    other = world.start(bob, count=1)
    world.ask("resume", session)

    assert world.park(session).state == "parked"
    world.ask("pause", other)
    assert state(session) == "parked"


def test_a_resume_that_comes_while_it_is_being_parked_is_kept(world, alice):
    session = world.start(alice, count=1)
    world.lab.parking.is_slow = True
    world.park(session)
    assert world.ask("resume", session).state == "parking"

    world.lab.parking.is_slow = False
    world.settle()
    assert (state(session), len(session.runs.get().parked_times)) == ("running", 1)


def test_running_a_cell_asks_for_the_cards_and_is_told_why_it_waits(world, alice, bob):
    session = world.park(world.start(alice, count=1))
    other, helper = world.start(bob, count=1), world.lab.parking.of(session)
    world.run_task("watch_parked")
    assert state(session) == "parked"

    helper.is_wanted = True
    world.run_task("watch_parked")
    assert (state(session), helper.explanation) == ("resuming", fresh(session).reason)
    assert "Waiting" in helper.explanation

    world.ask("pause", other)
    assert state(session) == "running"


def test_a_cell_whose_owner_has_no_credit_is_told_so_and_runs_once_there_is_some(world):
    carol = world.person("carol", balance=1.5)
    session = world.start(carol, count=1)
    world.advance(minutes=10)
    world.park(session)
    helper = world.lab.parking.of(session)
    helper.is_wanted = True

    world.run_task("watch_parked")
    world.run_task("watch_parked")
    assert state(session) == "parked"
    assert helper.explanation == "It cannot have its cards back. Its owner has too little credit."
    assert session.timeline.filter(reason=helper.explanation).count() == 1

    world.grant(carol, 10)
    world.run_task("watch_parked")
    assert state(session) == "running"


def test_its_gpu_quota_is_free_while_it_is_parked_and_is_asked_for_again(world, alice):
    world.limit(max_gpu_milli=500, max_concurrent_sessions=2)
    session = world.park(world.start(alice, share=0.5))
    other = world.start(alice, share=0.25)

    with pytest.raises(QuotaInUse, match="GPUs"):
        world.ask("resume", session)
    with pytest.raises(QuotaInUse, match="running sessions"):
        world.create(alice)
    assert state(session) == "parked"

    world.park(other)
    assert world.ask("resume", session).state == "running"


def test_one_that_is_refused_when_its_turn_comes_stays_parked(world, alice, bob):
    session = world.park(world.start(alice, count=1))
    other = world.start(bob, count=1)
    world.ask("resume", session)
    world.limit(max_gpu_milli=500)

    world.ask("pause", other)

    assert (state(session), titles(alice)) == ("parked", ["could not resume"])


def test_parked_time_does_not_count_towards_the_maximum_runtime(world, alice):
    world.limit(max_runtime_seconds=2 * 3600)
    session = world.start(alice, count=1)
    world.advance(hours=1)
    world.park(session)
    world.advance(hours=5, step=HOUR)
    assert (state(session), world.lab.pod_of(session).spec.time_limit_seconds) == ("parked", None)

    world.ask("resume", session)
    world.advance(minutes=55)
    assert (state(session), world.lab.pod_of(session).spec.time_limit_seconds) == ("running", 7 * 3600 + 30)
    world.advance(minutes=5)
    assert (state(session), fresh(session).cost_micros) == ("paused", micros(8))


def test_a_session_that_stays_parked_for_a_day_is_warned_and_paused(world, alice):
    session = world.park(world.start(alice, count=1))
    world.advance(hours=22, step=11 * HOUR)
    assert not titles(alice)

    world.advance(hours=1, step=HOUR)
    assert titles(alice) == ["will pause at 11 Mar 2030, 09:00:01 UTC"]
    assert fresh(session).reason.endswith("Resume it to keep it.")
    world.advance(hours=1, step=HOUR)

    assert (state(session), fresh(session).reason) == ("paused", "It was parked for too long.")
    assert (reserved(), world.lab.pods) == ((0, 0, 0), {})


def test_resuming_it_after_that_warning_keeps_it_even_if_it_has_to_wait(world, alice, bob):
    session = world.park(world.start(alice, count=1))
    world.advance(hours=23.5, step=24 * HOUR)
    other = world.start(bob, count=1)
    world.ask("resume", session)
    world.advance(hours=2, step=HOUR)
    world.ask("pause", other)
    assert state(session) == "running"


@pytest.mark.parametrize(("verb", "end"), [("pause", "paused"), ("terminate", "terminated")])
def test_ending_a_parked_session_leaves_the_card_to_whoever_has_it(world, alice, bob, verb, end):
    session = world.park(world.start(alice, count=1))
    world.start(bob, share=0.5)
    assert (world.ask(verb, session).state, reserved()) == (end, (500, 500, 1))


def test_a_parked_session_is_not_restarted(world, alice):
    session = world.park(world.start(alice, count=1))
    with pytest.raises(WrongState, match="Resume or pause it first"):
        world.ask("restart", session)


def test_an_admin_can_park_it_and_its_owner_is_told(world, alice):
    session = world.park(world.start(alice, count=1), actor=world.admin)
    assert (session.state, titles(alice)) == ("parked", ["is being parked"])
