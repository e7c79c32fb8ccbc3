"""`make bench-agent`: what a node with 50 sessions on 8 cards costs its agent, and gShare."""

import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from django.utils import timezone

from apps.runtimes.live import CardSample, Sample
from tests.runtimes.local.support import build_stand_in_nvml
from tests.support import fake_cluster
from tests.support.agent import Agent
from tests.support.server import CHECKOUT
from tests.support.waiting import wait_for
from tests.workers.agent.node import MadeUpNode, session_pod
from tests.workers.agent.servers import FakeControlPlane
from tests.workers.operator.servers import CLUSTER_ID
from workers.agent import cgroups

SESSIONS, CARDS, SECONDS = 50, 8, 60
MOST_PERCENT, MOST_MB = 2, 80
REAL_ROOT = Path("/sys/fs/cgroup")


def real_file(name, version):
    """Of the cgroup that this process is in."""
    wanted = name.partition(".")[0] if version == 1 else ""
    for _, controllers, folder in (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()):
        if wanted in controllers.split(","):
            return REAL_ROOT / wanted / folder.lstrip("/") / name
    raise LookupError(f"This machine has no {wanted} controller.")


@pytest.fixture
def pods():
    return [session_pod(pid, f"GPU-{pid % CARDS}") for pid in range(1, SESSIONS + 1)]


@pytest.fixture
def node(tmp_path, pods):
    """Each file is a link to a real one, so that the kernel does for every read what it would do on a node."""
    node = MadeUpNode(tmp_path, version=cgroups.mounted_at(REAL_ROOT).version)
    for pid, pod in enumerate(pods, 1):
        node.set(pod)
        node.start_process(pid, pod)
    for path in [path for path in node.cgroup_root.glob("*/**/*") if path.is_file()]:
        if (real := real_file(path.name, node.version)).exists():
            path.unlink()
            path.symlink_to(real)
    return node


@pytest.mark.parametrize("is_away", [False, True], ids=["gShare answers", "gShare is away"])
def test_the_agent_is_light(node, pods, tmp_path, is_away):
    library = build_stand_in_nvml(tmp_path, FULL_NODE=SESSIONS)
    with FakeControlPlane(*pods) as gshare:
        flags = ["--url", gshare.url, "--cluster-id", CLUSTER_ID, "--node", "node1"]
        flags += ["--cgroup-root", node.cgroup_root, "--proc", node.proc]
        env = {"GSHARE_AGENT_TOKEN": "token", "LD_LIBRARY_PATH": library.parent}
        agent = psutil.Popen(
            [sys.executable, CHECKOUT / "manage.py", "agent", *flags], env=env, stderr=subprocess.DEVNULL
        )
        try:
            wait_for(lambda: len(gshare.samples) >= 2 * SESSIONS, what="the agent to be at work")
            gshare.failure = (502, "Bad gateway") if is_away else None
            gshare.samples.clear()
            began, cpu_before = time.monotonic(), sum(agent.cpu_times()[:2])
            time.sleep(SECONDS)
            percent = 100 * (sum(agent.cpu_times()[:2]) - cpu_before) / (time.monotonic() - began)
            peak_mb = int(Path(f"/proc/{agent.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
        finally:
            agent.terminate()
            agent.wait()

    state = "away" if is_away else "answering"
    print(f"\ncgroups v{node.version}, gShare {state}: {percent:.2f}% of a core, {peak_mb:.0f} MB at the peak.")
    sent = max((body.get("samples", []) for body in gshare.failed), key=len) if is_away else gshare.samples
    assert len(sent) >= SESSIONS * (20 if is_away else SECONDS - 2)
    assert all(sample["cpu_cores"] is not None and sample["cards"][0]["percent"] == 10 for sample in sent)
    assert percent < MOST_PERCENT
    assert peak_mb < MOST_MB


def test_what_a_nodes_samples_cost_gshare(world):
    world.set_nodes(fake_cluster.node("node1", cards=CARDS, cpu_millis=128_000, memory_mib=786_432))
    owner = world.person("owner", balance=1000)
    for number in range(SESSIONS):
        world.create(owner, share=0.125, name=f"work {number}")
    world.settle()
    agent, card = Agent(world, world.cluster, "node1"), CardSample("GPU-0", 10, 2**30, 60)
    run_ids = [run["id"] for run in agent.post().json()["runs"]]
    assert len(run_ids) == SESSIONS
    samples = [Sample(run_id, timezone.now(), 1.5, None, None, 2**30, 2**31, 0, 0, (card,)) for run_id in run_ids]

    for count in (1, 8, SESSIONS):
        began = time.process_time()
        assert {agent.post(*samples[:count]).status_code for _ in range(100)} == {200}
        print(f"\nA post of {count} samples takes gShare {10 * (time.process_time() - began):.0f} ms of CPU.", end="")
