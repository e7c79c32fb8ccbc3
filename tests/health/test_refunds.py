"""The time since a fault is refunded exactly once. Half an A100 costs 2 credits an hour."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from apps.credits.models import Entry
from apps.health.services import assessment, fencing
from apps.health.services.history import Sighting
from apps.runtimes.health import XidEvent
from apps.sessions.invariants import all_breaches
from apps.sessions.models import Run
from tests.health.scene import CARD, OTHER_CARD, timeline
from tests.support.world import fresh, micros, state, wallet

embedded = pytest.mark.embedded


def ago(**duration):
    return timezone.now() - timedelta(**duration)


def run_for(world, **duration):
    world.advance(step=timedelta(**duration), **duration)


def refunds():
    return list(
        Entry.objects.filter(transfer__kind="refund", amount_micros__gt=0).values_list("amount_micros", flat=True)
    )


def test_a_moved_session_gets_the_time_back_and_its_cost_shows_it(world, alice, scene):
    session = scene.start_on_node1(alice, share=0.5)
    run_for(world, minutes=90)

    for _ in range(2):
        scene.xid(79, at=ago(minutes=45))  # Some of it has been posted.
        world.run_task("check_health")
    assert fresh(session).cost_micros == micros("1.5")
    world.settle()

    assert (refunds(), wallet(alice).balance_micros) == ([micros("1.5")], micros("98.5"))
    api = world.api(alice)
    assert api.get(f"/api/v1/sessions/{session.pk}").json()["cost"] == "1.500000"
    old = api.get(f"/api/v1/sessions/{session.pk}/runs").json()["results"][1]
    assert (old["charged"], old["refunded"]) == ("3.000000", "1.500000")
    assert "after 1.50 refunded" in world.signed_in(alice).get(session.get_absolute_url()).content.decode()
    assert scene.notices(alice) == ["“work” has to leave a faulty device", "“work” is starting"]
    world.assert_sound()

    Run.objects.filter(pk=old["id"]).update(faulty_periods=[])
    assert "was refunded 1.50 for faulty time that costs 0.00" in all_breaches()[0]


@embedded
def test_a_slow_clock_on_the_node_does_not_backdate_the_refund(world, alice, scene):
    session = scene.start_on_node1(alice, share=0.5)
    run_for(world, minutes=60)

    for _ in range(2):
        scene.post(at=ago(days=2), xids=[XidEvent(CARD, 79, ago(days=2, minutes=15))])

    assert fresh(session).cost_micros == micros("1.5")
    assert scene.device().history.get(xid=79).count == 1


@embedded
def test_by_policy_a_session_is_only_told_and_pays_again_from_then(world, alice, scene):
    world.limit(move_off_faulty_devices=False)
    session = scene.start_on_node1(alice, share=0.5)
    run_for(world, minutes=60)

    scene.xid(79, at=ago(minutes=30))
    run_for(world, minutes=30)
    assert (state(session), session.runs.count(), refunds()) == ("running", 1, [micros(1)])
    assert (fresh(session).cost_micros, scene.notices(alice)) == (micros(2), ["“work” is on a faulty device"])

    fencing.return_to_service(scene.device(), actor=world.admin)
    run_for(world, minutes=30)
    scene.xid(79, at=ago(minutes=15))
    world.ask("restart", session)

    assert session.runs.first().node.name == "node2"
    assert (fresh(session).cost_micros, wallet(alice).balance_micros) == (micros("2.5"), micros("97.5"))
    world.assert_sound()


@embedded
def test_a_session_that_the_fault_killed_before_it_was_known_is_refunded_and_an_earlier_one_is_not(world, alice, scene):
    gone, killed = (scene.start_on_node1(alice, share=0.5, name=name) for name in ("gone", "killed"))
    run_for(world, minutes=15)
    world.ask("pause", gone)
    run_for(world, minutes=45)
    world.lab.crash(killed)
    run_for(world, minutes=5)

    scene.xid(79, at=ago(minutes=35))

    assert (refunds(), state(killed)) == ([micros(1)], "paused")
    assert "The time since then is refunded" in timeline(killed)[-1]
    assert not any("failed" in line for line in timeline(gone))
    world.assert_sound()


@embedded
def test_two_faulty_cards_and_an_earlier_date_refund_each_minute_once(world, alice, scene):
    session = scene.start_on_node1(alice, count=2)
    run_for(world, minutes=60)

    scene.xid(79, CARD, at=ago(minutes=15))
    world.settle()
    scene.xid(79, OTHER_CARD, at=ago(minutes=30))
    assert sum(refunds()) == micros(4)
    scene.xid(48, CARD, at=ago(minutes=45))
    assert sum(refunds()) == micros(6)
    scene.xid(62, CARD, at=ago(hours=5))

    assert (fresh(session).cost_micros, wallet(alice).balance_micros) == (0, micros(100))
    world.assert_sound()


@embedded
def test_what_was_written_off_is_not_paid_out(world, scene):
    carol = world.person("carol", balance=3)
    session = scene.start_on_node1(carol, share=0.5)
    world.outage(hours=2)
    world.run_task("poll_clusters")

    scene.xid(79, at=ago(hours=1))
    world.settle()

    assert (fresh(session).cost_micros, wallet(carol).balance_micros) == (micros(2), micros(1))
    world.assert_sound()


@embedded
def test_time_that_turns_out_not_to_have_been_lived_is_not_refunded_again(world, alice, scene):
    world.limit(move_off_faulty_devices=False)
    session = scene.start_on_node1(alice, share=0.5)
    run_for(world, minutes=60)
    scene.xid(79, at=ago(minutes=30))

    world.lab.crash(session, at=ago(minutes=45))
    run_for(world, minutes=1)

    assert (fresh(session).cost_micros, wallet(alice).balance_micros) == (micros("0.5"), micros("99.5"))
    world.assert_sound()


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_sweeps_side_by_side_give_one_cordon_one_notice_and_one_refund(world, alice, scene):
    world.limit(move_off_faulty_devices=False)
    scene.start_on_node1(alice, share=0.5)
    run_for(world, minutes=60)
    device = scene.device()

    def report(source):
        try:
            assessment.assess(device.node_id, assessment.Evidence([Sighting(device.pk, source, 79, ago(minutes=30))]))
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(report, [assessment.Source.AGENT, assessment.Source.DCGM] * 2))

    assert (scene.cordons(), len(scene.notices()), refunds()) == (1, 1, [micros(1)])
    world.assert_sound()
