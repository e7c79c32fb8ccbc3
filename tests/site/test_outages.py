"""A real web process, whose own PostgreSQL and Redis are stopped and frozen under it."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import psycopg
import pytest
import requests

from tests.support.production_stack import running_stores
from tests.support.server import ADMIN, PASSWORD, Server
from tests.support.waiting import wait_for

pytestmark = pytest.mark.postgres

PATIENCE_SECONDS = 15  # Less than a request would wait for the pool.


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_stores() as (postgres, broker):
        server = Server(tmp_path_factory.mktemp("outages"))
        server.postgres, server.env["REDIS_URL"] = postgres.url, broker.url
        with server:
            server.manage("bootstrap")
            server.spawn(*server.command, "web", "--port", str(server.port))
            server.token, server.database_server, server.broker = server.api().headers, postgres, broker
            server.wait_until_ready()
            yield server


@contextmanager
def stopped(store):
    store.stop()
    try:
        yield
    finally:
        store.start()


@contextmanager
def frozen(store):
    """It accepts connections, and answers on none."""
    parent = psutil.Process(store.process.pid)
    parent.suspend()
    processes = [parent, *parent.children()]
    try:
        for process in processes:
            os.kill(process.pid, signal.SIGSTOP)
        yield
    finally:
        for process in reversed(processes):
            os.kill(process.pid, signal.SIGCONT)


def sign_in(site, email=ADMIN, password=PASSWORD):
    browser, url = requests.Session(), f"{site.url}/accounts/login/"
    csrf = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(url).text)[1]
    answer = browser.post(url, {"csrfmiddlewaretoken": csrf, "login": email, "password": password})
    assert answer.status_code == 200
    return browser, answer.text


def get(site, path, **options):
    return requests.get(site.url + path, headers=site.token, timeout=PATIENCE_SECONDS, **options)


@pytest.mark.parametrize("outage", [stopped, frozen])
def test_without_postgresql_each_kind_of_caller_gets_503_until_it_is_back(site, outage):
    browser, _ = sign_in(site)
    paths = [
        "/tokens/",
        "/api/v1/users/me",
        "/metrics",
        "/readyz",
        "/prometheus/api/v1/labels",
    ] * 8  # More than the pool has connections.
    with outage(site.database_server), ThreadPoolExecutor(len(paths)) as threads:
        for _ in ("under way as it is noticed", "once it is known"):
            answers = list(threads.map(lambda path: get(site, path, cookies=browser.cookies), paths))
            assert {answer.status_code for answer in answers} == {503}
            page, api, metrics, ready, prometheus = answers[:5]
            assert {answer.headers["Retry-After"] for answer in (page, api, metrics, prometheus)} == {"5"}
            assert "cannot reach its database" in page.text
            assert api.json()["error"]["code"] == "database_unavailable"
            assert prometheus.json()["errorType"] == "unavailable"
            assert ready.json()["database"] == "unavailable"
        changes = f"{site.url}/internal/gateway/clu_1/changes"
        gateway = requests.post(changes, headers={"Authorization": "Bearer unknown"}, timeout=PATIENCE_SECONDS)
        assert (gateway.status_code, get(site, "/healthz").status_code) == (503, 200)
    wait_for(lambda: get(site, "/api/v1/users/me").ok)
    assert "API tokens" in browser.get(f"{site.url}/tokens/").text


def test_a_request_that_waits_for_a_lock_is_no_outage(site):
    waited_long = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND now() - query_start > '5s'"
    url = site.env["DATABASE_URL"]
    with ThreadPoolExecutor() as threads, psycopg.connect(url, autocommit=True) as observer:
        with psycopg.connect(url) as holder:
            holder.execute("LOCK accounts_apitoken")
            answer = threads.submit(requests.get, f"{site.url}/api/v1/users/me", headers=site.token)
            wait_for(lambda: observer.execute(waited_long).fetchone())
        assert answer.result().status_code == 200


@pytest.mark.parametrize("outage", [stopped, frozen])
def test_without_redis_people_sign_in_and_guessing_stays_slow(site, outage):
    with outage(site.broker):
        assert "No sessions yet" in sign_in(site)[1]
        pages = [sign_in(site, f"{outage.__name__}@example.org", "a guess")[1] for _ in range(6)]
        assert ["Too many failed" in page for page in pages] == [False] * 5 + [True]
