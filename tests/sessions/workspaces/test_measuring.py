from threading import Event

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.runtimes.volumes import DiskUsage, DiskUse
from apps.sessions.workspaces.models import WorkspaceDisk
from apps.sessions.workspaces.services import measuring, readings
from apps.storage.models import VolumeShare
from tests.pages.reading import visit
from tests.sessions.workspaces.helpers import GIB, report, shown, sweep, told, used


@pytest.fixture
def asked(world, monkeypatch):
    """The ids of the sessions that have been asked."""
    ids, answer = [], world.lab.disk_usage

    def disk_usage(ref, folders):
        ids.append(ref.workspace.session_id)
        return answer(ref, folders)

    monkeypatch.setattr(world.lab, "disk_usage", disk_usage)
    return ids


def test_a_reading_is_null_until_it_is_taken_and_stays_while_paused(world, alice, session):
    client = world.signed_in(alice)
    nothing = dict.fromkeys(["used_bytes", "free_bytes", "percent", "measured_at", "size_enforced", "growing_from_gib"])
    assert shown(world, session) == {"workspace_gib": 10, "can_grow": False, "volumes": [], **nothing}
    assert "Use not measured" in visit(client, session.get_absolute_url())

    sweep(world)
    world.ask("pause", session)
    sweep(world, hours=1)
    disk = shown(world, session)
    assert (disk["used_bytes"], disk["free_bytes"], disk["percent"], disk["can_grow"]) == (GIB, 9 * GIB, 10, True)
    assert "1 GiB used, 9 GiB free (10%) Measured 10 Mar 2030, 09:00" in visit(client, session.get_absolute_url())


def test_it_is_asked_more_often_when_nearly_full_and_at_once_after_a_start(world, session, asked):
    sweep(world)
    sweep(world, minutes=4)
    assert len(asked) == 1
    report(world, session, used(80))
    sweep(world, minutes=1)
    assert len(asked) == 3
    world.advance(seconds=1)  # For its cluster to report again.
    assert world.ask("restart", session).state == "running"
    sweep(world)
    assert len(asked) == 4


def test_the_owner_is_told_once_for_each_time_that_it_fills(world, alice, session):
    for percent, warnings in [(89, 0), (90, 1), (100, 1), (85, 1), (95, 1), (84, 1), (95, 2)]:
        world.outage(hours=1)
        report(world, session, used(percent))
        assert len(told(alice)) == warnings, percent
    first = told(alice)[0]
    assert first.title == "The workspace of “work” is 90% full"
    assert all(words in first.body for words in ["1 GiB is left", "trash", "~/.cache", "grow it"])
    page = visit(world.signed_in(alice), session.get_absolute_url())
    assert ("The workspace is 95% full" in page, "grow the workspace" in page, page.flaws()) == (True, True, [])


def test_a_disk_that_fills_and_empties_by_turns_is_announced_once_an_hour(world, alice, session):
    for percent in [95, 10, 95]:
        report(world, session, used(percent))
    assert len(told(alice)) == 1
    sweep(world, hours=1)
    assert len(told(alice)) == 2


def test_running_out_of_inodes_counts_as_full(world, alice, session):
    report(world, session, used(20, used_files=1000, free_files=0))
    assert shown(world, session)["percent"] == 100
    assert told(alice)[0].title == "The workspace of “work” has used 100% of its inodes"


def test_a_nodes_whole_disk_is_not_passed_off_as_the_workspace(world, alice, session):
    report(world, session, used(90, of_gib=1000))
    disk = shown(world, session)
    assert (disk["used_bytes"], disk["free_bytes"], disk["size_enforced"]) == (None, 100 * GIB, False)
    assert told(alice)[0].title == "The workspace of “work” is on a disk that is 90% full"
    page = visit(world.signed_in(alice), session.get_absolute_url())
    assert ("Size not enforced" in page, "900 GiB" in page, "grow the workspace" in page) == (True, False, False)


def test_impossible_figures_and_silence_leave_the_last_reading(world, session):
    report(world, session, used(50, used_files=2**70, free_files=2**80))
    before = shown(world, session)
    assert before["percent"] == 50
    for disks in [None, *(DiskUsage(DiskUse(*figures)) for figures in [(0, 0), (-1, 5), (2**63, 1)])]:
        world.lab.pod_of(session).disks = disks
        sweep(world, hours=2)
    assert (shown(world, session), WorkspaceDisk.objects.get().failures) == (before, 4)


def test_a_silent_session_is_asked_less_and_less(world, session, asked):
    world.lab.pod_of(session).disks = None
    for _ in range(8):
        sweep(world, minutes=1)
    assert len(asked) == 4  # After 0, 1, 3 and 7 minutes.


def test_an_older_reading_never_replaces_a_newer(world, session):
    report(world, session, used(50))
    run = session.runs.get()
    readings.take_in({run: DiskUsage(used(95))}, {run.pk: {}}, asked_at=run.created_at)
    assert shown(world, session)["percent"] == 50


def test_a_hung_pod_and_a_bug_hold_up_no_other(world, alice, session, monkeypatch):
    hung, broken, released = world.start(alice), world.start(alice), Event()

    def disk_usage(ref, folders):
        if ref.workspace.session_id == broken.pk:
            raise KeyError
        if ref.workspace.session_id == hung.pk:
            released.wait(30)
        return DiskUsage(used(10))

    monkeypatch.setattr(world.lab, "disk_usage", disk_usage)
    monkeypatch.setattr(measuring, "MEASURING_SECONDS", 2)
    sweep(world)
    released.set()
    assert dict(WorkspaceDisk.objects.values_list("pk", "failures")) == {session.pk: 0, hung.pk: 1, broken.pk: 1}


def test_a_sweep_takes_new_sessions_and_then_the_most_overdue(world, alice, session, asked, monkeypatch):
    monkeypatch.setattr(measuring, "MOST_MEASURED", 1)
    sweep(world)
    second = world.start(alice)
    for _ in range(3):
        sweep(world, minutes=10)
    assert asked == [session.pk, second.pk, session.pk, second.pk]


def test_a_sweep_costs_the_same_however_many_sessions_fill_up(world, scene):
    def queries_for(count):
        for number in range(count):
            volume = scene.personal(scene.student, f"v{count}{number}")
            pod = world.lab.pod_of(world.start(scene.student, volumes=[volume]))
            pod.disks = DiskUsage(used(95), {volume.folder: used(10)})
        with CaptureQueriesContext(connection) as queries:
            measuring.measure(world.cluster.pk)
        return len(queries)

    assert queries_for(1) == queries_for(3)
    assert len(told(scene.student)) == 4


def test_a_full_volume_is_told_to_its_managers_and_shown_to_its_writers(world, alice, scene):
    volume = scene.of_group("data")
    scene.share(volume, scene.student, writable=True)
    scene.share(volume, alice)
    writer, reader = (world.start(person, volumes=[volume]) for person in (scene.student, alice))
    known = len(told(scene.student))

    report(world, reader, used(10), data=used(100))  # Which someone who cannot write could only be making up.
    assert shown(world, reader)["volumes"][0]["percent"] is None
    report(world, writer, used(10), data=used(92))
    assert [each.title for each in told(scene.lead)] == ["The volume “data” is 92% full"]
    assert len(told(scene.student)) == known

    assert "admins can also grow it" in visit(world.signed_in(scene.student), writer.get_absolute_url())
    assert "92% full" not in visit(world.signed_in(alice), reader.get_absolute_url())
    page = visit(world.signed_in(scene.lead), volume.get_absolute_url())
    assert ("9.2 GiB used" in page, "grow the volume" in page, page.flaws()) == (True, True, [])

    world.ask("pause", reader)
    assert shown(world, reader)["volumes"][0]["percent"] == 92
    VolumeShare.objects.filter(user=alice).delete()
    assert shown(world, reader)["volumes"][0]["percent"] is None


def test_a_full_registered_volume_is_told_to_super_admins(world, scene):
    volume = scene.registered(writable=True)
    report(world, world.start(scene.lead, volumes=[volume]), used(10), images=used(91, of_gib=5000))
    assert [each.title for each in told(world.admin)] == ["The volume “Images” is 91% full"]
    assert "4.4 TiB used" in visit(world.signed_in(world.admin), volume.get_absolute_url())
