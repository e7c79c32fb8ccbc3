"""A session that the last release started keeps its kernel, and opens through the gateway."""

import pytest

from tests.support.jupyter import execute, run_code
from tests.support.visiting import visit
from tests.upgrade.releases import RELEASES, SERVE_HOME, await_relay, export, running_code_of

pytestmark = [pytest.mark.unmigrated, pytest.mark.embedded]


def test_a_local_session_keeps_its_kernel_and_gains_ports(server):
    with running_code_of(export(RELEASES[-1], server.folder / "release"), server):
        api = server.start().api()
        session = api.wait_until(api.post("/sessions", {"name": "thesis"}), "running")
        url, _, token = api.post(f"/sessions/{session['id']}/connect")["url"].partition("lab?token=")
        port = int(run_code(url, token, f"answer = 42\n{SERVE_HOME}", keep_kernel=True))

    server.start()
    await_relay(api, session)

    browser = visit(api, session)
    [kernel] = browser.call("GET", "api/kernels").json()
    with browser.kernel_socket(kernel["id"]) as socket:
        assert execute(socket, "print(answer)") == "42\n"
    assert "Directory listing" in visit(api, session, port=port).call("GET", "").text
    api.post(f"/sessions/{session['id']}/pause")
    api.wait_until(session, "paused")
    assert "Traceback" not in server.output()
