"""Drains that are called off or put off, and what the admin reads before one."""

from datetime import timedelta

import pytest

from apps.clusters.services import maintenance
from apps.fleet.models import Node
from apps.fleet.services import nodes
from tests.support.forms import act
from tests.support.world import START, fresh, state

pytestmark = [pytest.mark.quick, pytest.mark.embedded]

NEXT_WEEK = START + timedelta(days=7)


@pytest.fixture
def node1(world):
    return Node.objects.get()


def titles(user):
    return list(user.notifications.order_by("pk").values_list("title", flat=True))


def test_calling_off_a_distant_drain_tells_once_whoever_was_warned(world, alice, node1):
    world.ask("pause", world.start(alice, name="earlier"))
    world.advance(seconds=1)
    world.start(alice, name="running")
    scared = world.start(alice, name="scared")
    maintenance.drain(node1, mode="terminate", at=NEXT_WEEK, actor=None)
    world.ask("pause", scared)
    alice.notifications.all().delete()

    nodes.uncordon(node1, actor=None)
    world.settle()
    assert sorted(titles(alice)) == [f"“{name}” does not have to leave node1" for name in ("running", "scared")]


def test_a_drain_that_is_carried_out_is_not_said_to_be_called_off(world, alice, node1):
    world.ask("pause", world.start(alice))
    maintenance.drain(node1, actor=None)
    world.advance(minutes=2)
    assert (fresh(node1).drain_at, titles(alice)) == (None, [])


def test_putting_off_a_near_drain_opens_the_node_until_it_is_near_again(world, alice, node1):
    running = world.start(alice)
    maintenance.drain(node1, actor=None)
    waiting = world.create(alice)
    browser, later = world.signed_in(world.admin), {"answered": "yes", "mode": "move", "at": "2030-03-17T09:00"}
    page = act(browser, "fleet_node", "drain", node1.pk, **later)
    assert all(words in page for words in ("It opens again.", "Moved when there is room", "“work” (alice@example.org)"))
    assert fresh(node1).state == "draining"

    act(browser, "fleet_node", "drain", node1.pk, reviewed="yes", **later)
    world.advance(minutes=5)
    assert (fresh(node1).state, state(running), state(waiting)) == ("ready", "running", "running")
    assert "“work” must leave node1 by 17 Mar 2030, 09:00:00 UTC" in titles(alice)

    world.outage(days=6, hours=23, minutes=45)
    world.run_task("watch_changes")
    assert fresh(node1).cordoned


@pytest.mark.parametrize("steps", [("cordon", "drain"), ("drain", "cordon"), ("fault", "drain")])
def test_putting_off_a_drain_leaves_a_cordon_that_has_another_reason(world, node1, steps):
    doing = {
        "cordon": nodes.cordon,
        "drain": maintenance.drain,
        "fault": lambda row, actor: nodes.cordon_for_fault(row),
    }
    for step in steps:
        doing[step](fresh(node1), actor=None)
    maintenance.drain(node1, at=NEXT_WEEK, actor=None)
    assert fresh(node1).cordoned


def test_calling_off_a_drain_with_kubectl_tells_whoever_was_warned(world, alice, node1):
    running, scared = world.start(alice, name="running"), world.start(alice, name="scared")
    maintenance.drain(node1, mode="terminate", at=START + timedelta(minutes=5), actor=None)
    world.ask("pause", scared)
    world.advance(seconds=30)
    alice.notifications.all().delete()

    world.lab.cordoned.clear()
    world.advance(minutes=6, step=timedelta(minutes=1))
    assert (state(running), state(scared), fresh(node1).cordoned_for_drain) == ("running", "paused", False)
    assert {"“running” will keep running", "“scared” does not have to leave node1"} <= set(titles(alice))
