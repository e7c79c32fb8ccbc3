"""When a device comes back by itself, and when it must not."""

from datetime import timedelta

import pytest
from django.utils import timezone

from apps.clusters.services import maintenance
from apps.fleet.services import nodes
from apps.health.models import Fault, HealthEvent
from apps.health.services import fencing
from apps.runtimes.health import CardCondition
from tests.health.scene import CARD, OTHER_CARD
from tests.support.world import state

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

TWO_MINUTES = timedelta(minutes=2)


def reboot(scene):
    scene.change_node(boot_id=f"at {timezone.now()}")
    scene.wait(seconds=15)


def test_a_card_that_stays_healthy_returns_after_its_probation_although_the_gauge_sticks(world, watched):
    watched.dcgm[CARD] = {"gauge": 119}
    watched.wait(minutes=6, step=TWO_MINUTES)
    assert (watched.state(), watched.node().state) == ("probation", "cordoned")

    watched.wait(minutes=4, step=TWO_MINUTES)

    assert (watched.state(), watched.node().state, world.lab.cordoned) == ("healthy", "ready", set())
    assert (Fault.objects.get().outcome, watched.device().card.is_usable) == ("probation", True)


@pytest.mark.parametrize(
    "scrape",
    [None, {"gauge": 79, "is_readable": False}, {"gauge": 79, "counts": {79: 1}}],
    ids=["not scraped", "only the stuck gauge", "still counting"],
)
def test_no_data_is_not_health(watched, scrape):
    watched.dcgm[CARD] = {"gauge": 79, "counts": {79: 1}}
    watched.wait(seconds=15)
    watched.dcgm[CARD] = scrape

    watched.wait(minutes=10, step=TWO_MINUTES)

    assert (watched.state(), watched.node().state) == ("faulty", "cordoned")


@pytest.mark.parametrize("setback", ["xid", "outage"])
def test_a_setback_starts_the_probation_over(world, scene, setback):
    scene.each_step = [scene.agent_is_content]
    scene.xid(79)
    scene.wait(minutes=6, step=TWO_MINUTES)
    assert scene.state() == "probation"

    if setback == "xid":
        scene.xid(79)
    world.outage(minutes=0.5 if setback == "xid" else 10)
    scene.wait(minutes=4, step=TWO_MINUTES)
    assert scene.state() == "probation"

    scene.wait(minutes=1)
    assert (scene.state(), len(scene.notices())) == ("healthy", 2)


def test_after_a_reboot_it_waits_for_its_node_and_for_hami(world, scene):
    scene.xid(79)
    scene.change_card(healthy=False)
    world.lab.unplug("node1")
    reboot(scene)
    world.lab.plug_in("node1")
    scene.wait(seconds=15)
    assert scene.state() == "faulty"

    scene.change_card(healthy=True)
    scene.wait(seconds=15)

    assert (Fault.objects.get().outcome, scene.node().state) == ("reboot", "ready")


def test_a_node_that_is_not_ready_after_a_quick_reboot_is_not_returned_on_older_word(world, scene):
    scene.xid(119)
    scene.change_card(healthy=False)
    scene.agent_is_content()
    world.lab.unplug("node1")

    reboot(scene)

    assert (scene.state(), scene.node().cordoned) == ("faulty", True)


def test_an_agent_that_can_read_nothing_of_a_card_does_not_vouch_for_it(scene):
    scene.each_step = [lambda: scene.post(cards=[CardCondition(CARD)])]
    scene.xid(119)

    scene.wait(minutes=10, step=TWO_MINUTES)

    assert (scene.state(), scene.node().state) == ("faulty", "cordoned")


def test_a_card_that_was_taken_out_does_not_hold_a_later_cordon(world, scene):
    scene.xid(79)
    scene.change_node(devices=world.lab.nodes["node1"].devices[1:])
    scene.wait(seconds=15)
    scene.uncordon()
    scene.wait(seconds=15)
    scene.xid(79, OTHER_CARD)
    assert scene.node().state == "cordoned"

    reboot(scene)

    assert (scene.state(), scene.state(OTHER_CARD), scene.node().state) == ("gone", "healthy", "ready")


def test_late_word_of_a_fault_that_is_over_is_only_history(world, scene):
    before = timezone.now()
    scene.xid(79)
    reboot(scene)

    scene.xid(48, at=before)
    scene.post(at=before, cards=[CardCondition(CARD, is_lost=True)])

    assert (scene.state(), scene.history()[-1]) == ("healthy", "Xid 48 (a double-bit memory error).")


def test_a_card_that_flaps_stays_out_until_an_admin_returns_it(world, scene):
    for expected in ("healthy", "healthy", "flapping"):
        scene.xid(79)
        reboot(scene)
        assert scene.state() == expected
    assert "only an admin can return it" in world.admin.notifications.order_by("pk").last().body
    assert scene.node().state == "cordoned"

    fencing.return_to_service(scene.device(), actor=world.admin)

    assert (scene.state(), scene.node().state) == ("healthy", "ready")


@pytest.mark.parametrize("when", ["before", "after", "by a drain"])
def test_a_persons_cordon_is_never_lifted(world, scene, when):
    if when == "before":
        nodes.cordon(scene.node(), actor=world.admin)
    scene.xid(79)
    if when == "after":
        nodes.cordon(scene.node(), actor=world.admin)
    if when == "by a drain":
        maintenance.drain(scene.node(), at=timezone.now() + timedelta(minutes=16), actor=world.admin)
        world.outage(minutes=17)
        maintenance.advance_drains()

    reboot(scene)

    assert (scene.state(), scene.node().state) == ("healthy", "cordoned")


def test_the_cordon_stays_until_every_card_is_back_and_a_planned_drain_outlives_it(world, scene):
    scene.xid(79)
    scene.xid(79, OTHER_CARD)
    maintenance.drain(scene.node(), at=timezone.now() + timedelta(days=1), actor=world.admin)

    fencing.return_to_service(scene.device(), actor=world.admin)
    assert scene.node().cordoned
    fencing.return_to_service(scene.device(OTHER_CARD), actor=world.admin)
    assert (scene.node().cordoned, scene.node().drain_at is not None) == (False, True)


def test_a_card_fenced_by_hand_keeps_its_sessions_takes_no_more_and_outlasts_a_reboot(world, alice, scene):
    running = scene.start_on_node1(alice, share=0.25)
    nodes.cordon(scene.node("node2"), actor=None)
    for uuid in (CARD, OTHER_CARD):
        fencing.fence(scene.device(uuid), note="Noisy fan.", actor=world.admin)
    waiting = world.create(alice, share=0.25)

    reboot(scene)
    scene.wait(minutes=4, step=TWO_MINUTES)
    assert (scene.state(), state(running), state(waiting), scene.notices()) == ("fenced", "running", "queued", [])

    scene.xid(79)
    world.settle()
    assert (scene.state(), state(running), len(scene.notices())) == ("fenced", "queued", 1)


def test_history_is_kept_for_its_retention_and_an_open_fault_for_good(world, scene):
    scene.xid(79)
    reboot(scene)
    scene.xid(79, OTHER_CARD)

    world.outage(days=89)
    world.run_task("apply_retention")
    assert (Fault.objects.count(), HealthEvent.objects.exists()) == (2, True)
    world.outage(days=2)
    world.run_task("apply_retention")
    assert (Fault.objects.get().device.name, HealthEvent.objects.exists()) == (OTHER_CARD, False)
