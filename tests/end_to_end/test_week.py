"""A researcher's week, on a real cluster, whose pods the gateway reaches by port forwarding."""

import base64
import subprocess
from contextlib import contextmanager
from decimal import Decimal

import pytest
import requests

from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.protocol import WorkloadRef, WorkspaceRef
from tests.end_to_end.journey import expected_cost
from tests.end_to_end.session_apps import WEB_SERVER
from tests.runtimes.contract import SLOW_SAVER, WHEEL_NAME, sample_wheel
from tests.support.cluster import cluster_under_test
from tests.support.lab import LabCluster
from tests.support.ports import free_port
from tests.support.visiting import Browser
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.embedded]

NOT_FOUND = 202
TRAINING = """
import os, sys, time, contract_sample

seed = int(sys.argv[1])
print("seed", seed, "gives", contract_sample.ANSWER, "with", os.environ["HF_TOKEN"])
time.sleep(1.1)
if seed == 3:
    print("diverged", file=sys.stderr)
    sys.exit(7)
"""


@contextmanager
def in_background(person, *command):
    with subprocess.Popen(command, env=person.env, stdin=subprocess.PIPE) as process:
        try:
            yield
        finally:
            process.terminate()


def text_at(url, browser=requests):
    try:
        return browser.get(url, timeout=30).text
    except requests.ConnectionError:
        return ""


def test_a_researcher_works_for_a_week_and_nobody_else_gets_in(server, admin, arrive):
    owner, other = arrive("owner"), arrive("other")
    project = owner.home / "project"
    project.mkdir()
    (project / WHEEL_NAME).write_bytes(sample_wheel())
    (project / "serve.py").write_text(WEB_SERVER)
    (project / "train.py").write_text(TRAINING)
    (project / "data.bin").write_bytes(bytes(range(256)) * 80_000)

    owner.ctl("secrets", "set", "HF_TOKEN", stdin="hf_0123456789")
    session = owner.json("start", "thesis", "--gpu", "1/4", "--wait")
    owner.rsync("project", "thesis.gshare:")
    owner.ssh("thesis.gshare", f"pip install --no-index project/{WHEEL_NAME}")
    owner.ctl("pause", "thesis", "--wait")
    owner.ctl("resume", "thesis", "--wait")
    check = "git --version >&2 && tmux -V >&2 && id -un && echo $HF_TOKEN && python -c 'import contract_sample'"
    assert owner.ssh("-tt", "thesis.gshare", check).stdout.splitlines()[-2:] == ["jovyan", "hf_0123456789"]
    owner.rsync("thesis.gshare:project/data.bin", "copy.bin")
    assert (owner.home / "copy.bin").read_bytes() == (project / "data.bin").read_bytes()

    port, browser = free_port(), Browser()
    with in_background(
        owner, *owner.ssh_command(), f"-L{port}:localhost:6006", "thesis.gshare", "python project/serve.py"
    ):
        wait_for(lambda: text_at(f"http://127.0.0.1:{port}/") == "loss curves", what="the forwarded port")
        page = browser.open(owner.json("open", "thesis", "--port", "6006", "--print")["url"])
        with browser.websocket("live") as socket:
            socket.send("epoch")
            assert (page.text, socket.recv()) == ("loss curves", "EPOCH")
        assert Browser().get(page.url).status_code == 401

    host = f"{session['id']}.gshare"
    assert "Permission denied (publickey)" in owner.ssh(host, "true", key=other.key, check=False).stderr
    for key in (other.key, owner.key):
        assert other.ssh(host, "true", key=key, check=False).returncode == 255
    assert other.rsync(f"{host}:project", ".", check=False).returncode != 0
    assert other.ctl("open", session["id"], "--port", "6006", "--print", check=False).returncode == NOT_FOUND

    owner.ctl("pause", "thesis", "--wait")
    submit = ("run", "--in", "thesis", "--cwd", "project", "--", "python", "train.py")
    jobs = [owner.ctl(*submit, seed).stdout.strip() for seed in range(1, 6)]
    logs = [owner.ctl("logs", "-f", job).stdout for job in jobs]

    assert [owner.ctl("wait", job, check=False).returncode for job in jobs] == [0, 0, 7, 0, 0]
    assert logs == [f"seed {seed} gives 42 with (hidden)\n" + "diverged\n" * (seed == 3) for seed in range(1, 6)]
    for attempt in (("logs", jobs[0]), ("cancel", jobs[0]), ("run", "--in", session["id"], "--", "true")):
        assert other.ctl(*attempt, check=False).returncode == NOT_FOUND
    cost, balance, ended = expected_cost(owner.api, session), owner.json("balance"), owner.json("jobs")
    assert (Decimal(balance["balance"]), Decimal(balance["held"])) == (10 - cost, 0)
    assert [job["running_seconds"] > 0 and Decimal(job["cost"]) > 0 for job in ended] == [True] * 5
    assert len(owner.api.results(f"/sessions/{session['id']}/runs")) == 7
    assert Decimal(other.json("balance")["balance"]) == 10
    assert "The ledger is sound" in server.manage("check_ledger")
    assert "Traceback" not in server.output()


@pytest.mark.soak
def test_a_private_image_built_for_root_runs_jobs_for_its_owner_alone(admin, arrive):
    owner, other = arrive("owner"), arrive("other")
    reference = "registry.kubelab.test/owner/tools:1"
    [policy] = admin.results("/policies?scope=global")
    admin.patch(f"/policies/{policy['id']}", {"max_own_images": 1})
    admin.post("/allowed-registries", {"prefix": "registry.kubelab.test"})
    owner.ctl("images", "add", "tools", reference, "--username", "owner", "--app", "jupyterlab", stdin="pull secret")
    other.ctl("images", "add", "tools", reference)

    with LabCluster(1).private_registry("kubelab.test/busybox:1", login="owner:pull secret"):
        job = owner.ctl("run", "--image", "tools", "--follow", "--", "sh", "-c", "touch ~/result && id -un && pwd")
        borrowed = other.ctl("run", "--image", "tools", "--wait", "--", "true", check=False)
        app = owner.ctl("start", "notebook", "--image", "tools", "--wait", check=False)

    assert job.stdout == "jovyan\n/home/jovyan\n"
    assert "could not be pulled" in borrowed.stderr  # Though a node has it by now.
    assert "The image has no `python3`, which JupyterLab needs." in app.stderr


def activity_in(person, session):
    """What the reaper would be told."""
    cluster, [run, *_] = cluster_under_test(), person.api.results(f"/sessions/{session['id']}/runs")
    ref = WorkloadRef(
        WorkspaceRef(person.api.get(f"/groups/{session['group']}")["namespace"], session["id"]), run["id"]
    )
    secret = cluster.client().find(objects.SECRETS, ref.pod.name, namespace=ref.pod.namespace)
    return KubernetesRuntime(cluster.config()).activity(ref, secret=base64.b64decode(secret["data"]["token"]).decode())


@pytest.mark.soak
def test_a_full_disk_can_be_cleared_over_ssh_where_work_counts_and_gets_to_save(admin, arrive):
    owner = arrive("owner")
    first = owner.json("run", "--name", "full", "--wait", "--", "true")
    session = owner.json("show", first["session"])
    [run] = owner.api.results(f"/sessions/{session['id']}/runs")
    host, ssh = f"{session['id']}.gshare", owner.ssh_command()

    with LabCluster(1).small_disk(run["node"], session):
        filled = owner.ctl("run", "--in", session["id"], "--follow", "--", "cp", "/dev/zero", "big", check=False)
        assert "No space left on device" in filled.stdout
        owner.ctl("resume", session["id"], "--wait")
        assert activity_in(owner, session).typed_at is None

        with in_background(owner, *ssh, host, "bash"):  # As VS Code sits.
            wait_for(lambda: activity_in(owner, session).typed_at, what="the command to count")
            wait_for(lambda: not activity_in(owner, session).is_busy, what="an idle shell not to count")
        wait_for(lambda: owner.json("disk", session["id"])["percent"] == 100, interval=1, what="the disk's reading")
        owner.ssh(
            host, "rm big; cat >saver.py", stdin=SLOW_SAVER.replace('print("training", flush=True)', "open('on', 'w')")
        )

        with in_background(owner, *ssh, host, "python saver.py"):
            owner.ssh(host, "until test -e on; do sleep 0.1; done")
            assert activity_in(owner, session).running_commands == 1
            owner.ctl("pause", session["id"], "--wait")
        assert owner.ctl("run", "--in", session["id"], "--follow", "--", "cat", "checkpoint.txt").stdout == "saved"
    assert any("full" in news["title"] and "Job" not in news["title"] for news in owner.api.results("/notifications"))
