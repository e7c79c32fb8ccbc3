"""A cluster whose storage does not enforce sizes."""

import pytest

from apps.runtimes.folder_sizes import Count
from apps.runtimes.volumes import DiskUsage
from tests.pages.reading import visit
from tests.sessions.workspaces.helpers import GIB, path_of, shown, sweep, told, used
from tests.support.world import fresh, state

pytestmark = pytest.mark.quick

NODES_DISK = used(30, of_gib=1000)


def holds(world, session, gib, *, written, is_whole=True, **volumes):
    pod = world.lab.pod_of(session)
    pod.disks = DiskUsage(NODES_DISK, dict.fromkeys(volumes, NODES_DISK), int(written * GIB))
    pod.counts = {name: Count(int(each * GIB), is_whole) for name, each in {"": gib, **volumes}.items()}
    return pod


def a_minute_passes(world):
    sweep(world, minutes=1)
    world.advance(seconds=1)


def test_it_is_warned_then_paused_and_can_start_again_to_make_room(world, alice, session):
    holds(world, session, 9.5, written=9.5)
    a_minute_passes(world)
    disk = shown(world, session)
    assert (disk["used_bytes"], disk["free_bytes"], disk["percent"], disk["size_enforced"]) == (
        9.5 * GIB,
        GIB / 2,
        95,
        True,
    )
    assert (told(alice)[0].title, state(session)) == ("The workspace of “work” is 95% full", "running")

    holds(world, session, 12, written=12)
    a_minute_passes(world)
    assert state(session) == "paused"
    assert fresh(session).reason == (
        "Its workspace holds 12 GiB, which is more than its size of 10 GiB. "
        "Resume the session to delete files, or grow it to at least 15 GiB."
    )
    page = visit(world.signed_in(alice), session.get_absolute_url())
    assert ("The workspace is over its size" in page, "grow the workspace" in page, page.flaws()) == (True, True, [])

    world.ask("resume", session)
    for gib, written, expected in [(12, 3, "running"), (11, 4, "running"), (13, 6, "paused")]:
        holds(world, session, gib, written=written)
        a_minute_passes(world)
        assert state(session) == expected


def test_a_workspace_from_before_sizes_held_goes_on_until_it_adds_more(world, session):
    pod = holds(world, session, 40, written=0.01)
    for _ in range(3):
        a_minute_passes(world)
    assert (state(session), pod.times_counted) == ("running", 1)  # Counting again would pass for work.

    holds(world, session, 41, written=1)
    a_minute_passes(world)
    assert state(session) == "paused"


def test_a_count_that_ran_out_of_time_is_only_a_lower_bound(world, session):
    for gib, written, expected in [(11, 0, "running"), (30, 0.02, "running"), (5, 0.04, "running"), (32, 2, "paused")]:
        holds(world, session, gib, written=written, is_whole=False)
        a_minute_passes(world)
        assert state(session) == expected


def test_storage_that_enforces_sizes_is_never_counted(world, session):
    sweep(world)
    assert world.lab.pod_of(session).times_counted == 0


def test_of_a_volumes_writers_only_the_one_that_wrote_is_paused(world, alice, scene):
    volume = scene.of_group("data", size_gib=10)
    scene.share(volume, scene.student, alice, writable=True)
    filler, other = (world.start(person, volumes=[volume]) for person in (scene.student, alice))
    for session in (filler, other):
        holds(world, session, 1, written=0, data=9)
    a_minute_passes(world)

    holds(world, filler, 1, written=4, data=13)
    holds(world, other, 3, written=2, data=13)
    a_minute_passes(world)

    assert (state(filler), state(other)) == ("paused", "running")
    assert fresh(filler).reason.startswith("The volume at ~/volumes/data holds 13 GiB")
    assert told(scene.lead)[-1].title == "The volume “data” is 90% full"


def test_a_counted_size_can_grow_although_its_class_cannot(world, alice, scene):
    world.lab.node_local_storage = True
    volume = scene.personal(alice, "data", on="node-local")
    session = world.start(alice, workspace_gib=10, volumes=[volume])
    holds(world, session, 1, written=0, data=1)
    a_minute_passes(world)

    assert world.api(alice).post(path_of(session), {"workspace_gib": 20}).status_code == 200
    assert "New size" in visit(world.signed_in(alice), volume.get_absolute_url())
    assert world.api(alice).patch(f"/api/v1/volumes/{volume.pk}", {"size_gib": 20}).status_code == 200
    world.run_task("keep_storage")
    holds(world, session, 15, written=28, data=15)
    a_minute_passes(world)

    assert (state(session), shown(world, session)["growing_from_gib"]) == ("running", None)
    assert (world.lab.grown_workspaces, fresh(volume).claimed_gib) == ({}, 20)
