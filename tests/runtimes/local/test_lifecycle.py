"""Starting exactly once and ending completely, whatever is killed along the way."""

import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from apps.runtimes.local import processes
from apps.runtimes.local.run_folder import Launch, RunFolder, State
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.protocol import Phase
from tests.runtimes.contract import new_job, run_job, start, stop, wait_until_ready
from tests.runtimes.local.support import (
    both_ways,
    home_of,
    process_known_inside_as,
    running,
    terminal,
    wait_until_ended,
)
from tests.support.jupyter import call, run_code
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

# A server that applies a spec, and whose whole process group is killed just before or after it spawns.
DOOMED_SERVER = """
import os, pickle, signal, subprocess, sys
from apps.runtimes.local.runtime import LocalRuntime

root, spec, spawns = pickle.load(sys.stdin.buffer)
spawn = subprocess.Popen

def spawn_and_die(*arguments, **options):
    if spawns:
        spawn(*arguments, **options)
    os.killpg(0, signal.SIGKILL)

subprocess.Popen = spawn_and_die
LocalRuntime(root).apply(spec)
"""

# Saving takes a while, prints, and needs a child process, so a hang-up or a stray signal spoils it.
JOB = """
import os, pathlib, signal, subprocess, sys, time

def begin(name):
    def save(*_):
        subprocess.run(["sleep", "1.5"], check=True)
        while os.path.exists("hold"):
            time.sleep(0.05)
        print("saving", flush=True)
        with open(f"{name}.saved", "a") as file:
            file.write("once")
        os._exit(0)

    signal.signal(signal.SIGTERM, signal.SIG_IGN if name == "stubborn" else save)
    pathlib.Path(f"{name}.draft").write_text(str(os.getpid()))
    os.rename(f"{name}.draft", f"{name}.pid")

if __name__ == "__main__":
    begin(sys.argv[1])
    time.sleep(600)
"""


class Session:
    def __init__(self, runtime, root, spec):
        self.root, self.spec = root, spec
        self.ref = spec.ref
        self.url = start(runtime, spec)
        self.home = home_of(root, spec)
        (self.home / "job.py").write_text(JOB)

    def run(self, code):
        run_code(self.url, self.spec.secret, code, keep_kernel=True)

    def start_daemon(self, name):
        """Leave a job with no parent, terminal or environment to tell whose it is."""
        command = ["/bin/sh", "-c", f'"$0" job.py {name} > /dev/null 2>&1 &', sys.executable]
        self.run(f"import subprocess; subprocess.run({command}, env={{}}, start_new_session=True)")
        return self.job(name)

    def start_in_kernel(self, name):
        self.run(f"import job; job.begin({name!r})")
        return self.job(name)

    def job(self, name):
        path = self.home / f"{name}.pid"
        wait_for(path.exists, what=f"the job {name} to start")
        return process_known_inside_as(int(path.read_text()), self.root, self.spec)

    def saved(self):
        return {path.stem for path in self.home.glob("*.saved") if path.read_text() == "once"}

    def processes(self):
        return processes.with_descendants(running("supervisor", self.spec))


@pytest.fixture
def open_session(runtime, root, make_spec):
    return lambda **overrides: Session(runtime, root, make_spec(**overrides))


@pytest.fixture
def make_abandoned_run(root, make_spec):
    """Lay out the files of a run as a restart of the machine leaves them."""

    def make(state):
        spec = make_spec()
        run = RunFolder(root / "runs" / spec.ref.run_id)
        run.path.parent.mkdir(parents=True)
        run.create(Launch(str(home_of(root, spec)), grace_seconds=0))
        run.write_state(state)
        return spec, run

    return make


def test_racing_callers_start_one_workload_and_are_left_with_no_child(root, runtime, make_spec):
    spec = make_spec()
    children = set(psutil.Process().children())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: LocalRuntime(root).apply(spec), range(8)))

    assert len(running("supervisor", spec)) == 1
    assert set(psutil.Process().children()) <= children
    stop(runtime, spec.ref, timeout=30)
    assert running("lab", spec) == []


@pytest.mark.parametrize("spawns", [False, True], ids=["before spawning", "after spawning"])
def test_a_start_cut_short_by_killing_the_server_ends_in_one_workload(root, runtime, make_spec, spawns):
    spec = make_spec()
    server = subprocess.run(
        [sys.executable, "-c", DOOMED_SERVER],
        input=pickle.dumps((root, spec, spawns)),
        start_new_session=True,
    )
    assert server.returncode == -signal.SIGKILL
    assert (runtime.inspect(spec.ref) is not None) == spawns

    runtime.apply(spec)

    wait_until_ready(runtime, spec.ref)
    assert len(running("supervisor", spec)) == len(running("lab", spec)) == 1


@both_ways
def test_every_kind_of_job_gets_to_save_and_the_stop_ends_when_they_have(runtime, open_session):
    session = open_session(grace_seconds=300)
    session.start_in_kernel("kernel")
    session.start_daemon("daemon")
    session.run("import threading; threading.Timer(0, get_ipython().system, ['python job.py cell; true']).start()")
    with terminal(session.url, session.spec.secret) as type_line:
        type_line("nohup python job.py nohup &")
        type_line("python job.py suspended &")
        type_line("python job.py foreground")
        for name in ("cell", "nohup", "foreground"):
            session.job(name)
        session.job("suspended").suspend()
    everything = session.processes()
    (hold := session.home / "hold").touch()

    runtime.remove(session.ref)

    assert runtime.inspect(session.ref).phase is Phase.READY
    hold.unlink()
    stop(runtime, session.ref, timeout=40)
    assert session.saved() == {"kernel", "daemon", "cell", "nohup", "suspended", "foreground"}
    wait_for(lambda: not processes.alive(everything), timeout=30, what="the supervisor to exit")


def test_a_crash_of_jupyterlab_ends_the_run_and_force_cuts_its_grace_period_short(runtime, open_session):
    session = open_session(grace_seconds=300)
    session.start_in_kernel("kernel")
    stubborn = session.start_daemon("stubborn")
    [app] = running("lab", session.spec)
    before = datetime.now(UTC)

    app.kill()

    status = wait_until_ended(runtime, session.ref)
    assert status.reason == "JupyterLab was killed by signal 9."
    assert before <= status.ended_at <= datetime.now(UTC)
    wait_for(lambda: session.saved() == {"kernel"}, timeout=30, what="the kernel to save")
    runtime.remove(session.ref)
    assert runtime.inspect(session.ref) == status
    assert processes.alive([stubborn])

    stop(runtime, session.ref, force=True, timeout=30)
    assert not processes.alive([stubborn])


def test_a_run_shut_down_from_inside_ends_for_good_once_the_grace_period_is_over(runtime, open_session):
    session = open_session(grace_seconds=2)
    stubborn = session.start_daemon("stubborn")

    call("POST", session.url, session.spec.secret, "api/shutdown").raise_for_status()

    status = wait_until_ended(runtime, session.ref)
    assert status.reason == "JupyterLab was shut down from inside the session."
    wait_for(lambda: not session.processes(), timeout=30, what="the supervisor to exit")
    assert not processes.alive([stubborn])
    assert datetime.now(UTC) - status.ended_at >= timedelta(seconds=2)
    runtime.apply(session.spec)
    assert runtime.inspect(session.ref) == status


@both_ways
def test_what_outlives_a_killed_supervisor_still_gets_to_save_and_is_ended(root, runtime, open_session, is_sandboxed):
    session = open_session(grace_seconds=300)
    daemon = session.start_daemon("daemon")
    run = RunFolder(root / "runs" / session.ref.run_id)
    if not is_sandboxed:
        wait_for(lambda: daemon.pid in dict(run.read_state().processes), what="the next heartbeat")
    everything = session.processes()
    [supervisor] = running("supervisor", session.spec)

    supervisor.kill()

    status = wait_until_ended(runtime, session.ref)
    assert status.ended_at is None
    assert status.alive_at == datetime.fromtimestamp(run.read_state().heartbeat_at, UTC)
    everything.add(session.start_in_kernel("kernel"))
    runtime.remove(session.ref)
    assert runtime.inspect(session.ref) == status
    stop(runtime, session.ref, timeout=40)
    assert session.saved() == {"daemon", "kernel"}
    assert not processes.alive(everything)


@pytest.mark.parametrize("is_recycled", [True, False], ids=["recycled", "the same process"])
def test_a_recorded_process_id_is_signalled_only_if_not_recycled(runtime, make_abandoned_run, is_recycled):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        started_at = psutil.Process(process.pid).create_time() - (3600 if is_recycled else 0)
        spec, _ = make_abandoned_run(State(app_pid=process.pid, processes=[(process.pid, started_at)]))

        stop(runtime, spec.ref)

        assert (process.poll() is None) == is_recycled


def test_a_process_that_was_never_recorded_is_found_by_its_environment(runtime, make_abandoned_run):
    spec, _ = make_abandoned_run(State())
    env = os.environ | {processes.RUN_VARIABLE: spec.ref.run_id}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as process:
        os.write(process.stdin.fileno(), b"running\n")
        process.stdout.readline()

        stop(runtime, spec.ref)

        assert process.poll() is not None


def test_a_state_file_emptied_by_a_power_cut_reads_as_ended_with_no_times(runtime, make_abandoned_run):
    spec, run = make_abandoned_run(State())
    (run.path / "state.json").write_text("")

    status = runtime.inspect(spec.ref)

    assert (status.phase, status.alive_at, status.ended_at) == (Phase.ENDED, None, None)


def test_a_start_that_fails_ends_with_the_cause_in_the_log(runtime, make_spec):
    spec = make_spec(environment={"A=B": "No variable can have this name."})

    runtime.apply(spec)

    assert "exit code 1" in wait_until_ended(runtime, spec.ref).reason
    wait_for(lambda: "variable name" in runtime.logs(spec.ref, max_bytes=500), what="the error in the log")


def test_a_sandbox_that_has_broken_runs_nothing_and_is_not_blamed_on_the_job(runtime, make_spec, tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: out of order' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    run_job(runtime, make_spec(job=new_job("true")))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    status, printed = run_job(runtime, make_spec(job=new_job("echo begun")))

    assert (status.exit_code, status.started_at, printed) == (None, None, "bwrap: out of order\n")
    assert status.reason == "Its sandbox could not be set up. Its log may say why."
