"""Where parking works, the reaper parks. Where it does not, it pauses as before."""

from dataclasses import replace

import pytest
from django.core.management import call_command

from apps.fleet.models import Node
from apps.sessions.idle.models import Reclamation
from apps.sessions.idle.services import pauses
from apps.sessions.usage.models import UsageReading
from tests.sessions.idle.scene import HOUR, Scene
from tests.support.fake_cluster import node
from tests.support.world import fresh, state

pytestmark = pytest.mark.embedded

BUSY_CPU = {"cpu_cores": 1}


@pytest.fixture
def scene(world, alice):
    scene = Scene(world, alice)
    world.park_here()
    return scene


def fates(scene):
    return [title.partition(" at ")[0] for title in scene.news()]


def start(scene, **doing):
    session = scene.start(**doing)
    scene.sweep()
    return session


def test_an_idle_session_is_warned_and_parked_and_only_much_later_paused(world, scene, alice):
    session = start(scene)
    scene.pass_time(minutes=10)
    assert (state(session), fates(scene)) == ("running", ["will be parked"])
    assert "What is in memory is kept" in alice.notifications.get().body
    assert "After 24 h parked, it pauses." in alice.notifications.get().body
    idleness = world.api(alice).get(f"/api/v1/sessions/{session.pk}/idleness").json()
    assert (idleness["will_park"], idleness["is_warned"], idleness["window_seconds"]) == (True, True, 900)
    assert "will be parked at" in world.signed_in(alice).get(session.get_absolute_url()).text

    scene.pass_time(minutes=5)
    assert fresh(session).reason == "It has been idle for 15 min. Its memory is kept, and its GPU is not billed."
    scene.pass_time(hours=23, every=23 * 60)
    assert (state(session), fates(scene)) == ("parked", ["will be parked", "will pause"])
    assert Reclamation.objects.with_returns().get(parked=True).gpu_hours == 23 / 4

    scene.pass_time(hours=1, every=60)
    assert state(session) == "paused"


def test_a_sleeping_program_on_the_gpu_has_the_whole_idle_timeout(world, scene):
    session = start(scene)
    pod = world.lab.pod_of(session)
    pod.activity = replace(pod.activity, gpu_programs=1)
    scene.pass_time(minutes=50)
    assert (state(session), fates(scene)) == ("running", [])
    scene.pass_time(minutes=10)
    assert (state(session), fates(scene)) == ("parked", ["will be parked"])


@pytest.mark.parametrize(
    ("doing", "card_mib", "is_tested"), [({}, 1024, True), ({"gpu_percent": 70}, 1024, False), ({}, 39_000, False)]
)
def test_a_node_whose_cards_are_all_taken_is_tested_on_one_that_is_idle_and_has_room(
    world, scene, doing, card_mib, is_tested
):
    world.set_nodes(node("node1", cards=1))
    session = start(scene, share=1, **doing)
    world.lab.parking.of(session).card_mib = card_mib
    world.park_here(driver="590.1")
    assert Node.objects.get(name="node1").parking_problem

    scene.pass_time(minutes=5)
    world.run_task("keep_parking")
    assert (not Node.objects.get(name="node1").parking_problem) == is_tested


def test_after_a_resume_its_idleness_counts_anew(world, scene):
    session = start(scene)
    scene.pass_time(minutes=16, every=1)
    world.ask("resume", session)

    scene.pass_time(minutes=9, every=1)
    assert (state(session), len(fates(scene))) == ("running", 1)
    scene.pass_time(minutes=7, every=1)
    assert (state(session), Reclamation.objects.count()) == ("parked", 2)


def test_one_that_cannot_be_parked_after_all_gets_the_pauses_timeout_and_its_own_warning(world, scene):
    session = start(scene)
    world.lab.parking.of(session).obstacle = "It uses managed memory."
    scene.pass_time(minutes=15)
    assert fresh(session).reason == "It could not be parked, and keeps running. It uses managed memory."

    scene.pass_time(minutes=40)
    assert (state(session), fates(scene)) == ("running", ["will be parked", "will pause"])
    scene.pass_time(minutes=5)
    assert (state(session), Reclamation.objects.get().parked) == ("paused", False)


def test_a_warning_of_parking_never_ends_in_a_pause(world, scene):
    world.limit(idle_timeout_seconds=900)
    session = start(scene)
    scene.pass_time(minutes=10)
    world.lab.parking.nodes = {}
    world.run_task("check_parking", world.cluster.pk)

    scene.pass_time(minutes=5)
    assert (state(session), fates(scene)) == ("running", ["will be parked", "will pause"])
    scene.pass_time(minutes=10)
    assert state(session) == "paused"


@pytest.mark.parametrize(("obstacle", "end"), [("", "parked"), ("It uses managed memory.", "paused")])
def test_an_unused_gpu_is_parked_however_busy_the_rest_is(world, scene, obstacle, end):
    world.limit(unused_gpu_timeout_seconds=HOUR)
    session = start(scene, **BUSY_CPU)
    world.lab.parking.of(session).obstacle = obstacle
    scene.pass_time(minutes=55)
    assert state(session) == "running"
    scene.pass_time(minutes=5)
    scene.pass_time(minutes=25)
    assert state(session) == end


@pytest.mark.parametrize(
    ("policy", "end"), [({"park_after_seconds": 0}, "paused"), ({"idle_timeout_seconds": 0}, "running")]
)
def test_a_policy_can_turn_it_off(world, scene, policy, end):
    world.limit(**policy)
    session = start(scene)
    scene.pass_time(minutes=65)
    assert (state(session), session.runs.get().parking_turn) == (end, 0)


def test_keep_running_puts_a_park_off(scene, alice):
    session = start(scene)
    scene.pass_time(minutes=10)
    pauses.keep_running(session, actor=alice)
    scene.pass_time(minutes=45)
    assert state(session) == "running"


def test_a_dry_run_parks_nothing(scene, settings, capsys):
    settings.REAPER_DRY_RUN = True
    session = start(scene)
    scene.pass_time(minutes=20)
    call_command("reap")
    assert (state(session), Reclamation.objects.get().parked) == ("running", True)
    assert " park " in capsys.readouterr().out


def test_what_others_do_on_its_card_is_not_a_parked_sessions_use(world, scene):
    bob = world.person("bob")
    session = world.park(scene.start(share=0.5))
    other = world.start(bob, share=0.75)
    scene.do(other, gpu_percent=70)
    scene.pass_time(minutes=10)
    usage = world.api(bob).get(f"/api/v1/sessions/{other.pk}/idleness").json()
    assert (usage["verdict"], UsageReading.objects.filter(run__session=session).exists()) == ("busy", False)
