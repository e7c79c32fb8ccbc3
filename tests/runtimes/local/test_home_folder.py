"""Homes that the contract's does not cover, since each rules the others out. A real JupyterLab starts in each."""

import pytest

from tests.runtimes import hostile_home
from tests.runtimes.contract import start
from tests.runtimes.local.support import home_of
from tests.support.jupyter import call

pytestmark = pytest.mark.embedded

OPENS = "server.identity_provider.token = ''"
LOCKS = "server.identity_provider.token = 'mine'"
STOPS = "raise SystemExit(1)"


@pytest.fixture
def spec(make_spec):
    return make_spec()


@pytest.fixture
def home(root, spec):
    home_of(root, spec).mkdir(parents=True)
    return home_of(root, spec)


def statuses(url, spec):
    return [call("GET", url, token, "api/contents").status_code for token in (spec.secret, "")]


@pytest.mark.parametrize("harm", [OPENS, *(pytest.param(harm, marks=pytest.mark.soak) for harm in (LOCKS, STOPS))])
def test_a_server_extension_that_does_harm_is_left_out(runtime, spec, home, harm):
    files = {
        f"{hostile_home.PACKAGES}/harmful.py": f"{hostile_home.EXTENSION}    {harm}\n",
        ".jupyter/jupyter_server_config.json": hostile_home.enabling(harmful=True),
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(text)

    url = start(runtime, spec)

    assert statuses(url, spec) == [200, 403]
    assert call("GET", url, spec.secret, "hello").status_code == 404
    assert "server extensions harmful, and starts without them" in runtime.logs(spec.ref, max_bytes=100_000)


def test_dot_folders_that_lead_to_a_former_volume_are_done_without(runtime, spec, home):
    for name in (".jupyter", ".local", ".ipython"):
        (home / name).symlink_to(f"volumes/former/{name}")

    url = start(runtime, spec)

    assert statuses(url, spec) == [200, 403]
    for path in ("lab", "lab/api/settings", "lab/api/workspaces/default", "api/kernelspecs"):
        assert call("GET", url, spec.secret, path).status_code == 200, path
    assert call("POST", url, spec.secret, "api/contents", json={"type": "notebook"}).status_code == 201
    assert ".jupyter is not a folder that can be used" in runtime.logs(spec.ref, max_bytes=100_000)
