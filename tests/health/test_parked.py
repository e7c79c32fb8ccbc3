"""A parked session's memory is safe from its card's failure."""

from datetime import timedelta

import pytest
from django.utils import timezone

from apps.fleet.models import Device
from tests.health.scene import CARD, timeline
from tests.support.world import fresh, micros, state

pytestmark = pytest.mark.embedded


def test_it_stays_parked_and_is_refunded_only_for_its_time_on_the_failed_card(world, alice, scene):
    world.park_here()
    session = scene.start_on_node1(alice, share=0.5)
    assert session.runs.get().devices.get().uuid == CARD
    world.advance(minutes=30, step=timedelta(minutes=30))
    world.park(session)
    world.advance(minutes=15, step=timedelta(minutes=15))

    scene.xid(79, at=timezone.now() - timedelta(minutes=30))
    world.run_task("check_health")
    world.settle()

    assert (state(session), fresh(session).cost_micros) == ("parked", micros(0.5))
    assert alice.notifications.get().title == "“work” is parked, and its card has failed"
    assert (world.ask("resume", session).state, Device.objects.get(uuid=CARD).reserved_slots) == ("resuming", 0)
    world.assert_sound()


def test_a_programs_xid_is_never_blamed_on_a_session_that_was_parked(world, alice, scene):
    world.park_here()
    session = world.park(scene.start_on_node1(alice, share=0.5))
    world.advance(minutes=1)
    scene.xid(31)
    world.run_task("check_health")
    assert not [line for line in timeline(session) if "Xid" in line]

    world.ask("resume", session)
    world.advance(minutes=1)
    scene.xid(31)
    world.run_task("check_health")
    assert [line for line in timeline(session) if "Xid" in line]
