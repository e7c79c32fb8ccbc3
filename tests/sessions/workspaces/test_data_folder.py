"""The data folder on a real disk that is full. tests/end_to_end/test_full_disk.py has a real database on one."""

import os
import sqlite3
from contextlib import closing

import pytest
from django.urls import reverse

from apps.audit import head
from apps.core import data_folder
from apps.core.data_folder import DiskFull
from apps.core.disk_room import Room
from apps.notifications.models import Notification
from apps.operations.doctor import stores as doctor
from apps.runtimes.protocol import Verdict
from apps.sessions.models import Job
from apps.sessions.services import job_output
from apps.sessions.workspaces.full_disk import WAITING
from tests.support.small_disk import small_disk
from tests.support.world import fresh, state

pytestmark = pytest.mark.embedded


@pytest.fixture
def disk(tmp_path, settings):
    with small_disk(tmp_path / "data", mib=4) as disk:
        settings.DATA_DIR = disk.path
        yield disk


@pytest.fixture
def reserve(monkeypatch):
    """The test's database is elsewhere, and has nothing set aside. Unless told otherwise, it needs none."""

    def need(count):
        monkeypatch.setattr(data_folder, "reserve_bytes", lambda _: count)

    need(0)
    return need


def test_what_is_queued_keeps_its_turn_says_why_and_starts_once_there_is_room(world, alice, disk, reserve):
    world.limit(max_concurrent_sessions=1)
    running = world.start(alice)
    job = Job.objects.get(pk=world.api(alice).post("/api/v1/jobs", {"command": ["train"]}).data["id"])
    disk.fill()

    world.ask("pause", running)
    with pytest.raises(DiskFull, match="resume a session"):
        world.create(alice)
    assert world.api(alice).post("/api/v1/jobs", {"command": ["train"], "session": running.pk}).status_code == 507
    world.advance(minutes=1)
    assert (state(running), state(job.session), fresh(job.session).reason) == ("paused", "queued", WAITING.reason)

    disk.empty()
    world.advance(seconds=15)
    assert fresh(job).state == "running"


def test_a_session_resumes_until_the_rest_of_the_reserve_is_needed_for_stopping(world, alice, disk, reserve):
    session = world.ask("pause", world.start(alice))
    disk.fill()
    assert state(world.ask("resume", session)) == "running"

    reserve(2**30)

    assert state(world.ask("pause", session)) == "paused"
    with pytest.raises(DiskFull, match="An admin has to make room"):
        world.ask("resume", session)


def test_a_long_log_does_not_take_the_rest_of_the_reserve_and_says_what_is_missing(world, alice, disk, reserve):
    job = Job.objects.get(pk=world.api(alice).post("/api/v1/jobs", {"command": ["train"]}).data["id"])
    world.settle()
    disk.fill()
    reserve(2**30)

    world.lab.pod_of(job.session).output += "x" * 10_000 + "result\n"
    world.lab.finish(job.session)
    world.advance(seconds=15)

    log = job_output.read_all(job)
    assert (fresh(job).state, "1,815 characters of output are missing" in log) == ("succeeded", True)
    assert log.endswith("xresult\n")


def test_with_postgresql_only_the_local_runtime_needs_the_disk(world, alice, disk, settings):
    settings.DATABASE_URL = "postgresql://db/gshare"
    (disk.path / "local").mkdir()
    disk.fill()

    assert state(world.start(alice)) == "running"


def test_admins_are_told_once_that_it_is_full_and_once_that_it_has_room(world, disk):
    def told():
        for _ in range(2):
            world.run_task("watch_disks")
        return list(Notification.objects.filter(user=world.admin).order_by("pk").values_list("title", flat=True))

    before = told()
    disk.fill()
    assert told() == [*before, "gShare's disk is full"]
    disk.empty()
    assert told() == [*before, "gShare's disk is full", "gShare's disk has room again"]


def test_doctor_says_full_also_when_only_inodes_have_run_out(disk):
    assert doctor.disk_room()[0].verdict is Verdict.OK
    for number in range(Room.at(disk.path).free_files):
        (disk.path / str(number)).touch()

    [check] = doctor.disk_room()

    assert (check.verdict, "is full: it has 4 MiB free, but only 0 inodes" in check.message) == (Verdict.FAILED, True)


def test_a_disk_that_sets_no_limit_on_inodes_is_not_full(monkeypatch):
    """CephFS counts the files that there are, and gives -1 for how many more fit."""
    cephfs = os.statvfs_result((2**22, 2**22, 10**6, 10**5, 10**5, 50_000, -1, -1, 0, 255))
    monkeypatch.setattr(os, "statvfs", lambda _: cephfs)

    assert data_folder.full_room() is None
    assert doctor.disk_room()[0].verdict is Verdict.OK


def test_a_page_that_finds_no_room_says_so(world, alice, disk, settings, client):
    settings.EMAIL_BACKEND, settings.EMAIL_FILE_PATH = "django.core.mail.backends.filebased.EmailBackend", disk.path
    alice.set_password("a password for tests")
    alice.save()
    disk.fill()
    client.raise_request_exception = False

    page = client.post(reverse("account_reset_password"), {"email": alice.email})

    assert (page.status_code, "disk is full" in page.text) == (507, True)


def test_the_audit_logs_head_moves_on(disk):
    head.keep(head.Head(9, "a" * 64))
    disk.fill(inodes=True)

    head.keep(head.Head(10, "b" * 64))

    assert head.kept() == (10, "b" * 64)


def test_sqlites_errors_are_recognised(disk):
    disk.fill()
    with closing(sqlite3.connect(disk.path / "other")) as database, pytest.raises(sqlite3.Error) as failure:
        database.execute("CREATE TABLE one (value)")

    assert data_folder.is_for_lack_of_room(failure.value)
    assert not data_folder.is_for_lack_of_room(sqlite3.OperationalError("database is locked"))
