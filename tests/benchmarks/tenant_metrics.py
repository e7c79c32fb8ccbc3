"""`make bench-tenant-metrics`: what `/prometheus/` adds to the same confined query sent straight to Prometheus.

Two real servers, one with ten times the other's tenants, share one Prometheus. Each way of asking keeps one
connection open, and they take turns request by request, so that a busy machine slows all of them alike.
"""

import json
import statistics
import sys
import time
import timeit
from contextlib import ExitStack
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import psutil
import pytest

from apps.metrics.promql import confine
from tests.support import remote_write
from tests.support.prometheus import running_prometheus
from tests.support.server import Server

FEW, MANY = 100, 1000
TIMES = 900
MOST_ADDED_MS, MOST_ADDED_SHARE, MOST_GROWTH = 3, 0.15, 1.15
SMALL_QUERY = "avg by (pod) (avg_over_time(gpu_utilization[5m]))"
LARGE_SERIES, LARGE_POINTS, STEP = 100, 480, 15

SEED = """
import json
from apps.accounts.models import Group, Membership, User
from apps.accounts.services import issue_token, use_token
from apps.fleet.models import Cluster
from django.db import transaction
with transaction.atomic():
    Cluster.objects.create(name="bench", uid="bench", prometheus_url={url!r})
    tokens = []
    for n in range({count}):
        user = User.objects.create(email=f"person{{n}}@example.org")
        Membership.objects.create(user=user, group=Group.objects.create(name=f"t{{n}}", namespace=f"gshare-t{{n}}"))
        tokens.append(issue_token(user, name="bench", actor=None)[1])
        use_token(tokens[-1])
print(json.dumps(tokens))
"""


class Way:
    """One kept-alive connection, and the milliseconds that each request took until its last byte."""

    def __init__(self, url, tokens=(), process=None):
        self.parts, self.tokens, self.process = urlsplit(url), tokens, process
        self.connection = HTTPConnection(self.parts.netloc, timeout=60)

    def ask(self, tenant, endpoint, form, encoding):
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept-Encoding": encoding}
        if self.tokens:
            headers["Authorization"] = f"Bearer {self.tokens[tenant]}"
        else:
            form = form | {"query": confine(form["query"], f'namespace="gshare-t{tenant}"').text}
        body, began = urlencode(form).encode(), time.perf_counter()
        self.connection.request("POST", f"{self.parts.path}/api/v1/{endpoint}", body, headers)
        response = self.connection.getresponse()
        answer = response.read()
        milliseconds = 1000 * (time.perf_counter() - began)
        assert response.status == 200, answer
        return milliseconds, answer


def race(ways, tenants, endpoint, form, encoding="identity"):
    """Each way's times, and the length of an answer, which has to be the same whichever way it came."""
    times = [[] for _ in ways]
    for way in ways:
        way.connection.close()  # The server may have, while it was idle.
    for turn, tenant in enumerate(tenants):
        lengths = set()
        for offset in range(len(ways)):
            place = (turn + offset) % len(ways)
            milliseconds, answer = ways[place].ask(tenant, endpoint, form, encoding)
            times[place].append(milliseconds)
            lengths.add(len(answer))
        [length] = lengths
    return times, length


def report(title, times, length):
    direct, *through = map(statistics.median, times)
    slowest_direct, *slowest = (statistics.quantiles(each, n=100, method="inclusive")[98] for each in times)
    print(f"\n{title}: {length:,} bytes, {len(times[0])} times, {direct:.2f} ms straight to Prometheus")
    for count, median, tail in zip((FEW, MANY), through, slowest, strict=True):
        added = f"{median - direct:+.2f} ms ({median / direct - 1:+.0%})"
        print(f"  {count:>5} tenants: {added} at the median, {tail - slowest_direct:+.2f} ms at p99")
    return direct, through


def fill(url, now):
    def labels(name, tenant, pod):
        return ("__name__", name), ("namespace", f"gshare-t{tenant}"), ("pod", f"train-{pod}")

    def samples(count, seed):
        return [((now - STEP * age) * 1000, (seed + age) * 37 % 1000 / 10) for age in reversed(range(count))]

    large = {labels("gpu_power", 0, pod): samples(LARGE_POINTS, pod) for pod in range(LARGE_SERIES)}
    small = {labels("gpu_utilization", tenant, pod): samples(8, pod) for tenant in range(MANY) for pod in range(4)}
    remote_write.send(url, large | small)


def start(server, prometheus_url, tenants):
    server.env["GSHARE_TENANT_QUERIES_PER_MINUTE"] = "1000000"  # Counted as ever, but never reached.
    server.manage("bootstrap")
    tokens = json.loads(server.manage("shell", "--no-imports", "-c", SEED.format(url=prometheus_url, count=tenants)))
    if server.postgres:
        flags = ["--port", str(server.port), "--no-access-log"]
        server.spawn(sys.executable, "-m", "uvicorn", "gshare_site.asgi:application", *flags)
        server.wait_until_ready()
    else:
        server.start()
    return Way(f"{server.url}/prometheus", tokens, psutil.Process(server.processes[-1].pid))


@pytest.fixture
def ways(tmp_path_factory):
    with ExitStack() as stack:
        url = stack.enter_context(running_prometheus())
        servers = [stack.enter_context(Server(tmp_path_factory.mktemp("server"))) for _ in (FEW, MANY)]
        print("\nOn PostgreSQL and Redis" if servers[0].postgres else "\nOn SQLite, with gshare up")
        yield url, [Way(url), start(servers[0], url, FEW), start(servers[1], url, MANY)]


def test_added_latency(ways):
    (url, ways), now = ways, int(time.time())
    fill(url, now)
    small = {"query": SMALL_QUERY, "time": now}
    large = {"query": "gpu_power", "start": now - STEP * (LARGE_POINTS - 1), "end": now, "step": STEP}
    race(ways, [0] * 50, "query", small)

    _, afresh = report("A small query, with a token that is not remembered", *race(ways, range(3, FEW), "query", small))
    used = [sum(way.process.cpu_times()[:2]) for way in ways[1:]]
    direct, through = report("A small query", *race(ways, [n % 3 for n in range(TIMES)], "query", small))
    used = [
        1000 * (sum(way.process.cpu_times()[:2]) - before) / TIMES for way, before in zip(ways[1:], used, strict=True)
    ]
    print(f"  The servers used {used[0]:.2f} and {used[1]:.2f} ms of CPU for each")
    larges = [
        report(f"A large answer, as {encoding}", *race(ways, [0] * times, "query_range", large, encoding))
        for encoding, times in [("gzip", 30), ("identity", 150)]
    ]
    seconds = min(timeit.repeat(lambda: confine(SMALL_QUERY, 'namespace="a"').text, number=100, repeat=20)) / 100
    print(f"\nRewriting the small query takes {seconds * 10**6:.0f} µs")

    assert max(through) - direct <= MOST_ADDED_MS
    assert through[1] - direct <= (through[0] - direct) * MOST_GROWTH
    assert afresh[1] <= afresh[0] * MOST_GROWTH
    assert all(max(medians) <= straight * (1 + MOST_ADDED_SHARE) for straight, medians in larges)
