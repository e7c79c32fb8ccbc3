"""Real processes, on a stand-in for the driver."""

import os
from datetime import UTC, datetime

import psutil
import pytest

from apps.runtimes.live import CardSample
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.protocol import Workload
from apps.runtimes.usage import CardUsage, GpuUse, PodName
from tests.runtimes.contract import start
from tests.runtimes.local.support import both_ways, process_known_inside_as
from tests.support.jupyter import run_code
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

GIB = 2**30
NO_SUCH_PID = 2**22 + 1  # Above Linux's limit.
# A daemon that drops the run's mark, uses over half a second of CPU and then waits.
DAEMON = """
import subprocess, sys
work = "import time\\nwhile time.process_time() < 0.6: pass\\nprint(flush=True)\\ntime.sleep(600)"
daemon = subprocess.Popen([sys.executable, "-c", work], env={}, stdout=subprocess.PIPE, start_new_session=True)
daemon.stdout.readline()
print(daemon.pid)
"""


@both_ways
def test_a_run_is_charged_with_its_own_processes_and_no_others(root, runtime, make_spec, install_driver):
    spec = make_spec()
    url, workload = start(runtime, spec), Workload(spec.ref, spec.node, ("GPU-aa11",))

    def cpu_seconds():
        return runtime.host_usage([workload]).runs[spec.ref.run_id].cpu_counter.seconds

    def cards(*pids):
        install_driver(pids=pids)
        return runtime.gpu_usage([workload], since=datetime.now(UTC)).cards

    before = cpu_seconds()
    daemon = process_known_inside_as(int(run_code(url, spec.secret, DAEMON, keep_kernel=True)), root, spec).pid
    with_daemon = cpu_seconds()
    assert with_daemon >= before + 0.5

    users = {workload.pod: GpuUse(70, GIB), PodName("", "other processes"): GpuUse(0, 2 * GIB)}
    assert cards(daemon, os.getpid()) == {
        "GPU-aa11": CardUsage(65, 3 * GIB, users, lists_users=True),
        "GPU-cc33": CardUsage(0, 0, lists_users=True),
        "GPU-cc44": CardUsage(None),
    }
    assert cards(NO_SUCH_PID, daemon)["GPU-aa11"] == CardUsage(65, 3 * GIB, {workload.pod: GpuUse(0, 2 * GIB)})

    assert runtime.card_samples(spec.ref, ["GPU-aa11", "GPU-bb22", "GPU-cc33", "GPU-cc44"]) == (
        CardSample("GPU-aa11", 0, 2 * GIB, temperature_celsius=60),
        CardSample("GPU-cc33", 0, 0, temperature_celsius=62),
        CardSample("GPU-cc44", None, None, temperature_celsius=63),
    )
    counters = runtime.counters(spec.ref)
    assert counters.cpu_seconds >= with_daemon
    assert counters.memory_bytes > 20 * 2**20

    os.kill(daemon, 9)
    wait_for(lambda: psutil.Process(daemon).status() == psutil.STATUS_ZOMBIE, what="the daemon to end")
    assert cpu_seconds() >= with_daemon


def test_simulated_cards_read_as_unused(root):
    usage = LocalRuntime(root, simulate_cards=True).gpu_usage([], since=datetime.now(UTC))
    assert list(usage.cards.values()) == [CardUsage(0, 0, lists_users=True)] * 4
