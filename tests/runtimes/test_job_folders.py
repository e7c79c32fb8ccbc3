"""The shell around a job's command, with GNU's programs and with BusyBox's."""

import io
import os
import shutil
import signal
import subprocess
import tarfile
from datetime import UTC, datetime

import pytest

from apps.runtimes.job_folders import JobFolders
from apps.runtimes.jobs import JobSpec
from tests.support import needs
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

SENT_AT = datetime(2026, 3, 1, 12, tzinfo=UTC)


class Machine:
    def __init__(self, root, path):
        self.home, self.hub, self.path = root / "home", root / "hub", path
        self.home.mkdir()
        self.hub.mkdir()
        with tarfile.open(self.hub / "project.tar", "w") as archive:
            for name in ("train.sh", "data/small.txt", "config"):
                member = tarfile.TarInfo(name)
                member.size, member.mtime = len(name), SENT_AT.timestamp()
                archive.addfile(member, io.BytesIO(name.encode()))

    def start(self, script, *, job="job_1", attempt=1, directory="", **folders):
        folders = JobFolders(**{"project": "project.tar", "sent_at": SENT_AT, "output": f"out/{job}", **folders})
        spec = JobSpec(job, attempt, ("sh", "-ec", script), directory, folders)
        variables = {"PATH": self.path, "HOME": str(self.home), "TZ": "Asia/Seoul", **spec.environment}
        command = spec.argv_with_folders(str(self.hub))
        return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True, start_new_session=True)

    def run(self, script, **options):
        process = self.start(script, **options)
        printed, _ = process.communicate()
        return process.returncode, printed

    def outputs(self, job="job_1"):
        folder = self.hub / "out" / job
        found = [path for path in folder.rglob("*") if path.is_symlink() or path.is_file()]
        return {str(p.relative_to(folder)): f"-> {p.readlink()}" if p.is_symlink() else p.read_text() for p in found}


@pytest.fixture(params=["gnu", "busybox"])
def machine(request, tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    if request.param == "busybox" and not shutil.which("busybox"):
        needs.missing("needs busybox")
    for name in ["sh", "cat", "chmod", "cp", "find", "ln", "ls", "mkdir", "mv", "rm", "sleep", "tar", "touch"]:
        (tools / name).symlink_to(shutil.which("busybox" if request.param == "busybox" else name))
    return Machine(tmp_path, str(tools))


def test_what_a_job_writes_in_its_copy_joins_its_outputs_even_if_it_fails(machine):
    script = """
        cat data/small.txt
        mkdir -p "runs/a b" __pycache__ && echo new >"runs/a b/model" && echo more >>config && echo x >__pycache__/x
        echo old >downloaded && touch -t 200101010000 downloaded
        echo direct >"$GSHARE_OUTPUT/direct"
        until touch now && [ now -nt ../.gshare-workdir/job_1 ]; do :; done
        rm now && ln -s "runs/a b" latest
        exit 3
    """

    assert machine.run(script) == (3, "data/small.txt")

    assert machine.outputs() == {
        "runs/a b/model": "new\n",
        "config": "configmore\n",
        "downloaded": "old\n",
        "direct": "direct\n",
        "latest": "-> runs/a b",
    }
    assert [path.name for path in machine.home.iterdir()] == [".gshare-last-job-job_1-1"]


def test_a_folder_is_relative_to_the_copy_unless_it_names_the_home_folder(machine):
    assert machine.run("ls", directory="data") == (0, "small.txt\n")
    assert machine.run("ls", job="job_2", directory="~") == (0, "gshare-workdir\n")


def test_a_job_that_is_stopped_finds_its_checkpoint_in_its_next_attempt(machine):
    script = "trap 'echo saved >checkpoint; exit 143' TERM; touch ~/ready; while :; do sleep 0.05 || :; done"
    process = machine.start(script, may_begin_again=True)
    wait_for((machine.home / "ready").exists, what="the job to begin")

    os.killpg(process.pid, signal.SIGTERM)
    process.communicate()

    assert (process.returncode, machine.outputs()) == (143, {"checkpoint": "saved\n"})
    assert machine.run("cat checkpoint", attempt=2, may_begin_again=True) == (0, "saved\n")


def test_an_attempt_with_another_project_does_not_run_in_the_copy_that_the_last_one_left(machine):
    machine.run('echo old >config; rm -r "$GSHARE_OUTPUT"; touch "$GSHARE_OUTPUT"')
    shutil.copy(machine.hub / "project.tar", machine.hub / "fixed.tar")

    _, printed = machine.run("cat config", attempt=2, project="fixed.tar", output="out/again")

    assert printed.endswith("\nconfig")
    assert (machine.home / "gshare-workdir.before-job_1-2/config").read_text() == "old\n"


def test_what_lies_in_the_copys_place_is_moved_aside(machine):
    (machine.home / "gshare-workdir").mkdir()
    (machine.home / "gshare-workdir/notes").write_text("mine")

    _, printed = machine.run("true")

    assert "is now at ~/gshare-workdir.before-job_1-1" in printed
    assert (machine.home / "gshare-workdir.before-job_1-1/notes").read_text() == "mine"


def test_a_job_whose_files_cannot_be_kept_does_not_succeed_and_leaves_them(machine):
    exit_code, printed = machine.run('echo x >model; rm -r "$GSHARE_OUTPUT"; touch "$GSHARE_OUTPUT"')

    assert (exit_code, "could be copied to its outputs" in printed) == (74, True)
    assert (machine.home / "gshare-workdir/model").exists()


def test_a_job_that_fails_and_cannot_keep_its_files_says_both(machine):
    exit_code, printed = machine.run('echo x >model; rm -r "$GSHARE_OUTPUT"; touch "$GSHARE_OUTPUT"; exit 3')

    assert (exit_code, "the command itself exited with code 3" in printed) == (74, True)


def test_jobs_have_what_the_setup_made_and_do_not_share_what_they_add(machine):
    setup = """
        echo 'echo a tool' >"$GSHARE_SETUP/bin/tool" && chmod +x "$GSHARE_SETUP/bin/tool"
        mkdir results && echo fetched >data/large.txt
    """
    assert machine.run(setup, job="job_0", setup="setup", is_setup=True, output="") == (0, "")
    shutil.rmtree(machine.home)
    machine.home.mkdir()

    for job in ("job_1", "job_2"):
        script = "tool; cat data/large.txt data/small.txt; ls results; touch results/$GSHARE_JOB_ID"
        assert machine.run(script, job=job, setup="setup") == (0, "a tool\nfetched\ndata/small.txt")
        assert machine.outputs(job) == {f"results/{job}": ""}


def test_a_failed_setup_leaves_nothing(machine):
    assert machine.run("exit 2", setup="setup", is_setup=True, output="") == (2, "")
    assert not (machine.hub / "setup").exists()


def test_a_job_is_told_where_its_inputs_are(machine):
    _, printed = machine.run('echo "$GSHARE_INPUT $GSHARE_INPUTS $PWD"', project="", inputs=("a/1", "b/2"))

    hub = machine.hub
    assert printed == f"{hub}/a/1 {hub}/a/1:{hub}/b/2 {machine.home}\n"
