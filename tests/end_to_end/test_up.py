"""`gshare up` as an operator meets it."""

import signal
import socket

import pytest
import requests

from apps.core.limits import MAX_BODY_BYTES
from gshare_site.management.commands.up import STOP_TIMEOUT_SECONDS
from tests.support.ports import free_port

pytestmark = pytest.mark.embedded


@pytest.mark.parametrize("interrupt", [pytest.param(signal.SIGINT, marks=pytest.mark.unmigrated), signal.SIGTERM])
def test_up_says_how_to_sign_in_and_stops_cleanly(server, interrupt):
    process = server.spawn(*server.command, "up", "--port", str(server.port))
    server.wait_until_ready()
    api = server.api()
    session = api.post("/sessions", {"name": "proof that the worker and beat run"})
    api.post(f"/sessions/{session['id']}/terminate")
    api.wait_until(session, "terminated")

    process.send_signal(interrupt)

    assert process.wait(timeout=STOP_TIMEOUT_SECONDS - 1) == 0  # Any slower, and a thread was abandoned.
    assert f"gShare is at {server.url}\nSign in as admin@example.org" in server.output()
    assert "Only super_admins may use this machine" in server.output()
    assert len(list(filter(None, server.output().splitlines()))) == 4, "It should have said nothing else."
    assert {path.name for path in server.folder.iterdir()} == {"data", "server.log"}


def test_a_second_server_and_an_oversized_body_are_refused(server):
    server.spawn(*server.command, "up", "--port", str(server.port))
    server.wait_until_ready()
    for command in ("up", "web"):
        assert "already running" in server.run(command, "--port", free_port()).stderr

    response = requests.post(f"{server.url}/api/v1/sessions", data=b"x" * (MAX_BODY_BYTES + 1), timeout=30)
    assert (response.status_code, response.json()["error"]["code"]) == (413, "body_too_large")
    page = requests.post(server.url, data=b"x" * (MAX_BODY_BYTES + 1), headers={"Accept": "text/html"}, timeout=30)
    assert (page.status_code, "<h1>That is too large</h1>" in page.text) == (413, True)
    assert "Traceback" not in server.output()


@pytest.mark.unmigrated
def test_mistakes_get_one_clear_line(server):
    def error_of(*arguments):
        result = server.run(*arguments)
        assert (result.returncode != 0, result.stdout, "Traceback" in result.stderr) == (True, "", False)
        return result.stderr

    assert "Run `gshare up`" in error_of("create_token", "admin@example.org")
    assert "invalid port value" in error_of("up", "--port", "0")
    with socket.create_server(("127.0.0.1", server.port)):
        assert "Try another --port" in error_of("up", "--port", server.port)
    server.env["GSHARE_LOCAL_SANDBOX"] = "false"
    refusal = error_of("up", "--host", "0.0.0.0", "--port", server.port)
    assert ("The sandbox is turned off." in refusal, "--expose-local-runtime" in refusal) == (True, True)
    server.env["GSHARE_FATAL_XIDS"] = "79,31"
    assert "GSHARE_FATAL_XIDS must be without 31" in error_of("up")
    del server.env["GSHARE_FATAL_XIDS"]
    server.env["GSHARE_NODE_STALE_SECONDS"] = "soon"
    assert "GSHARE_NODE_STALE_SECONDS must be a whole number" in error_of("up")
