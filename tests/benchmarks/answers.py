"""A page of the API beside JupyterHub's, from a real web process with 10,000 sessions."""

import json
import time
from contextlib import closing
from http.client import HTTPConnection
from statistics import median
from urllib.parse import urlsplit

import pytest
from django.conf import settings
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.accounts.services import issue_token
from tests.benchmarks import peer
from tests.benchmarks.sweeps import LARGE, fill
from tests.support.server import Server

pytestmark = pytest.mark.django_db(transaction=True)


def race(requests, *, times):
    """Each has one connection, and they take turns. Return the median milliseconds of each, and its last answer."""
    connections = [HTTPConnection(urlsplit(url).netloc, timeout=60) for url, _ in requests]
    samples, answers = [[] for _ in requests], [None] * len(requests)
    for _ in range(times):
        for number, (url, headers) in enumerate(requests):
            began = time.perf_counter()
            connections[number].request("GET", url.removeprefix(f"http://{urlsplit(url).netloc}"), headers=headers)
            with closing(connections[number].getresponse()) as response:
                answers[number] = response.read()
            samples[number].append(1000 * (time.perf_counter() - began))
            assert response.status == 200, answers[number]
    return [median(each) for each in samples], answers


@pytest.fixture
def web(world, tmp_path):
    fill(world, LARGE)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")  # As autovacuum would.
    server = Server(tmp_path)
    server.env["DATABASE_URL"] = f"{server.postgres.rpartition('/')[0]}/{connection.settings_dict['NAME']}"
    server.env["GSHARE_SECRET_KEY"] = settings.SECRET_KEY
    server.spawn(*server.command, "web", "--port", str(server.port))
    try:
        server.wait_until_ready()
        yield server
    finally:
        server.kill()


def queries_for(api, limit):
    with CaptureQueriesContext(connection) as queries:
        assert len(api.get("/api/v1/sessions", {"limit": limit}).data["results"]) == limit
    return len(queries)


def test_a_page_is_no_slower_than_jupyterhubs(world, web, tmp_path):
    headers = {"Authorization": f"Bearer {issue_token(world.admin, name='bench', actor=None)[1]}"}
    with peer.running_jupyterhub(tmp_path):
        for first in range(0, LARGE, 1000):
            peer.hub("POST", "/users", json={"usernames": [f"person{n}" for n in range(first, first + 1000)]})
        pages = [(f"{web.url}/api/v1/sessions?limit=50", headers), (f"{peer.URL}/hub/api/users?limit=50", peer.HEADERS)]
        (ours, theirs), (sessions, users) = race(pages, times=200)
    api = world.api(world.admin)
    _, *queries = [queries_for(api, limit) for limit in (1, 1, 50, 200)]  # The first also notes the token's use.

    print(f"\n50 sessions: {ours:.1f} ms and {len(sessions):,} bytes. Queries for 1, 50 and 200: {queries}")
    print(f"JupyterHub's 50 users: {theirs:.1f} ms and {len(users):,} bytes. gShare takes {ours / theirs:.2f} of that")
    assert len(json.loads(sessions)["results"]) == len(json.loads(users)) == 50
    assert (ours <= theirs, len(set(queries))) == (True, 1)
