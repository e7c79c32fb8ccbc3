import time

import pytest

from apps.runtimes.kubernetes import routes
from apps.runtimes.kubernetes.config import ClusterConfig
from tests.runtimes.kubernetes.api_server import Reply

pytestmark = pytest.mark.embedded

JUPYTER = Reply(200, {"version": "2.17.0"})
FROM_GSHARE = {"X-Request-Id": "req_01JB8ZR7K2M3N4P5Q6R7S8T9VW"}


def problem(server):
    return routes.problem_with_session(f"{server.url}/", ClusterConfig("", "127.0.0.1", "https", gate="traefik"))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(routes, "_CATCH_UP_SECONDS", 0)


@pytest.mark.parametrize("reply", [JUPYTER, Reply(401, headers=FROM_GSHARE | {"WWW-Authenticate": "gShare-Link"})])
def test_route_is_good_once_jupyter_or_the_gate_answers(server, reply):
    replies = iter([Reply(404), reply])
    server.replies["GET /api"] = lambda _path: next(replies)

    assert problem(server) == ""
    assert len(server.requests) == 2


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (Reply(404), "the ingress class is that controller's"),
        (Reply(200, b"<h1>Welcome</h1>"), "not as a session does"),
        (Reply(401, headers={"WWW-Authenticate": "Basic"}), "not as a session does"),
        (Reply(404, headers=FROM_GSHARE), "gShare's own console"),
        (Reply(400, headers=FROM_GSHARE), "keeps the X-Forwarded-Uri header"),
        (Reply(500), "gShare at the gate URL"),
    ],
)
def test_any_other_answer_is_named_with_its_fix(server, reply, advice):
    server.replies["GET /api"] = reply

    assert advice in problem(server)


@pytest.mark.usefixtures("impatient")
def test_answer_that_trickles_is_not_waited_for(server, monkeypatch):
    monkeypatch.setattr(routes, "_ANSWER_SECONDS", 0.5)
    server.replies["GET /api"] = Reply(200, bytes(64), seconds_between_bytes=0.25)
    began = time.monotonic()

    assert "Nothing answers" in problem(server)
    assert time.monotonic() - began < 10
