"""The session image's apps by port forwarding, and under paths, which is the harder case for an app."""

import pytest

from tests.end_to_end.session_apps import offer_every_app, use_every_app
from tests.support.visiting import Browser, visit

pytestmark = [pytest.mark.cluster, pytest.mark.browser, pytest.mark.embedded]


@pytest.fixture
def under_paths(server):
    server.env["GSHARE_SESSION_DOMAIN"] = f"apps.localhost:{server.port}"


def test_the_terminal_and_vs_code_share_a_home_behind_the_gateway(under_paths, api):
    [registered] = api.results("/clusters")
    api.patch(f"/clusters/{registered['id']}", {"allow_shared_origin": True})
    offer_every_app(api)
    session = api.wait_until(api.post("/sessions", {"name": "apps"}), "running")

    base = visit(api, session).base
    assert base.endswith(f"/s/{session['id']}/")
    assert {Browser().get(base + path).status_code for path in ("lab", "terminals/1", "vscode/")} == {401}
    use_every_app(api, session)
