"""Presets that ask for devices other than cards."""

from datetime import timedelta

import pytest

from apps.catalog.models import Preset
from apps.runtimes.protocol import ResourceReport
from apps.sessions.admission import NoSuchHardware
from apps.sessions.models import Reservation
from apps.sessions.services import runs, timeline
from apps.sessions.states import StopCause
from tests.pages.reading import count_queries, visit
from tests.support.fake_cluster import A100, node
from tests.support.world import fresh, state

NIC = "amd.com/nic"


def nics(installed, healthy=None, foreign=0):
    return [ResourceReport(NIC, installed, installed if healthy is None else healthy, foreign)]


def preset(count, **fields):
    size = {"cpu_millis": 1000, "memory_mib": 2048, "resources": {NIC: count}} | fields
    return Preset.objects.get_or_create(name=f"With {count}", defaults=size)[0]


def waiting(world, user, **options):
    session = world.create(user, **options)
    world.settle()
    assert state(session) == "queued"
    return fresh(session)


def test_a_run_takes_its_presets_devices_and_keeps_them_when_the_preset_changes(world, alice):
    world.set_nodes(node("node1", cards=2), node("node2", cards=2, resources=nics(2)))
    first = world.start(alice, preset=preset(2), share=0.25)
    spec = world.lab.pod_of(first).spec
    assert (spec.node, spec.resources) == ("node2", {NIC: 2})

    Preset.objects.filter(pk=first.preset_id).update(resources={NIC: 1})
    second = waiting(world, alice, preset=fresh(first.preset))
    assert second.reason == "Waiting for 1 × amd.com/nic to come free."
    [run] = world.api(alice).get(f"/api/v1/sessions/{first.pk}/runs").json()["results"]
    assert run["resources"] == {NIC: 2}

    world.ask("pause", first)
    assert world.lab.pod_of(second).spec.resources == {NIC: 1}


@pytest.mark.embedded
def test_only_healthy_devices_that_nobody_has_count(world, alice):
    world.set_nodes(node("node1", resources=nics(2, healthy=1)))
    session = waiting(world, alice, preset=preset(2))
    assert session.reason == "Waiting for 2 × amd.com/nic to be healthy: the most on a suitable node now is 1."

    world.set_nodes(node("node1", resources=nics(2, foreign=1)))
    assert fresh(session).reason == "Waiting for 2 × amd.com/nic to come free."

    world.set_nodes(node("node1", resources=nics(2)))
    assert state(session) == "running"


@pytest.mark.embedded
def test_one_pass_gives_out_no_more_than_there_are(world, alice):
    world.set_nodes(node("node1", resources=nics(3, healthy=0)))
    sessions = [world.create(alice, preset=preset(count)) for count in (2, 2, 1)]
    world.set_nodes(node("node1", resources=nics(3)))
    assert [state(session) for session in sessions] == ["running", "queued", "running"]
    assert state(world.ask("restart", sessions[0])) == "running"


@pytest.mark.embedded
def test_what_can_never_fit_is_refused_and_a_wait_names_what_is_short(world, alice):
    world.set_nodes(node("node1", cards=1, resources=nics(1)), node("node2", cards=1), node("node3", resources=nics(2)))
    with pytest.raises(NoSuchHardware, match=f"has 3 × {NIC}: the most on one node is 2"):
        world.create(alice, preset=preset(3))
    with pytest.raises(NoSuchHardware, match=f"has 2 × {NIC} beside {A100}: the most on one node is 1"):
        world.create(alice, preset=preset(2), count=1)

    on_each = [world.start(alice, count=1) for _ in range(2)]
    world.ask("pause", next(session for session in on_each if session.live_run.node.name == "node2"))
    reason = waiting(world, alice, preset=preset(1), count=1).reason
    assert reason == f"Waiting for 1 × {A100} to come free beside 1 × amd.com/nic."


@pytest.mark.embedded
def test_a_long_wait_reserves_devices_against_smaller_requests(world, alice, settings):
    bob = world.person("bob")
    world.set_nodes(node("node1", resources=nics(2)))
    world.limit(max_runtime_seconds=7200)
    world.start(bob)  # It ends first, and has nothing to do with the wait.
    world.advance(seconds=1)
    holder = world.start(bob, preset=preset(1))
    both = waiting(world, alice, preset=preset(2))
    starts_by = world.api(alice).get(f"/api/v1/sessions/{both.pk}/queue").json()["starts_by"]
    assert starts_by.startswith("2030-03-10T11:0")

    world.advance(seconds=settings.RESERVE_AFTER_SECONDS, step=timedelta(minutes=10))
    assert Reservation.objects.get().session == both
    assert "reserved for a request that has waited longer" in waiting(world, bob, preset=preset(1)).reason
    world.start(bob)

    world.ask("pause", holder)
    assert state(both) == "running"


def test_a_session_moved_off_a_failed_device_is_not_counted_onto_it_by_a_stale_report(world, alice):
    world.set_nodes(node("node1", resources=nics(3)))
    sessions = [world.start(alice, preset=preset(count)) for count in (1, 2)]
    for session in sessions:
        with timeline.locked_run(session.live_run) as run:
            runs.interrupt(run, StopCause.DEVICE_FAULT, "Its NIC failed.")
    world.advance(seconds=5)  # The node's status has yet to show it.
    assert [state(session) for session in sessions] == ["queued", "queued"]

    world.set_nodes(node("node1", resources=nics(3, healthy=1)))
    world.advance(seconds=15)
    assert [state(session) for session in sessions] == ["running", "queued"]


@pytest.mark.embedded
def test_alternatives_have_as_many_devices_as_can_be_had_and_no_others(world, alice):
    world.set_nodes(node("node1", resources=[*nics(2, healthy=1), ResourceReport("amd.com/vnic", 8, 8)]))
    preset(8, resources={"amd.com/vnic": 8})
    fewer = preset(1, memory_mib=1024)
    session = waiting(world, alice, preset=preset(2))
    [alternative] = world.api(alice).get(f"/api/v1/sessions/{session.pk}/queue").json()["alternatives"]
    assert (alternative["size"]["preset"], alternative["summary"]) == (
        fewer.pk,
        "No GPU, 1 CPU, 1 GiB, 1 × amd.com/nic",
    )


@pytest.mark.embedded
def test_people_see_what_is_free_of_the_devices_that_presets_ask_for(world, alice):
    unasked = ResourceReport("example.org/fpga", 1, 1)
    world.set_nodes(
        node("node1", resources=[*nics(4, healthy=3), unasked]), node("node2", resources=nics(2, foreign=1))
    )
    session, client = world.start(alice, preset=preset(2)), world.signed_in(alice)

    assert world.api(alice).get("/api/v1/capacity").json()["resources"] == [
        {"name": NIC, "installed": 6, "unhealthy": 1, "free": 2, "most_free_on_a_node": 1}
    ]
    assert "amd.com/nic 2 of 6 free, at most 1 on one node 1 unhealthy" in visit(client, "/")
    for path in ("/", "/sessions/new/", session.get_absolute_url()):
        assert "1 CPU, 2 GiB, 2 × amd.com/nic" in visit(client, path)

    queries = count_queries(client, "/")
    world.start(alice, preset=preset(1))
    assert count_queries(client, "/") == queries
