"""Each limit twice: held by this machine's cgroups, and by measuring, as for a user who can make none."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest

from apps.runtimes.breaches import GIB, Limit
from apps.runtimes.local.limits import caps, cgroups, scopes
from apps.runtimes.local.limits.keeper import WARDEN_GONE
from apps.runtimes.protocol import Phase
from tests.runtimes.contract import new_job, run_job, start, stop, wait_until_ready
from tests.runtimes.local.support import running, wait_until_ended
from tests.support import needs
from tests.support.jupyter import run_code
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

HOG = "import time; held = b'x' * ({mib} * 2**20); time.sleep({seconds})"
HIDE_CGROUPS = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/fs/cgroup && exec "$@"', "sh"]


def limits_check(runtime):
    return next(check for check in runtime.probe().checks if check.name == "Limits").message


@pytest.fixture
def in_cgroups(runtime):
    if "measuring" in limits_check(runtime):
        needs.missing("this user can make no cgroups")


@pytest.fixture
def measured(monkeypatch):
    prefix = [] if subprocess.run([*HIDE_CGROUPS, "true"], capture_output=True).returncode else HIDE_CGROUPS
    monkeypatch.setattr(scopes, "prefix", lambda *_: prefix)


@pytest.fixture(params=["in_cgroups", "measured"])
def way(request):
    request.getfixturevalue(request.param)
    return request.param


def python(code):
    return new_job('exec python -c "$1"', code)


def test_a_job_that_passes_its_memory_is_stopped_and_told_why(way, runtime, make_spec):
    status, printed = run_job(runtime, make_spec(memory_mib=256, job=python(HOG.format(mib=300, seconds=60))))

    assert (status.exit_code, status.breaches[0].limit, status.breaches[0].needed_mib > 256) == (
        137,
        Limit.MEMORY,
        True,
    )
    assert f"[gShare: {status.breaches[0].text}]" in printed
    assert "256 MiB" in printed


def test_files_in_dev_shm_are_memory_and_a_mapped_one_counts_once(way, runtime, make_spec):
    mapped = "import mmap, time; f = open('/dev/shm/a', 'r+'); m = mmap.mmap(f.fileno(), 0); m[::4096]; time.sleep(1)"
    script = 'head -c 120M /dev/zero >/dev/shm/a; python -c "$1" && echo fits; python -c "$2"'

    job = new_job(script, mapped, HOG.format(mib=150, seconds=60))
    status, printed = run_job(runtime, make_spec(memory_mib=256, job=job))

    assert (status.exit_code, "fits\n" in printed, status.breaches[0].limit) == (137, True, Limit.MEMORY)


def test_what_forks_share_counts_once(measured, runtime, make_spec):
    code = "import os, time; held = b'x' * (120 * 2**20); os.fork(); os.fork(); time.sleep(1)"
    status, _ = run_job(runtime, make_spec(memory_mib=256, job=python(code)))
    assert (status.exit_code, status.breaches) == (0, ())


def test_workers_that_are_each_smaller_than_jupyterlab_go_before_it(way, runtime, make_spec):
    spec = make_spec(memory_mib=400)
    url = start(runtime, spec)
    worker = "import time; time.sleep(2); " + HOG.format(mib=30, seconds=600)
    code = f"import subprocess, sys\nfor _ in range(12): subprocess.Popen([sys.executable, '-S', '-c', {worker!r}])"

    run_code(url, spec.secret, code, keep_kernel=True)
    wait_for(lambda: runtime.inspect(spec.ref).breaches, what="a breach")

    wait_for(lambda: "[gShare: " in runtime.logs(spec.ref, max_bytes=10_000), what="a line in its log")
    assert (runtime.inspect(spec.ref).phase, runtime.inspect(spec.ref).reason) == (Phase.READY, "")


def test_a_run_has_only_so_many_processes(way, runtime, make_spec, monkeypatch):
    monkeypatch.setattr(caps, "MOST_TASKS", 40)
    code = """
import subprocess
started = []
try:
    for _ in range(80):
        started.append(subprocess.Popen(["sleep", "60"]))
except BlockingIOError:
    print("refused")
else:
    print(started[0].wait())
"""
    status, printed = run_job(runtime, make_spec(job=python(code)))

    assert (status.exit_code, status.breaches[0].limit) == (0, Limit.PROCESSES)
    assert ("refused\n" if way == "in_cgroups" else "-9\n") in printed


def test_cgroups_carry_the_runs_weight_and_go_with_it(in_cgroups, runtime, make_spec, root):
    spec = make_spec(cpu_millis=4000, job=new_job("sleep 600"))
    runtime.apply(spec)
    wait_until_ready(runtime, spec.ref)
    made = caps.LimitFiles(root / "runs" / spec.ref.run_id).read_cgroups()
    weights = [file.read_text() for path in made for name in ("cpu.shares", "cpu.weight") for file in path.glob(name)]
    assert weights in (["4096\n"], ["400\n"])

    [supervisor] = running("supervisor", spec)
    assert not any(str(supervisor.pid) in (path / "cgroup.procs").read_text().split() for path in made)
    supervisor.kill()
    stop(runtime, spec.ref, force=True)

    assert [path for path in made if path.exists()] == []


def test_without_cgroups_a_run_that_crowds_a_busy_machine_loses_priority(measured, runtime, make_spec):
    assert "Held by measuring four times a second: memory, processes, CPU weight." in limits_check(runtime)
    code = f"""
import os
before = os.getpriority(os.PRIO_PROCESS, 0)
for _ in range({os.cpu_count() + 1}):
    if not os.fork():
        break
while os.getpriority(os.PRIO_PROCESS, 0) == before < 19:
    pass
"""
    status, _ = run_job(runtime, make_spec(cpu_millis=500, job=python(code), time_limit_seconds=60))
    assert status.exit_code == 0


def test_a_run_whose_warden_is_gone_does_not_go_on_without_limits(runtime, make_spec):
    spec = make_spec(job=new_job("sleep 600"))
    runtime.apply(spec)
    [warden] = wait_for(lambda: running("limits.warden", spec), what="the warden")
    assert warden not in psutil.Process(running("supervisor", spec)[0].pid).children(recursive=True)

    warden.kill()

    assert wait_until_ended(runtime, spec.ref).reason == WARDEN_GONE


def test_in_a_scope_of_v2_the_supervisor_steps_aside_and_the_run_gets_what_is_delegated(tmp_path):
    """Plain files stand in for the kernel's."""
    scope, proc = tmp_path / "cg roup/user.slice/gshare-run_A.scope", tmp_path / "proc"
    scope.mkdir(parents=True)
    proc.mkdir()
    (proc / "cgroup").write_text("0::/user.slice/gshare-run_A.scope\n")
    (proc / "mountinfo").write_text(
        f"35 24 0:30 / {tmp_path}/cg\\040roup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
    )
    (scope / "cgroup.procs").write_text("41\n")
    (scope / "cgroup.controllers").write_text("io memory pids\n")

    made = cgroups.Cgroups.make("run_A", caps.Caps(GIB, 2000), proc=proc)

    assert (made.version, list(made.folders)) == (2, ["memory", "pids"])
    assert {str(file.relative_to(scope)): file.read_text() for file in scope.glob("*/*")} == {
        "supervisor/cgroup.procs": "41",
        "gshare-run_A/memory.max": str(GIB),
        "gshare-run_A/memory.swap.max": "0",
        "gshare-run_A/pids.max": "4096",
    }
    assert (scope / "cgroup.subtree_control").read_text() == "+memory +pids"
    (scope / "gshare-run_A/memory.events").write_text("max 9\noom 3\noom_kill 2\n")
    assert made.memory_kills() == 2


@pytest.mark.parametrize("answers", [True, False])
def test_a_scope_is_used_only_if_systemd_gives_one(tmp_path, monkeypatch, answers):
    (program := tmp_path / "systemd-run").write_text(f"#!/bin/sh\nexit {int(not answers)}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    for mark in ("V2_MARK", "SYSTEMD_MARK"):
        monkeypatch.setattr(scopes, mark, Path("/"))

    prefix = scopes.prefix("run_A", 2000)

    wanted = {"--scope", "--unit=gshare-run_A.scope", "--property=Delegate=yes", "--property=CPUWeight=200"}
    assert wanted <= set(prefix) if answers else prefix == []
