import gzip
import tempfile
import time
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from apps.runtimes.kubernetes import client as client_module
from apps.runtimes.kubernetes import kubeconfig
from apps.runtimes.kubernetes.client import Client, TlsFailure
from apps.runtimes.kubernetes.objects import NODES
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, NoAnswer, Unavailable
from tests.runtimes.kubernetes.api_server import Reply, Request, failure, listing
from tests.runtimes.kubernetes.credentials import CLIENT_CERTIFICATE, TOKEN

pytestmark = pytest.mark.embedded

LIST_NODES = "GET /api/v1/nodes"


def client_of(server, *, timeout_seconds=10, **changes):
    return Client(kubeconfig.read(server.kubeconfig(**changes)), timeout_seconds=timeout_seconds)


def test_token_goes_to_the_servers_own_path_and_through_no_proxy_of_the_environments(server, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")

    client_of(server, cluster={"server": f"{server.url}/k8s/clusters/c-1/"}).find(NODES, "a")

    assert server.requests == [Request("GET", "/k8s/clusters/c-1/api/v1/nodes/a", f"Bearer {TOKEN}", False)]


def test_kubeconfigs_proxy_is_used(server):
    with pytest.raises(NoAnswer, match="through its proxy") as caught:
        client_of(server, cluster={"proxy-url": "http://me:hunter2@127.0.0.1:1"}).find(NODES, "a")

    assert "hunter2" not in str(caught.value)


def test_client_certificate_is_presented_and_its_key_is_not_left_on_disk(server, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    client = client_of(server, user=CLIENT_CERTIFICATE)

    client.find(NODES, "a")

    assert server.requests == [Request("GET", "/api/v1/nodes/a", None, has_certificate=True)]
    assert list(scratch.iterdir()) == []


def test_certificate_must_carry_the_tls_server_name(server):
    client_of(server, cluster={"tls-server-name": "api.test"}).find(NODES, "a")

    with pytest.raises(TlsFailure, match="mismatch"):
        client_of(server, cluster={"tls-server-name": "other.test"}).find(NODES, "a")


def test_compressed_list_is_read(server):
    body = gzip.compress(b'{"kind": "NodeList", "items": [{"a": 1}]}')
    server.replies[LIST_NODES] = Reply(200, body, {"Content-Encoding": "gzip"})

    assert client_of(server).items(NODES) == [{"a": 1}]


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, listing().body, seconds_before_headers=30),
        Reply(200, b" " * 300, seconds_between_bytes=0.1),
    ],
    ids=["silence", "trickle"],
)
def test_slow_answer_is_given_up_on_at_the_timeout(server, reply):
    server.replies[LIST_NODES] = reply
    began = time.monotonic()

    with pytest.raises(NoAnswer, match="did not answer in time"):
        client_of(server, timeout_seconds=0.5).items(NODES)

    assert time.monotonic() - began < REQUEST_TIMEOUT_SECONDS


@pytest.mark.parametrize(
    "reply",
    [
        failure(429),
        Reply(307, headers={"Location": "/elsewhere"}),
        Reply(502, b"<h1>Bad Gateway</h1>"),
        Reply(200, b"<h1>Please sign in</h1>"),
        Reply(200, b'{"kind": "No', {"Content-Length": 1000}),
    ],
    ids=["throttled", "redirect", "gateway", "not kubernetes", "cut short"],
)
def test_bad_answer_is_unavailable_after_exactly_one_attempt(server, reply):
    server.replies[LIST_NODES] = reply

    with pytest.raises(Unavailable):
        client_of(server).items(NODES)

    assert len(server.requests) == 1


def test_a_long_list_is_read_page_by_page(server):
    def page(path):
        query = parse_qs(urlsplit(path).query)
        assert query["labelSelector"] == ["gpu=on"]
        first = int(query.get("continue", [0])[0])
        last = min(first + int(query["limit"][0]), 1200)
        metadata = {"resourceVersion": "7", "continue": str(last) if last < 1200 else ""}
        return Reply(200, {"kind": "NodeList", "metadata": metadata, "items": list(range(first, last))})

    server.replies[LIST_NODES] = page

    assert client_of(server).snapshot(NODES, labels="gpu=on") == (list(range(1200)), "7")
    assert len(server.requests) == 3


def test_a_list_that_expires_halfway_does_not_pass_for_the_whole(server):
    first = Reply(200, {"kind": "NodeList", "metadata": {"continue": "next"}, "items": [1]})
    server.replies[LIST_NODES] = lambda path: failure(410, "too old") if "continue" in path else first

    with pytest.raises(Unavailable, match="too old"):
        client_of(server).items(NODES)


@pytest.fixture
def pauses(monkeypatch):
    """The client's sleeps, which move its clock on instead of taking time."""
    slept = []
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: time.monotonic() + sum(slept))
    monkeypatch.setattr(client_module, "time", clock)
    return slept


def throttled(seconds):
    return Reply(429, failure(429).body, {"Retry-After": seconds})


def test_a_throttled_request_is_sent_again_when_the_server_says(server, pauses):
    replies = iter([throttled("20"), Reply(201, {"kind": "Node"})])
    server.replies["POST /api/v1/nodes"] = lambda _: next(replies)

    assert client_of(server, timeout_seconds=100).create(NODES, {"metadata": {}}) == {"kind": "Node"}
    assert pauses == [pytest.approx(20, abs=5)]


def test_a_pause_longer_than_the_timeout_holds_back_later_requests_too(server, pauses):
    server.replies[LIST_NODES] = throttled("50")
    client = client_of(server)

    for _ in range(3):
        with pytest.raises(Unavailable, match="asked for a pause") as refusal:
            client.items(NODES)
        assert not isinstance(refusal.value, NoAnswer)
    assert (len(server.requests), pauses) == (1, [])

    server.replies[LIST_NODES] = listing()
    pauses.append(50)
    assert client.items(NODES) == []


def test_a_server_that_keeps_throttling_is_given_up_on_within_the_timeout(server, pauses):
    server.replies[LIST_NODES] = throttled("0")

    with pytest.raises(Unavailable, match="429"):
        client_of(server).items(NODES)

    assert sum(pauses) <= 5
