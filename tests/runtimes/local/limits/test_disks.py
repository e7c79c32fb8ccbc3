"""Real writers on a real disk. Sizes are shrunk, so that a GiB is 16 MiB here."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from apps.runtimes import folder_sizes
from apps.runtimes.breaches import MIB, Limit
from apps.runtimes.local import daemons
from apps.runtimes.local.limits import caps, disk
from apps.runtimes.local.limits.writes import Writes
from apps.runtimes.protocol import Phase
from apps.runtimes.volumes import VolumeRef
from tests.runtimes.contract import new_job, new_volume, run_job, wait_until_ready
from tests.runtimes.local.support import home_of, wait_until_ended
from tests.support.small_disk import small_disk
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

UNTIL_GO = "until [ -e go ]; do sleep 0.1; done"


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(caps, "GIB", 16 * MIB)


@pytest.fixture
def small_root(root):
    with small_disk(root, mib=3072):
        yield root


def fill(path, mib):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, mib * MIB)


def counted(runtime, spec, folder=""):
    return wait_for(lambda: runtime.folder_sizes(spec.ref, [folder]), what="a count")[folder].used_bytes


def test_a_fast_writer_that_ignores_the_stop_is_ended_before_the_disk_is_full(small_root, runtime, make_spec):
    spec = make_spec(memory_mib=8192, job=new_job("trap '' TERM; sleep 1; dd if=/dev/zero of=big bs=4M"))

    status, printed = run_job(runtime, spec)

    assert [(breach.limit, breach.ends_run) for breach in status.breaches] == [(Limit.DISK, True)]
    assert "more than its size of 16 MiB. Resume the session to delete files, or grow it to" in printed
    assert "No space left" not in printed
    assert (home_of(small_root, spec) / "big").stat().st_size > 80 * MIB


def test_one_call_cannot_reserve_the_disk(small_root, runtime, make_spec):
    holes = "truncate -s 8G holes; fallocate --punch-hole -l 8G holes && echo punched"
    refused = "for size in 2800M 4G; do fallocate -l $size big; done"
    script = f"{holes}; {refused}; sleep 1; fallocate --posix -l 2800M big"
    spec = make_spec(memory_mib=8192, job=new_job(script))

    status, printed = run_job(runtime, spec)

    assert (printed.count("punched"), printed.count("Operation not supported")) == (1, 2)
    assert [breach.limit for breach in status.breaches] == [Limit.DISK]
    assert (home_of(small_root, spec) / "big").stat().st_size < 2048 * MIB


@pytest.mark.parametrize(
    ("writing", "named"),
    [
        ("for n in $(seq 200); do head -c 1M /dev/zero >$n; done", "Its workspace holds"),
        ("fallocate -l 200M big", "Its workspace holds"),
        ("exec 3>big; rm big; head -c 200M /dev/zero >&3", "Its workspace holds"),
        ("head -c 200M /dev/zero >/tmp/big", "Its /tmp held"),
    ],
)
def test_however_it_is_written_it_counts_and_the_run_may_save(runtime, make_spec, root, writing, named):
    spec = make_spec(job=new_job(f"trap 'touch saved; exit' TERM; {UNTIL_GO}; {writing}; sleep 600 & wait"))
    runtime.apply(spec)
    counted(runtime, spec), counted(runtime, spec, "/tmp")
    (home_of(root, spec) / "go").touch()

    status = wait_until_ended(runtime, spec.ref)

    assert (status.exit_code, status.reason.startswith(named)) == (None, True)
    assert (home_of(root, spec) / "saved").exists()


def test_what_a_run_takes_before_its_first_count_is_its_own(small_root, runtime, make_spec, monkeypatch):
    spec, start = make_spec(job=new_job("sleep 600")), daemons.start

    def write_and_start(*arguments, **options):
        fill(home_of(small_root, spec) / "big", 200)
        return start(*arguments, **options)

    monkeypatch.setattr(daemons, "start", write_and_start)
    runtime.apply(spec)

    assert wait_until_ended(runtime, spec.ref).reason.startswith("Its workspace holds 200 MiB")


def test_a_workspace_that_is_over_its_size_opens_whole_and_can_grow_while_it_runs(runtime, make_spec, root):
    script = f"cat old >/dev/null; echo note >new; {UNTIL_GO}; head -c 100M /dev/zero >more; sleep 1; rm old"
    spec = make_spec(job=new_job(script))
    fill(home_of(root, spec) / "old", 300)
    runtime.apply(spec)
    assert counted(runtime, spec) >= 300 * MIB

    assert runtime.workspace_class(spec.ref.workspace).expandable
    assert runtime.expand_workspace(spec.ref.workspace, 64)
    (home_of(root, spec) / "go").touch()

    status = wait_until_ended(runtime, spec.ref)
    assert (status.exit_code, status.breaches) == (0, ())


@pytest.mark.parametrize(
    "writing",
    [
        "while :; do head -c 4M /dev/zero; sleep 0.05; done >volumes/data/big",
        "n=0; while n=$((n+1)); do head -c 8M /dev/zero >volumes/data/$n; sleep 0.04; done",
    ],
)
def test_of_a_volumes_writers_only_the_one_that_fills_it_is_stopped(runtime, make_spec, writing):
    volume = new_volume(runtime)
    logging = "while echo step; do head -c 1M /dev/zero >checkpoint; sleep 0.1; done >volumes/data/log"
    logger = make_spec(volumes=(volume,), job=new_job(logging))
    reader = make_spec(volumes=(replace(volume, read_only=True),), job=new_job("sleep 600"))
    filler = make_spec(volumes=(volume,), job=new_job(writing), time_limit_seconds=80)
    for spec in (logger, reader, filler):
        runtime.apply(spec)
        wait_until_ready(runtime, spec.ref)

    assert wait_until_ended(runtime, filler.ref).reason.startswith("The volume at ~/volumes/data holds")

    wait_for(lambda: counted(runtime, logger, "data") > 80 * MIB, what="the other writer's warden to see it")
    for spec in (logger, reader):
        assert (runtime.inspect(spec.ref).phase, runtime.inspect(spec.ref).breaches) == (Phase.READY, ())


def test_a_volume_grows_for_the_runs_that_have_it(runtime, make_spec, root):
    volume = new_volume(runtime)
    spec = make_spec(volumes=(volume,), job=new_job(f"{UNTIL_GO}; head -c 100M /dev/zero >volumes/data/a; sleep 1"))
    runtime.apply(spec)

    assert runtime.expand_volume(VolumeRef("group", volume.volume_id), 10)
    (home_of(root, spec) / "go").touch()

    assert wait_until_ended(runtime, spec.ref).exit_code == 0


def count_of(path, seconds=60):
    stdin = folder_sizes.script_input([str(path), str(path / "missing")], seconds=seconds)
    printed = subprocess.check_output([sys.executable, *folder_sizes.PYTHON_ARGUMENTS], input=stdin)
    [count] = folder_sizes.parse(printed, ["", "missing"]).values()
    return count


def test_a_count_follows_no_link_and_takes_a_file_once(tmp_path):
    fill(tmp_path / "outside/large", 50)
    fill(tmp_path / "home/a/b/file", 10)
    (tmp_path / "home/link").symlink_to(tmp_path / "outside")
    (tmp_path / "home/again").hardlink_to(tmp_path / "home/a/b/file")
    with (tmp_path / "home/sparse").open("wb") as file:
        file.truncate(2**40)

    found = count_of(tmp_path / "home")

    assert (found.used_bytes // MIB, found.is_whole) == (10, True)
    assert not count_of(tmp_path / "home", seconds=0).is_whole


def test_what_a_count_had_no_time_for_is_not_held_against_the_run(tmp_path, monkeypatch):
    fill(tmp_path / "old", 100)
    folder = replace(caps.Folder.at(tmp_path, 1, "ses_1"), began_at=(tmp_path / "old").stat().st_ctime + 1)
    watch, writes = disk.FolderWatch("", folder), Writes({"": folder.path})

    def has_counted(least):
        watch.advance(writes)
        return watch.used is not None and watch.used >= least

    monkeypatch.setattr(disk, "COUNT_SECONDS", 0)
    wait_for(lambda: has_counted(0))
    monkeypatch.setattr(disk, "COUNT_SECONDS", 300)
    writes.seen[""] += 200 * MIB  # In files that it has deleted again.
    wait_for(lambda: has_counted(100 * MIB))

    assert watch.charged == 0


def test_a_job_that_has_ended_is_counted_as_it_left_its_workspace(root, runtime, make_spec):
    spec = make_spec(job=new_job("true"))
    runtime.apply(spec)
    wait_until_ended(runtime, spec.ref)
    before = counted(runtime, spec)

    (home_of(root, spec) / "last").write_bytes(os.urandom(4 * MIB))  # Later than any count of its warden's.

    assert counted(runtime, spec) >= before + 4 * MIB
