"""Pods that the last release made keep their programs, and open through the gateway and no other way."""

from contextlib import suppress

import pytest
import requests

from tests.support.cluster import cluster_under_test
from tests.support.jupyter import execute, run_code
from tests.support.lab import LabCluster
from tests.support.researcher import Researcher
from tests.support.visiting import visit
from tests.support.waiting import wait_for
from tests.upgrade.releases import RELEASES, SERVE_HOME, await_relay, export, running_code_of

pytestmark = [pytest.mark.cluster, pytest.mark.unmigrated, pytest.mark.embedded]


def answers(url):
    with suppress(requests.ConnectionError):
        return requests.get(url, timeout=30).ok


@pytest.fixture
def lab():
    lab = LabCluster(1)
    lab.namespaces = set()
    yield lab
    for namespace in lab.namespaces:
        lab.kubectl("delete", "namespace", namespace, "--wait=false")


def test_a_session_under_a_path_keeps_its_kernel_and_jobs_gain_ports(lab, server, tmp_path):
    server.env |= {"GSHARE_LOCAL_RUNTIME": "off", "GSHARE_DEFAULT_IMAGE": cluster_under_test().image}
    with running_code_of(export(RELEASES[-1], server.folder / "release"), server):
        api = server.start().api()
        settings = {"session_domain": "old.lab1.test", "allow_shared_origin": True, "session_scheme": "http"}
        settings |= {"ingress_class": "traefik", "kubeconfig": lab.kubeconfig.read_text()}
        api.post("/clusters", {"name": "lab", **settings})
        busybox = api.post("/images", {"name": "busybox", "reference": "kubelab.test/busybox:1"})
        session = api.post("/sessions", {"name": "thesis"})
        lab.namespaces.add(namespace := api.get(f"/groups/{session['group']}")["namespace"])
        serving = {"id": api.post("/jobs", {"command": ["python3", "-m", "http.server", "6006"]})["session"]}
        bare = {"id": api.post("/jobs", {"command": ["sleep", "600"], "image": busybox["id"]})["session"]}
        for each in (session, serving, bare):
            api.wait_until(each, "running")
        url, _, token = api.post(f"/sessions/{session['id']}/connect")["url"].partition("lab?token=")
        wait_for(lambda: answers(f"{url}api"), what="the run's own route")
        port = int(run_code(url, token, f"answer = 42\n{SERVE_HOME}", keep_kernel=True))

    server.start()
    for each in (session, serving, bare):
        await_relay(api, each)

    browser = visit(api, session)
    [kernel] = browser.call("GET", f"s/{session['id']}/api/kernels").json()
    with browser.websocket(f"s/{session['id']}/api/kernels/{kernel['id']}/channels") as socket:
        assert execute(socket, "print(answer)") == "42\n"
    assert "Directory listing" in visit(api, session, port=port).call("GET", "").text
    assert "Directory listing" in visit(api, serving, port=6006).call("GET", "").text
    assert "only if its image has python3" in visit(api, bare, port=6006).call("GET", "").text
    owner = Researcher.signed_in(tmp_path / "owner", server, api)
    assert owner.ssh("thesis.gshare", "echo $HOME $GSHARE_SUPERVISOR $JUPYTER_TOKEN").stdout == "/home/jovyan\n"
    assert lab.get("services,ingresses", "-n", namespace)["items"] == []
    wait_for(lambda: not answers(f"{url}api/status?token={token}"), what="the old link to stop working")
    api.post(f"/sessions/{session['id']}/pause")
    api.wait_until(session, "paused")
    assert "Traceback" not in server.output()
