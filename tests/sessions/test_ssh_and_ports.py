from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from apps.fleet.models import Cluster
from apps.runtimes.kubernetes.session_files.gshare_ssh import keys_in
from tests.sessions.gate import ask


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

    assert (tunnel["url"], keys_in(tunnel["ticket"], run.secret)) == (f"wss{run.url[5:]}gshare/ssh", [kept])
    assert run.secret not in str(tunnel)


def test_the_gate_lets_a_tunnel_through_once_and_lends_it_nothing(world, alice, api):
    Cluster.objects.update(gate="traefik")
    run, other = (world.start(alice).live_run for _ in range(2))
    add_key(api)
    url = api.post(f"/api/v1/sessions/{run.session_id}/ssh").data["url"]

    assert ask(run, url.replace("gshare/ssh", "api/kernels")).status_code == 401
    assert ask(other, url).status_code == 401
    admitted = ask(run, url)
    assert (admitted.status_code, admitted.get("Authorization"), admitted.cookies) == (200, None, {})
    assert ask(run, url).status_code == 401


@pytest.mark.parametrize("gate", ["plain", "traefik"])
def test_a_link_to_a_port_signs_in_first(world, alice, api, gate):
    Cluster.objects.update(gate=gate)
    session = world.start(alice)

    link = urlsplit(api.post(f"/api/v1/sessions/{session.pk}/connect", {"port": 6006, "path": "/a b?c=d"}).data["url"])

    assert (link.path, parse_qs(link.query)["next"]) == ("/login", ["/proxy/6006/a%20b?c=d"])


@pytest.mark.parametrize(
    "choice",
    [{"port": 0}, {"port": 65536}, {"path": "a"}, {"port": 1, "app": "jupyterlab"}, {"port": 1, "path": "%2e%2e/x"}],
)
def test_a_port_that_makes_no_sense_is_refused(world, alice, api, choice):
    assert api.post(f"/api/v1/sessions/{world.start(alice).pk}/connect", choice).status_code == 400
