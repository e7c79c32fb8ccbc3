"""Real threads, each with a database connection of its own."""

from functools import partial

import pytest

from apps.clusters.services import cluster_reports
from apps.fleet.models import Device
from apps.sessions.models import Run, Session
from apps.sessions.parking.services import follow, requests
from apps.sessions.services import billing, lifecycle, queue
from tests.support.fake_cluster import node
from tests.support.races import at_once, succeeded
from tests.support.world import fresh, micros, state, wallet

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.postgres]


def followers(sessions):
    return [partial(follow.follow, run.pk) for run in Run.objects.live().filter(session__in=sessions) for _ in range(2)]


def test_parks_side_by_side_reserve_no_more_host_memory_than_there_is(world, alice):
    world.set_nodes(node("node1", cards=1, memory_mib=4 * 2048 + 2 * 2304))
    sessions = [world.start(alice, share=0.25) for _ in range(4)]
    world.outage(hours=1)
    cluster_reports.poll(world.cluster.pk)
    at_once(*(partial(requests.park, session, actor=alice) for session in sessions * 2))

    at_once(*followers(sessions), billing.tick_all, queue.place_queued)
    world.settle()

    assert sorted(map(state, sessions)) == ["parked", "parked", "running", "running"]
    billing.tick_all()
    assert (wallet(alice).balance_micros, Device.objects.get(index=0).reserved_slots) == (micros(96), 2)


def test_of_those_that_come_back_and_those_that_start_one_gets_the_card(world, alice, bob):
    parked = [world.park(world.start(person, count=1)) for person in (alice, alice, bob)]
    resumes = [partial(lifecycle.resume, fresh(session), actor=session.owner) for session in parked]
    starts = [partial(lifecycle.create, world.draft(person, count=1)) for person in (alice, bob)]

    assert succeeded(*resumes, *starts, *followers(parked), billing.tick_all) == 12
    world.settle()

    assert Session.objects.filter(state="running").count() == 1
    assert [world.lab.parking.of(session).stage for session in parked].count("parked") >= 2


def test_a_pause_beside_a_restore_frees_the_card_once(world, alice):
    sessions = [world.park(world.start(alice, share=0.25)) for _ in range(3)]
    for session in sessions:
        lifecycle.resume(session, actor=alice)

    at_once(*followers(sessions), *(partial(lifecycle.pause, each, actor=alice) for each in sessions), billing.tick_all)
    world.settle()

    assert ({state(each) for each in sessions}, wallet(alice).held_micros) == ({"paused"}, 0)
