"""A disk with neither a byte nor an inode left."""

import os
from resource import RLIMIT_FSIZE

import pytest
from ulid import ULID

from apps.runtimes.jobs import JobSpec
from apps.runtimes.local import job_output
from apps.runtimes.protocol import Unavailable
from tests.runtimes.contract import start, stop
from tests.runtimes.local.support import home_of, running, wait_until_ended
from tests.support.jupyter import call
from tests.support.small_disk import small_disk
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk", mib=16) as disk:
        yield disk


@pytest.fixture
def root(disk):
    return disk.path / "local"


@pytest.fixture
def make_job(make_spec):
    return lambda script: make_spec(job=JobSpec(f"job_{ULID()}", 1, ("sh", "-c", script)))


def begin(runtime, root, spec):
    runtime.apply(spec)
    wait_for((home_of(root, spec) / "begun").exists)


def test_a_job_that_ends_has_its_exit_code_and_its_last_words(disk, root, runtime, make_job):
    spec = make_job("touch begun; while test -e begun; do sleep 0.1; done; echo result")
    begin(runtime, root, spec)
    disk.fill(inodes=True)

    (home_of(root, spec) / "begun").rename(home_of(root, spec) / "over")

    status = wait_until_ended(runtime, spec.ref)
    assert (status.exit_code, status.reason) == (0, "The command exited with code 0.")
    output = runtime.output(spec.ref)
    assert (output.text, runtime.output(spec.ref, after=output.cursor).text) == ("result\n", "")


def test_a_supervisor_that_cannot_even_overwrite_waits_to_record_the_end(root, runtime, make_job):
    spec = make_job("touch begun; while test -e begun; do sleep 0.1; done")
    begin(runtime, root, spec)
    [supervisor] = running("supervisor", spec)
    _, most = supervisor.rlimit(RLIMIT_FSIZE)
    supervisor.rlimit(RLIMIT_FSIZE, (0, most))  # Its writes fail as on a full file system that copies on write.

    (home_of(root, spec) / "begun").unlink()
    wait_for(lambda: not supervisor.children(), what="the job to end")
    writes = supervisor.io_counters().write_count
    wait_for(lambda: supervisor.io_counters().write_count > writes + 10, what="the supervisor to try again")
    assert not runtime.inspect(spec.ref).is_over
    supervisor.rlimit(RLIMIT_FSIZE, (most, most))

    assert wait_until_ended(runtime, spec.ref).exit_code == 0


@pytest.mark.parametrize("how", ["gently", "by force", "by its time limit", "without its supervisor"])
def test_a_job_can_be_stopped(disk, root, runtime, make_job, how):
    spec = make_job("touch begun; sleep 600")
    begin(runtime, root, spec)
    disk.fill(inodes=True)

    if how == "by its time limit":
        runtime.set_time_limit(spec.ref, 0)
        assert wait_until_ended(runtime, spec.ref).timed_out
    elif how == "without its supervisor":
        running("supervisor", spec)[0].kill()
    stop(runtime, spec.ref, force=how == "by force", timeout=30)

    assert runtime.inspect(spec.ref) is None


def test_no_job_starts_but_a_session_does_and_deletes_files_for_good(disk, root, runtime, make_spec, make_job):
    spec = make_spec()
    (home_of(root, spec) / "data").mkdir(parents=True)
    (home_of(root, spec) / "data/large").write_bytes(bytes(4 * 2**20))
    runtime.observe()
    disk.fill(inodes=True)

    with pytest.raises(Unavailable, match="disk is full"):
        runtime.apply(make_job("true"))
    call("DELETE", start(runtime, spec), spec.secret, "api/contents/data").raise_for_status()

    assert os.statvfs(root).f_bavail * os.statvfs(root).f_frsize >= 4 * 2**20


def test_output_waits_for_room_and_what_could_not_wait_is_counted(disk):
    recorder, line = job_output.Recorder(folder := disk.path / "output"), b"%015d\n"
    disk.fill()
    recorder.write(b"".join(line % number for number in range(2**16 + 10)))
    disk.empty()

    recorder.write()

    lines = job_output.read(folder, "", is_final=False).text.splitlines()
    assert lines[1:3] == ["[gShare: the disk was full, so 160 bytes of output are missing here.]", f"{10:015}"]
    assert (len(lines), recorder.give_up()) == (2**16 + 2, "")
