"""gShare's ASGI application under uvicorn, where `/prometheus/` goes round Django's middleware."""

import re
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

import pytest
import requests
import time_machine
import uvicorn
from django.db import connection

from apps.monitoring.tenants import throttle
from apps.monitoring.tenants.api import gateway
from gshare_site.asgi import application
from tests.monitoring.tenants.endpoint.support import NO_SERIES, configure, store, success
from tests.support import needs, remote_write
from tests.support.prometheus import running_prometheus
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def address(world):
    server = uvicorn.Server(uvicorn.Config(application, lifespan="off", ws="none", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.mark.embedded
def test_promtool_and_federation_work_through_it(world, address, rivals, source):
    now = int(time_machine.escape_hatch.time.time())
    samples = {
        (("__name__", "util"), ("namespace", group.namespace), ("pod", pod)): [(now * 1000, value)]
        for group, pod, value in [(world.group, "ours", 10), (rivals, "secret", 99)]
    }
    url = f"http://grafana:{source.token}@{address}/prometheus"

    def promtool(*arguments):
        command = [needs.program("promtool"), "query", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        return result.stdout + result.stderr

    with running_prometheus() as prometheus:  # Its own, since federation reads the real present.
        remote_write.send(prometheus, samples)
        configure(world.cluster, prometheus_url=prometheus)
        series = f'util{{namespace="{world.group.namespace}", pod="ours"}}'
        assert promtool("instant", "--time", now, url, "util") == f"{series} => 10 @[{now}]\n"
        assert promtool("range", "--start", now - 1, "--end", now, url, "sum(util)") == f"{{}} =>\n10 @[{now}]\n"
        assert re.findall('pod="(.*?)"', promtool("series", "--match", "util", url)) == ["ours"]
        assert promtool("labels", url, "pod") == "ours\n"
        assert "bad_data" in promtool("instant", url, "sum(")

        for method in ("GET", "POST"):
            page = requests.request(method, f"{url}/federate", params={"match[]": '{__name__=~".+"}'}, timeout=30)
            assert page.headers["Content-Type"].startswith("text/plain; version=0.0.4")
            assert re.findall('pod="(.*?)"', page.text) == ["ours"]


def test_a_tenants_slow_queries_hold_up_neither_other_tenants_nor_the_console(
    world, address, rivals, source, source_of, monkeypatch, settings
):
    """Nothing here is timed: the slow queries are let go only once the others have been answered."""
    monkeypatch.setattr(throttle, "WAIT_SECONDS", 0.2)
    settings.TENANT_QUERY_SECONDS = 120
    rival, released, places = (
        source_of(world.person("eve", group=rivals)),
        threading.Event(),
        settings.TENANT_QUERIES_AT_ONCE,
    )

    def get(path, caller, **parameters):
        return requests.get(f"http://{address}{path}", parameters, headers=caller.headers, timeout=120)

    with (
        store(lambda path: ("slow" not in path or released.wait(120)) and success(NO_SERIES)) as hanging,
        ThreadPoolExecutor(30) as threads,
    ):
        configure(world.cluster, prometheus_url=hanging.url)
        try:
            slow = [threads.submit(get, "/prometheus/api/v1/query", source, query="slow") for _ in range(30)]
            turned_away = [future.result() for future in islice(as_completed(slow), 30 - places)]
            assert {(each.status_code, each.headers["Retry-After"]) for each in turned_away} == {(429, "1")}
            wait_for(lambda: len(hanging.requests) == places)

            assert get("/prometheus/api/v1/query", rival, query="quick").json()["data"] == NO_SERIES
            assert [get(path, source).status_code for path in ("/api/v1/sessions", "/accounts/login/")] == [200, 200]
            assert sum(not future.done() for future in slow) == places
            if pool := getattr(connection, "pool", None):  # The test itself holds one.
                wait_for(lambda: pool.get_stats()["pool_size"] - pool.get_stats()["pool_available"] <= 1)
        finally:
            released.set()
    assert sum(future.result().status_code == 200 for future in slow) == places


@pytest.mark.embedded
def test_a_huge_body_and_a_crash_are_answered_as_prometheus_would(address, source, monkeypatch):
    url = f"http://{address}/prometheus/api/v1/query"
    huge = requests.post(url, {"query": "a" * 300_000}, headers=source.headers, timeout=30)
    assert (huge.status_code, huge.json()["errorType"]) == (400, "bad_data")
    monkeypatch.setattr(gateway, "answer", lambda call: 1 / 0)
    crashed = requests.get(url, headers=source.headers, timeout=30)
    assert (crashed.status_code, crashed.json()["errorType"]) == (500, "internal")
