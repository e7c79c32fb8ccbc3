"""Browsers, ssh and rsync, through the gateway into real pods, by both ways to a pod."""

import base64
import os
import time

import pytest
import requests
import websocket

from tests.end_to_end.session_apps import WEB_SERVER, offer_every_app, use_every_app
from tests.support.lab_gateway import by_own_gateway, by_port_forwarding
from tests.support.researcher import Researcher
from tests.support.visiting import Browser, link_to, visit
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.embedded]

SILENT_SECONDS, OTHER_SESSIONS = 600, 20


@pytest.fixture(params=[by_port_forwarding, by_own_gateway])
def way(request):
    return request.param


@pytest.fixture
def api(lab, server, way):
    with way(lab, server) as api:
        yield api
    assert "Traceback" not in server.output()


def running_job(api, *command, **options):
    job = api.post("/jobs", {"command": list(command), **options})
    return api.wait_until({"id": job["session"]}, "running")


def visit_echo(api, session):
    browser = visit(api, session, port=6006)
    wait_for(lambda: browser.call("GET", "").text == "loss curves", interval=0.3, what="the server on its port")
    return browser


@pytest.mark.browser
def test_sessions_and_jobs_open_to_their_owner_alone(lab, server, api, way, tmp_path):
    offer_every_app(api)
    busybox = api.post("/images", {"name": "busybox", "reference": "kubelab.test/busybox:1"})
    session = api.post("/sessions", {"name": "work"})
    job = running_job(api, "python3", "-c", WEB_SERVER)
    without_python = running_job(api, "sleep", "600", image=busybox["id"])
    owner = Researcher.signed_in(tmp_path / "owner", server, api)
    api.wait_until(session, "running")

    link, browser = link_to(api, session), Browser()
    assert [each.open(link).status_code for each in (browser, Browser())] == [200, 403]
    assert browser.base.endswith(".lab1.test/") is (way is by_own_gateway)
    assert browser.run_code("print(6 * 7)") == "42\n"
    data = os.urandom(20_000_000)
    upload = {"type": "file", "format": "base64", "content": base64.b64encode(data).decode()}
    assert browser.call("PUT", "api/contents/large.bin", json=upload).json()["size"] == len(data)
    owner.rsync("work.gshare:large.bin", "copy.bin")
    assert (owner.home / "copy.bin").read_bytes() == data
    if way is by_own_gateway:  # test_apps.py has the other way.
        use_every_app(api, session)
        owner.ctl("cp", "work:large.bin", "fetched.bin")
        assert (owner.home / "fetched.bin").read_bytes() == data

    [pod] = lab.pods_of(session)
    assert lab.get("services,ingresses", "-n", pod["metadata"]["namespace"])["items"] == []
    with pytest.raises(requests.ConnectionError):
        requests.get(f"http://{pod['status']['podIP']}:8888/api", timeout=30)
    [policy] = lab.get("networkpolicies", "-n", pod["metadata"]["namespace"])["items"]
    assert bool(policy["spec"].get("ingress")) is (way is by_own_gateway)

    assert owner.ssh(f"{job['id']}.gshare", "id -un; echo $GSHARE_JOB_ID").stdout.startswith("jovyan\njob_")
    assert "Nothing listens on port 6007" in visit(api, job, port=6007).call("GET", "").text
    assert "only if its image has python3" in visit(api, without_python, port=6006).call("GET", "").text
    with visit_echo(api, job).websocket("live") as socket:
        socket.send("epoch")
        assert socket.recv() == "EPOCH"

    with browser.kernel_socket() as kernel:
        api.post(f"/sessions/{session['id']}/pause")
        with pytest.raises((websocket.WebSocketConnectionClosedException, ConnectionError)):
            wait_for(lambda: kernel.recv() and False, interval=0)


@pytest.mark.soak
def test_a_websocket_survives_ten_silent_minutes_while_twenty_sessions_start(api):
    """Neither end sends a ping, as JupyterLab would."""
    with visit_echo(api, running_job(api, "python3", "-c", WEB_SERVER)).websocket("live") as socket:
        silent_until = time.monotonic() + SILENT_SECONDS
        for number in range(OTHER_SESSIONS):
            other = api.wait_until(api.post("/sessions", {"name": f"other {number}"}), "running")
            assert visit(api, other).call("GET", "api/status").ok
            api.post(f"/sessions/{other['id']}/terminate")
            api.wait_until(other, "terminated")
        time.sleep(max(silent_until - time.monotonic(), 0))

        socket.send("still here")
        assert socket.recv() == "STILL HERE"
