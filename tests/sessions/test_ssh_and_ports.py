from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from apps.sessions.services import origins, visits


def add_key(api):
    key = Ed25519PrivateKey.generate().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    return key, api.post("/api/v1/ssh-keys", {"public_key": key}).data["id"]


@pytest.fixture
def api(world, alice):
    return world.api(alice)


def test_a_tunnel_names_the_keys_that_its_owner_has_now_and_never_holds_the_apps_secret(world, alice, api):
    run = world.start(alice).live_run
    path = f"/api/v1/sessions/{run.session_id}/ssh"
    assert api.post(path).json()["error"]["code"] == "no_ssh_key"
    add_key(world.api(world.person("bob")))
    (_, lost), (kept, _) = add_key(api), add_key(api)
    api.delete(f"/api/v1/ssh-keys/{lost}")

    tunnel = api.post(path).data

    assert tunnel["url"] == f"ws{origins.url_of(run.session).removeprefix('http')}.gshare/ssh"
    assert visits.enter_by_ssh(None, tunnel["ticket"], urlsplit(tunnel["url"]).netloc)[1] == [kept]
    assert run.secret not in str(tunnel)


def test_a_link_to_a_port_leads_to_the_root_of_its_own_origin(world, alice, api):
    session = world.start(alice)

    link = urlsplit(api.post(f"/api/v1/sessions/{session.pk}/connect", {"port": 6006, "path": "/a b?c=d"}).data["url"])

    assert link.hostname == f"{session.pk.lower().replace('_', '-')}-6006.localhost"
    assert parse_qs(link.query)["next"] == ["/a%20b?c=d"]


@pytest.mark.parametrize(
    "choice",
    [{"port": 0}, {"port": 65536}, {"path": "a"}, {"port": 1, "app": "jupyterlab"}, {"port": 1, "path": "%2e%2e/x"}],
)
def test_a_port_that_makes_no_sense_is_refused(world, alice, api, choice):
    assert api.post(f"/api/v1/sessions/{world.start(alice).pk}/connect", choice).status_code == 400
