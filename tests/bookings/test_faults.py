"""Booked cards that fail, and nodes that are drained."""

from io import StringIO

import pytest
from django.core.management import call_command

from apps.fleet.models import Device, Node
from apps.fleet.services import nodes
from tests.bookings.helpers import ask, at, book, cards_of, cards_under, live_until, notices, refusal, skip_to, sweep
from tests.support.fake_cluster import node
from tests.support.forms import act
from tests.support.world import fresh, micros, state, wallet

pytestmark = pytest.mark.embedded


def fence(world, card_ids, *, fenced=True):
    Device.objects.filter(pk__in=card_ids).update(fenced=fenced)
    sweep(world)


def test_a_booking_moves_off_a_failed_card_and_the_work_on_its_new_one_is_told(world, alice, bob):
    running = world.start(bob, count=1)
    booking = book(world, alice, weeks=2)
    held = wallet(alice).held_micros

    fence(world, cards_of(booking))

    assert cards_of(booking) == cards_under(running)
    assert (len(notices(alice, "has moved")), len(notices(bob, "must give way")), wallet(alice).held_micros) == (
        1,
        1,
        held,
    )


def test_a_booking_that_cannot_move_is_refunded_and_stands_in_case_its_card_comes_back(world, alice, bob):
    running = world.start(bob, count=1)
    world.limit(no_show_seconds=0)
    booking = book(world, alice, "09:00", "11:00", day=0)
    live_until(world, at("10:00", 0))
    assert wallet(alice).balance_micros == micros(98)

    fence(world, cards_of(booking))
    sweep(world)

    assert running.runs.get().yield_at is None  # It could not have been told in time.
    assert (fresh(booking).seats_lost, wallet(alice).balance_micros, wallet(alice).held_micros) == (1, micros(100), 0)
    (notice,) = notices(alice, "has lost cards")
    assert "refunded in full" in notice.body
    fence(world, cards_of(booking), fenced=False)
    assert (fresh(booking).seats_lost, fresh(booking).reason, len(notices(alice, "all its cards again"))) == (0, "", 1)
    live_until(world, at("10:10", 0))
    fence(world, cards_of(booking))
    skip_to(world, at("11:00", 0))
    assert (state(booking), wallet(alice).balance_micros) == ("failed", micros(100))


def test_a_class_that_loses_one_card_keeps_the_rest(world, alice, lead):
    booking = book(world, lead, "09:00", "11:00", day=0, share=0.5, seats=4, group=world.group.pk)
    broken, sound = sorted(cards_of(booking))

    fence(world, [broken])

    assert "The cards of 2 seats out of 4" in fresh(booking).reason
    assert cards_under(world.start(alice, share=0.5)) == {sound}


def test_a_booking_far_ahead_waits_out_a_fault_but_not_a_node_that_has_gone_for_good(world, alice):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    booking = book(world, alice, day=30)
    before = cards_of(booking)

    fence(world, before)
    assert cards_of(booking) == before
    Node.objects.filter(pk__in=booking.node_ids).update(deleted=True, present=False)
    sweep(world)

    assert cards_of(booking).isdisjoint(before)


def test_a_cluster_that_is_silent_for_a_while_moves_and_refunds_nothing(world, alice):
    world.add_cluster("other", node("far", cards=2))
    booking = book(world, alice)
    before = cards_of(booking)

    for fake in world.fakes.values():
        fake.unreachable = fake.nodes.keys() == {Node.objects.get(pk__in=booking.node_ids).name}
    live_until(world, at("09:20", 0))

    assert (cards_of(booking), fresh(booking).is_refunded) == (before, False)


def test_a_drain_warns_of_the_bookings_that_it_hits_and_they_move_if_they_can(world, alice, bob):
    world.set_nodes(node("node1", cards=2), node("node2", cards=1))
    before, moving, stuck = (
        book(world, alice, count=2),
        book(world, alice, day=20),
        book(world, bob, day=21, count=2, name="Exam"),
    )
    drained = Node.objects.get(name="node1")
    assert moving.node_ids == {drained.pk}

    page = act(world.signed_in(world.admin), "fleet_node", "drain", drained.pk)
    answer = world.api(world.admin).post(f"/api/v1/nodes/{drained.pk}/drain", {"at": at("12:00")}, format="json")
    call_command("node", "drain", "node1", "--at", at("12:00").isoformat(), stdout=(printed := StringIO()))
    sweep(world)

    assert printed.getvalue().count("moves, or else is refunded") == 2
    assert "They have 3 bookings" in page
    assert "“Exam” of bob@example.org (Sun 31 Mar 2030, 10:00 to 12:00 UTC)" in page
    assert [each["id"] for each in answer.data["bookings"]] == [moving.pk, stuck.pk]
    assert [fresh(each).node_ids == {drained.pk} for each in (before, moving)] == [True, False]
    assert (len(notices(alice, "has moved")), len(notices(bob, "has lost cards"))) == (1, 1)
    refused = ask(world, alice, "11:00", "13:00", day=2, count=2)
    assert refusal(refused) == (409, "slot_taken")
    assert "out of service then" in refused.json()["error"]["message"]
    skip_to(world, at("12:05"))  # The drain is over, and the node stays cordoned.
    assert (fresh(drained).drain_at, fresh(stuck).seats_lost) == (None, 1)


def test_a_booking_leaves_a_node_that_is_to_be_wiped_later_since_that_takes_no_new_sessions(world, alice, bob):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    booking = book(world, alice)
    (node_id,), body = booking.node_ids, {"at": at("12:00", 20), "mode": "terminate"}

    answer = world.api(world.admin).post(f"/api/v1/nodes/{node_id}/drain", body, format="json")
    sweep(world)
    skip_to(world, at("09:50"))

    assert [each["id"] for each in answer.data["bookings"]] == [booking.pk]
    assert (state(world.create(bob, count=1)), state(world.start(alice, count=1))) == ("queued", "running")


def test_a_booking_that_moves_from_under_its_session_is_not_charged_for_its_new_card(world, alice):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    booking = book(world, alice, "09:00", "10:00", day=0)
    session = world.start(alice, count=1)
    live_until(world, at("09:05", 0))

    nodes.cordon(Node.objects.get(pk__in=booking.node_ids), actor=None)
    live_until(world, at("09:15", 0))

    assert cards_of(booking).isdisjoint(cards_under(session))
    assert fresh(booking).cost_micros == 0
    assert "costs nothing" in notices(alice, "has moved")[0].body
