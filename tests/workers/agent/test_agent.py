"""The whole agent, at a quick pace, between a made-up node and a loopback gShare."""

import logging
import signal
import subprocess
import sys
import threading

import pynvml
import pytest

from tests.support.server import CHECKOUT
from tests.support.waiting import wait_for
from tests.workers.agent.node import MIB, session_pod
from tests.workers.agent.servers import HIGHEST_CODE, FakeControlPlane, error
from tests.workers.operator.servers import CLUSTER_ID
from tests.workers.running import at_work
from workers.agent import cgroups, command
from workers.agent.agent import Agent, Pace
from workers.agent.cards import Cards
from workers.agent.control_plane import ControlPlane
from workers.agent.sampler import Sampler

pytestmark = pytest.mark.embedded

POD, STRANGER = session_pod(1, "GPU-aa11"), session_pod(2)
TOKEN = "a-very-secret-agent-token"
QUICK = Pace(0.05, idle_seconds=0.05, health_seconds=0.2, first_retry_seconds=0.02, longest_retry_seconds=0.05)


@pytest.fixture
def gshare(node):
    node.set(POD, used=300 * MIB)
    with FakeControlPlane(POD) as server:
        yield server


@pytest.fixture
def cards(node):
    return Cards(node.proc)


@pytest.fixture
def agent(node, nvml, gshare, cards, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "workers")
    monkeypatch.setattr("workers.agent.cards._FRESH_SECONDS", 3600)  # A busy machine must not pass for a hung driver.
    node.start_process(11, POD)
    nvml.stand_in_add_process(0, 11, 100, 30)
    sampler = Sampler(cgroups.mounted_at(node.cgroup_root))
    agent = Agent("node1", ControlPlane(gshare.url, CLUSTER_ID, TOKEN), sampler, cards, QUICK)
    with at_work(agent):
        wait_for(lambda: gshare.health and gshare.samples and gshare.samples[-1]["cards"], interval=0.01, what="posts")
        yield agent


def raise_xid(nvml, card, code):
    wait_for(lambda: nvml.stand_in_raise_xid(card, code), what="the agent to listen")


def test_it_posts_its_sessions_use_and_its_cards_condition(agent, gshare):
    sample, health = gshare.samples[-1], gshare.health[-1]
    assert (sample["run_id"], sample["memory_bytes"]) == (POD.run_id, 300 * MIB)
    assert sample["cards"] == [
        {"uuid": "GPU-aa11", "percent": 30, "memory_bytes": 100 * MIB, "temperature_celsius": 60}
    ]
    assert (health["node"], health["xids"], health["plugin_devices"]) == ("node1", [], None)
    assert [card["temperature_celsius"] for card in health["cards"]] == [60, 62, 63]
    assert health["cuda_version"] == "12.4"


def test_an_xid_names_every_pod_on_its_card_and_the_runs_among_them(agent, gshare, node, nvml):
    node.start_process(21, STRANGER)
    nvml.stand_in_add_process(0, 21, 100, 0)
    nvml.stand_in_set_ecc_errors(0, 0, 1)
    wait_for(lambda: gshare.health[-1]["cards"][0]["uncorrected_ecc_errors"], what="a later reading")
    raise_xid(nvml, 0, 31)
    [xid] = wait_for(lambda: gshare.xids, what="the Xid")
    assert (xid["card_uuid"], xid["code"], xid["run_ids"]) == ("GPU-aa11", 31, [POD.run_id])
    assert set(xid["pod_uids"]) == {POD.pod_uid, STRANGER.pod_uid}


def test_what_happens_while_gshare_is_away_reaches_it_once_afterwards(agent, gshare, nvml, caplog):
    def failed_twice(key, at_least):
        """A job's second try shows that it has taken note of the first."""
        bodies = [body for body in gshare.failed if len(body.get(key, [])) >= at_least]
        return len(bodies) >= 2 and bodies[0][key]

    def has_lost_the_card(health):
        card = health["cards"][-1]
        return (health["xids"], card["uuid"], card["is_lost"]) == ([], "GPU-aa11", True)

    gshare.failure = 502, "Bad gateway"
    raise_xid(nvml, 0, 79)
    nvml.stand_in_set_result(0, pynvml.NVML_ERROR_GPU_IS_LOST)
    held = wait_for(lambda: failed_twice("samples", 4), what="a backlog")
    first_try = wait_for(lambda: failed_twice("xids", 1), what="the Xid")

    gshare.failure = None
    wait_for(lambda: "gShare is back." in caplog.text, what="both jobs to get through")
    wait_for(lambda: has_lost_the_card(gshare.health[-1]), what="a report of the lost card, after the Xid's")
    assert gshare.xids == first_try
    assert [gshare.samples.count(sample) for sample in held] == [1] * len(held)
    assert (caplog.text.count("Trying again"), caplog.text.count("gShare is back.")) == (1, 1)


def test_an_xid_that_gshare_will_never_take_is_logged_and_costs_no_other(agent, gshare, nvml, caplog):
    gshare.failure = 502, "Bad gateway"
    raise_xid(nvml, 0, HIGHEST_CODE + 1)
    raise_xid(nvml, 0, 79)
    wait_for(lambda: [body for body in gshare.failed if len(body.get("xids", [])) == 2], what="both in one report")
    gshare.failure = None
    wait_for(lambda: gshare.xids and gshare.health[-1]["cards"], what="a whole report again")
    assert [xid["code"] for xid in gshare.xids] == [79]
    assert caplog.text.count("gShare would not take Xid 1000 on GPU-aa11") == 1


def test_a_hung_driver_holds_up_neither_samples_nor_xids(agent, gshare, nvml, cards):
    is_hung, may_answer = threading.Event(), threading.Event()

    def hang():
        is_hung.set()
        may_answer.wait()

    cards.read = hang
    is_hung.wait()
    try:
        count = len(gshare.samples)
        raise_xid(nvml, 0, 119)
        wait_for(lambda: gshare.xids and len(gshare.samples) > count + 2, what="the Xid, and samples")
    finally:
        agent.stop()
        may_answer.set()


@pytest.fixture
def variables(gshare):
    settings = {"URL": gshare.url, "CLUSTER_ID": CLUSTER_ID, "AGENT_TOKEN": TOKEN, "NODE_NAME": "node1"}
    return {f"GSHARE_{name}": value for name, value in settings.items()}


@pytest.fixture
def launch(node, variables, stand_in_library, tmp_path):
    for heavy in ("django", "celery", "kubernetes", "psycopg", "redis"):
        (tmp_path / f"{heavy}.py").write_text(f"raise SystemExit('{heavy} was imported')")
    env = variables | {"PYTHONPATH": str(tmp_path), "LD_LIBRARY_PATH": str(stand_in_library.parent)}
    arguments = [sys.executable, CHECKOUT / "manage.py", "agent", "--cgroup-root", node.cgroup_root]
    processes = []

    def launch():
        processes.append(subprocess.Popen(arguments, env=env, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield launch
    for process in processes:
        process.kill()
        process.communicate()


def test_the_command_runs_without_django_and_ends_on_sigterm(gshare, launch):
    process = launch()
    wait_for(lambda: (gshare.samples and gshare.health) or process.poll(), what="it to be at work")
    process.send_signal(signal.SIGTERM)
    assert process.wait(timeout=60) == 0, process.stderr.read()


def test_a_refusal_ends_it_with_the_reason(gshare, launch):
    gshare.failure = error(401, "The token is wrong.")
    process = launch()
    _, output = process.communicate(timeout=60)
    assert process.returncode == 1
    assert f"gShare refused the agent of {CLUSTER_ID}. The token is wrong." in output
    assert TOKEN not in output


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"GSHARE_NODE_NAME": ""}, "required: --node"),
        ({"GSHARE_NODE_NAME": "Node 1"}, "must be the name that `kubectl get nodes` shows"),
        ({"GSHARE_AGENT_TOKEN": ""}, "set GSHARE_AGENT_TOKEN to what `gshare cluster agent-token NAME` printed"),
        ({}, "is no cgroup tree"),
    ],
)
def test_a_mistake_in_its_settings_is_named(variables, monkeypatch, capsys, tmp_path, changes, complaint):
    for name, value in (variables | changes).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit, match="2"):
        command.main(["--cgroup-root", str(tmp_path)])
    assert complaint in capsys.readouterr().err
