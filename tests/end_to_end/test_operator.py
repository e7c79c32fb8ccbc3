"""The operator as a process, between a real cluster and a real server, with only the rights that it ships with."""

import json
import subprocess
import uuid

import pytest
import requests
import yaml

from tests.support import needs
from tests.support.server import CHECKOUT
from tests.support.waiting import wait_for
from tests.workers.operator.servers import LoopbackServer

pytestmark = [pytest.mark.cluster, pytest.mark.embedded]


class Tap(LoopbackServer):
    """Passes the operator's calls on, and keeps those that gShare took. gShare's own polls would hide its silence."""

    def __init__(self, gshare_url):
        self.gshare_url = gshare_url
        self.taken = {"report": [], "hints": []}

    def answer(self, request):
        url, headers = self.gshare_url + request.path, dict(request.headers)
        response = requests.request(request.command, url, data=request.body, headers=headers, timeout=60)
        if response.status_code == 204:
            self.taken[request.path.rpartition("/")[2]].append(json.loads(request.body))
        request.reply(response.status_code, response.json() if response.content else None)

    def cordoned_nodes(self):
        return [node["name"] for node in self.taken["report"][-1]["nodes"] if node["cordoned"]]


@pytest.fixture
def kubectl(cluster):
    def kubectl(*arguments, stdin=None):
        command = [needs.program("kubectl"), "--kubeconfig", cluster.kubeconfig_path, *arguments]
        result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stderr
        assert "PodSecurity" not in result.stderr
        return result.stdout

    return kubectl


@pytest.fixture
def operator_kubeconfig(kubectl, tmp_path):
    """Of the shipped service account, under a name of its own. The Deployment is checked but not made."""
    name = f"operator-{uuid.uuid4().hex[:8]}"
    manifest = (CHECKOUT / "deploy/operator/operator.yaml").read_text().replace("gshare-operator", name)
    *rights, deployment = yaml.safe_load_all(manifest)
    kubectl("create", "-f", "-", stdin=yaml.safe_dump_all(rights))
    try:
        kubectl("create", "--dry-run=server", "-f", "-", stdin=yaml.safe_dump(deployment))
        document = json.loads(kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
        document["users"][0]["user"] = {"token": kubectl("create", "token", name, "-n", name).strip()}
        (tmp_path / "operator.json").write_text(json.dumps(document))
        yield tmp_path / "operator.json"
    finally:
        kubectl("delete", "--wait=false", "-f", "-", stdin=yaml.safe_dump_all(rights))


def test_a_deleted_pod_and_a_cordon_reach_gshare_through_the_operator(server, api, kubectl, operator_kubeconfig):
    session = api.post("/sessions", {"name": "watched"})
    [registered] = api.results("/clusters")
    server.env["GSHARE_OPERATOR_TOKEN"] = server.manage("cluster", "operator-token", registered["name"]).strip()
    api.wait_until(session, "running")
    [run], node = api.results(f"/sessions/{session['id']}/runs"), api.results("/nodes")[0]

    with Tap(server.url) as tap:
        flags = ["--url", tap.url, "--cluster-id", registered["id"], "--kubeconfig", operator_kubeconfig]
        operator = server.spawn(*server.command, "operator", *flags)
        wait_for(lambda: all(tap.taken.values()), what=server.output)
        assert node["name"] not in tap.cordoned_nodes()

        tap.taken["hints"].clear()
        kubectl("delete", "pod", "--all-namespaces", "--wait=false", "-l", f"gshare.io/run={run['id']}")
        wait_for(lambda: {"run_ids": [run["id"]]} in tap.taken["hints"], what="the hint")
        api.wait_until(session, "paused")

        kubectl("cordon", node["name"])
        try:
            wait_for(lambda: node["name"] in tap.cordoned_nodes(), what="the report")
            wait_for(lambda: api.get(f"/nodes/{node['id']}")["state"] == "cordoned", what="the cordon")
        finally:
            kubectl("uncordon", node["name"])

        operator.terminate()
        assert operator.wait(timeout=45) == 0
    assert "Trying again" not in server.output()
    assert "Traceback" not in server.output()
