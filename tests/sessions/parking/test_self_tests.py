import pytest

from apps.fleet.models import Node
from apps.runtimes.parking.protocol import NodeSupport, SelfTest
from apps.sessions.parking.services import self_tests
from apps.sessions.parking.services.requests import CannotPark
from tests.support.fake_cluster import node

pytestmark = pytest.mark.embedded


def problem(name="node1"):
    return Node.objects.get(name=name).parking_problem


def sweep(world, **duration):
    world.advance(**duration or {"seconds": 61})
    world.run_task("keep_parking")


def test_each_node_with_cards_is_tested_once_for_each_driver(world):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1), node("cpu"))
    world.lab.parking.enable()
    assert "has not been tested" in problem("node2")
    sweep(world)
    sweep(world)
    assert (world.lab.parking.tested, problem("node2")) == (["node1", "node2"], "")

    world.lab.parking.nodes["node1"], world.lab.parking.verdicts["node1"] = NodeSupport("590.1", scale=4), None
    sweep(world)
    assert (problem(), problem("node2")) == ("Parking has not been tested on node1 with its present driver.", "")


def test_a_failed_test_turns_parking_off_and_is_told_once_and_tried_again(world, alice):
    world.lab.parking.verdicts["node1"] = SelfTest(has_passed=False, reason="Driver 550 has no checkpoints.")
    world.park_here(driver="550")
    session = world.start(alice, share=0.25)
    with pytest.raises(CannotPark, match=r"Parking does not work on node1\. Driver 550 has no checkpoints"):
        world.park(session)

    sweep(world)
    sweep(world, hours=1)
    assert len(world.lab.parking.tested) == 3
    assert world.admin.notifications.filter(title="Sessions cannot be parked on node1").count() == 1

    world.lab.parking.verdicts.clear()
    self_tests.ask_for_test(Node.objects.get(), actor=world.admin)
    sweep(world)
    assert world.park(session).state == "parked"


def test_a_node_that_is_not_set_up_is_not_tested_and_says_why(world):
    world.lab.parking.nodes = {}
    sweep(world)
    assert problem() == "Parking is off on node1. HAMi is not set up for parking on this node."
    assert world.lab.parking.tested == ["node1"]


def test_a_test_takes_no_memory_that_is_somebodys(world, alice):
    session = world.start(alice, count=1)
    world.park_here(driver="590.1")
    assert "has not been tested" in problem()

    world.ask("pause", session)
    sweep(world)
    assert problem() == ""


def test_a_test_is_seen_through_although_its_card_is_taken_meanwhile(world, alice):
    world.lab.parking.verdicts["node1"] = None
    world.park_here(driver="590.1")
    world.start(alice, count=1)
    world.lab.parking.verdicts.clear()
    sweep(world, seconds=5)
    assert problem() == ""


def test_a_parked_session_comes_back_even_where_parking_has_been_turned_off(world, alice):
    session = world.park(world.start(alice, count=1))
    world.lab.parking.nodes = {}
    sweep(world)
    assert world.ask("resume", session).state == "running"
