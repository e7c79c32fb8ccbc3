"""The shipped DaemonSet on the lab's real kubelet and cgroups, watching a real session."""

import math
import re
import shutil
import time
import uuid

import pynvml
import pytest
import requests
import yaml

from tests.support.cluster import cluster_under_test
from tests.support.jupyter import execute
from tests.support.lab import LabCluster
from tests.support.lab_server import serving_pods_of
from tests.support.server import ADMIN, CHECKOUT, PASSWORD
from tests.support.visiting import visit
from tests.support.waiting import wait_for

pytestmark = pytest.mark.cluster

BURNING_CORES = 0.1  # Other tests compete for the machine's few cores.
BURN = "import subprocess; subprocess.Popen(['timeout', '30', 'sh', '-c', 'while :; do :; done'])"


@pytest.fixture
def lab():
    return LabCluster(1)


@pytest.fixture
def api(lab, server):
    with serving_pods_of(lab, server) as api:
        yield api


@pytest.fixture
def agents(lab, server, api, tmp_path):
    """Building gShare's image takes minutes, so the session image's Python runs its code from a volume."""
    code, name = tmp_path / "code", f"agent-{uuid.uuid4().hex[:8]}"
    for package in ("apps/core", "apps/runtimes", "gshare_site", "gsharectl", "workers"):
        shutil.copytree(CHECKOUT / package, code / package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in (CHECKOUT / "manage.py", pynvml.__file__):
        shutil.copy(module, code)

    manifest = (CHECKOUT / "deploy/agent/agent.yaml").read_text().replace("gshare-agent", name)
    namespace, daemons = yaml.safe_load_all(manifest)
    pod = daemons["spec"]["template"]["spec"]
    [container] = pod["containers"]
    container |= {"image": cluster_under_test().image, "command": ["python3", "/code/manage.py"]}
    container["volumeMounts"].append({"name": "code", "mountPath": "/code", "readOnly": True})
    pod["volumes"].append({"name": "code", "hostPath": {"path": str(code)}})

    [cluster] = api.results("/clusters")
    token = api.post(f"/clusters/{cluster['id']}/agent-token")["token"]
    values = {"GSHARE_URL": server.url, "GSHARE_CLUSTER_ID": cluster["id"], "GSHARE_AGENT_TOKEN": token}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": name}, "stringData": values}
    try:
        lab.kubectl(
            "create", "-f", "-", manifest={"apiVersion": "v1", "kind": "List", "items": [namespace, secret, daemons]}
        )
        yield lambda: lab.kubectl("logs", "-n", name, "-l", f"app.kubernetes.io/name={name}", check=False)
    finally:
        lab.kubectl("delete", "namespace", name, "--wait=false")


def signed_in(server):
    browser, url = requests.Session(), f"{server.url}/accounts/login/"
    csrf = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(url, timeout=60).text)[1]
    browser.post(url, {"login": ADMIN, "password": PASSWORD, "csrfmiddlewaretoken": csrf}, timeout=60)
    return browser


# Timing it takes a quiet machine, which only `make soak` has.
@pytest.mark.parametrize(
    "is_timed", [pytest.param(False, marks=pytest.mark.embedded), pytest.param(True, marks=pytest.mark.soak)]
)
def test_a_cpu_burn_shows_on_the_live_panel(server, api, agents, is_timed):
    session, browser = api.post("/sessions", {"name": "burner"}), signed_in(server)
    api.wait_until(session, "running")

    def panel():
        return browser.get(f"{server.url}/sessions/{session['id']}/live/", timeout=60).text

    def cores():
        """NaN, which is neither quiet nor burning, while the panel has no figure."""
        shown = re.search(r"<strong>([\d.]+) CPU</strong>", panel())
        return float(shown[1]) if shown else math.nan

    wait_for(lambda: cores() >= 0, what=lambda: f"a first sample. The agents said:\n{agents()}")
    with visit(api, session).kernel_socket() as socket:
        execute(socket, "pass")
        time.sleep(2)  # So that the panel has caught up with the kernel's own start.
        wait_for(lambda: cores() < BURNING_CORES / 4, what="a quiet session")
        began = time.monotonic()
        execute(socket, BURN)
        wait_for(lambda: cores() >= BURNING_CORES, timeout=30, what="the burn")
        delay, page = time.monotonic() - began, panel()

    print(f"The burn showed after {delay:.2f} s.")
    if is_timed:
        assert delay < 2  # A browser asks once a second, which makes three.
    assert re.search(r"<strong>[\d.]+ MiB</strong><span class=\"hint\">of its [\d.]+ GiB limit", page)
    assert "Carrying on without GPU figures" in (log := agents())
    assert not re.search("WARNING|Traceback", log)
    assert "Traceback" not in server.output()
