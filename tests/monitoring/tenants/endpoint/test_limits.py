"""What keeps one tenant from wearing out the store."""

import gzip
import re
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from django.conf import settings as django_settings

from apps.core import rate_limits
from apps.core.rate_limits import RedisStore
from apps.metrics.errors import Throttled, TimedOut
from apps.metrics.requests import MAX_REPLY_BYTES
from apps.monitoring.tenants import cache, throttle
from apps.monitoring.tenants.cache import Cache
from apps.monitoring.tenants.throttle import Throttle
from tests.monitoring import shipped
from tests.monitoring.tenants.endpoint.support import NO_SERIES, configure, refusal, store, success
from tests.support.world import START

NOW, DAY = START.timestamp(), 86400


@pytest.fixture
def tenant(monkeypatch):
    monkeypatch.setattr(throttle, "WAIT_SECONDS", 0.05)
    return uuid.uuid4().hex


def is_let_in(limits, tenant):
    try:
        with limits.turn_of(tenant):
            return True
    except Throttled:
        return False


@pytest.mark.embedded
def test_a_query_past_a_cap_never_reaches_the_store_and_one_at_it_does(world, source):
    def instant(query):
        return source.post("query", query=query)

    def over(query, days, step=3600):
        return source.post("query_range", query=query, start=NOW - days * DAY, end=NOW, step=step)

    with store(lambda path: success(NO_SERIES)) as counting:
        configure(world.cluster, prometheus_url=counting.url)
        refused = {
            "characters": instant("a" * 17_000),
            "KiB": instant("a" * 200_000),
            "nest": instant("(" * 100 + "a" + ")" * 100),
            "11,000 points": over("a", 1, step=7),
            "500,000 points": instant("max_over_time(max_over_time(a[1h:1s])[1h:1s])"),
            "10 years": instant("a @ 0"),
            "50 selectors": source.post("series", *["a"] * 51),
        }
        too_long = ["a[33d]", "a offset 33d", "a offset -33d", "a[17d] offset 16d", "rate(a[17d])[16d:1h]"]
        too_long += [f"a - a @ {NOW - 33 * DAY}", f"a[33d] @ {NOW - 100 * DAY}"]
        spans = [*map(instant, too_long), over("a", 33), over("rate(a[2d])", 31), over(f"a @ {NOW}", 33)]
        for reason, response in [*refused.items(), *(("32 days", response) for response in spans)]:
            assert (refusal(response), reason in response.json()["error"]) == ((400, "bad_data"), True), response.text
        assert counting.requests == []

        allowed = [instant("a[32d]"), over("a", 32), over("a", 1, step=8), instant("a @ 1700000000.5")]
        assert [response.status_code for response in allowed] == [200] * 4


@pytest.mark.embedded
@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_an_answer_that_is_too_large_is_refused(world, source, encoding):
    body = b"{" + b" " * MAX_REPLY_BYTES
    body = gzip.compress(body, 1) if encoding == "gzip" else body
    with store(lambda path: (200, body, {"Content-Encoding": encoding})) as wordy:
        configure(world.cluster, prometheus_url=wordy.url)
        response = source.with_headers(accept_encoding=encoding).get("query", query="a")
    assert (refusal(response), "16 MiB" in response.text) == ((422, "execution"), True)


@pytest.mark.embedded
def test_a_caller_can_shorten_the_time_limit_but_not_lengthen_it(world, source):
    released = threading.Event()
    with store(lambda path: ("slow" not in path or released.wait(60)) and success(NO_SERIES)) as hanging:
        configure(world.cluster, prometheus_url=hanging.url)
        began = time.monotonic()
        source.get("query", query="quick", timeout="1h")
        used = time.monotonic() - began
        response = source.get("query", query="slow", timeout="100ms")
        released.set()
    assert 29.5 - used <= float(re.search(r"timeout=([\d.]+)", hanging.requests[0][0])[1]) <= 29.5
    assert refusal(response) == (503, "timeout")


def test_a_team_past_its_rate_is_told_when_to_come_back(world, cards, rivals, source, source_of, settings):
    settings.TENANT_QUERIES_PER_MINUTE = 4
    teammate, rival = source_of(world.person("bob")), source_of(world.person("eve", group=rivals))
    began = time.monotonic()
    responses = [each.get("labels") for each in (source, teammate, source, teammate, rival)]
    assert [response.status_code for response in responses] == [200, 200, 429, 429, 200]
    assert refusal(responses[2]) == (429, "too_many_requests")
    assert 15 - (time.monotonic() - began) <= int(responses[2]["Retry-After"]) <= 15


def test_a_place_is_waited_for_briefly_and_comes_back_after_a_failure(tenant, settings, monkeypatch):
    settings.TENANT_QUERIES_AT_ONCE, limits = 1, Throttle(RedisStore(django_settings.REDIS_URL))
    with suppress(ConnectionError), limits.turn_of(tenant):
        assert (is_let_in(limits, tenant), is_let_in(limits, f"not-{tenant}")) == (False, True)
        raise ConnectionError

    monkeypatch.setattr(throttle, "WAIT_SECONDS", 60)
    with ExitStack() as running:
        running.enter_context(limits.turn_of(tenant))
        threading.Timer(0.05, running.close).start()
        assert is_let_in(limits, tenant)


@pytest.mark.postgres
def test_limits_hold_across_processes_with_redis(tenant, settings):
    settings.TENANT_QUERIES_AT_ONCE, settings.TENANT_QUERIES_PER_MINUTE = 1, 6
    one, other = Throttle(RedisStore(django_settings.REDIS_URL)), Throttle(RedisStore(django_settings.REDIS_URL))
    with one.turn_of(tenant):
        assert not is_let_in(other, tenant)
    assert [is_let_in(each, tenant) for each in (other, one, other, one)] == [True, True, False, False]


@pytest.mark.postgres
def test_the_place_of_a_process_that_died_comes_back(tenant, settings, monkeypatch):
    settings.TENANT_QUERIES_AT_ONCE, settings.TENANT_QUERY_SECONDS = 1, 0
    monkeypatch.setattr(throttle, "LEASE_MARGIN_SECONDS", 0.2)
    with Throttle(RedisStore(django_settings.REDIS_URL)).turn_of(tenant):
        time.sleep(0.25)
        assert is_let_in(Throttle(RedisStore(django_settings.REDIS_URL)), tenant)


@pytest.mark.embedded
def test_while_redis_is_down_each_process_keeps_the_limits_alone(tenant, settings, caplog, monkeypatch):
    monkeypatch.setattr(rate_limits, "REDIS_PAUSE_SECONDS", 3600)
    settings.TENANT_QUERIES_AT_ONCE, settings.TENANT_QUERIES_PER_MINUTE = 1, 4
    limits = Throttle(RedisStore("redis://127.0.0.1:1"))
    with limits.turn_of(tenant):
        assert not is_let_in(limits, tenant)
    assert [is_let_in(limits, tenant), is_let_in(limits, tenant)] == [True, False]
    assert caplog.text.count("Without Redis") == 1


@pytest.mark.embedded
def test_panels_that_ask_together_share_one_look_at_the_database():
    memory, looks, all_here = Cache(seconds=60), [], threading.Barrier(4)

    def ask(_):
        all_here.wait()
        return memory.get_or_set("token", lambda: looks.append(time.sleep(0.05)) or "scope")

    with ThreadPoolExecutor(4) as threads:
        assert (list(threads.map(ask, range(4))), len(looks)) == (["scope"] * 4, 1)


def test_the_wait_for_anothers_look_is_bounded_and_a_failure_is_not_remembered(monkeypatch):
    monkeypatch.setattr(cache, "WAIT_SECONDS", 0.01)
    memory = Cache(seconds=60)
    with pytest.raises(TimedOut):
        memory.get_or_set("token", lambda: memory.get_or_set("token", str))
    assert memory.get_or_set("token", lambda: "scope") == "scope"


@pytest.mark.parametrize(("seconds", "expected"), [(59, "old"), (60, "new"), (-3600, "new")])
def test_what_is_remembered_ends_in_time_and_when_the_clock_is_set_back(time_machine, seconds, expected):
    time_machine.move_to(10**9, tick=False)
    memory = Cache(seconds=60)
    memory.get_or_set("token", lambda: "old")
    memory.get_or_set("another", str)
    time_machine.shift(seconds)
    assert memory.get_or_set("token", lambda: "new") == expected
    time_machine.shift(60)
    assert memory.get_or_set("token", lambda: "newest") == "newest"


@pytest.mark.embedded
def test_grafanas_probe_for_exemplars_is_answered_though_its_times_are_in_milliseconds(cards, source):
    assert source.data("query_exemplars", query="test", start=int(NOW - 1800) * 1000, end=int(NOW) * 1000) == []


@pytest.mark.embedded
def test_no_store_is_sent_a_time_that_it_could_take_for_milliseconds(world, source):
    with store(lambda path: success([])) as recording:
        configure(world.cluster, prometheus_url=recording.url)
        assert refusal(source.get("query", query="util", time=NOW * 1000)) == (400, "bad_data")
        source.data("series", "util", start=NOW * 1000, end=NOW * 1000)
    [(path, _)] = recording.requests
    assert [float(each) < 2**32 for each in re.findall(r"(?:start|end)=([\d.]+)", path)] == [True, True]


def test_one_load_of_the_teams_dashboard_from_a_slow_store_is_not_turned_away(settings):
    """The last queries wait over 2 seconds for a place."""
    queries, limits, team = (
        shipped.targets(shipped.dashboard("gpu-team")),
        Throttle(RedisStore(settings.REDIS_URL)),
        uuid.uuid4().hex,
    )
    running, most = [], []

    def ask(query):
        with limits.turn_of(team):
            running.append(query)
            most.append(len(running))
            time.sleep(0.6)
            running.remove(query)

    with ThreadPoolExecutor(len(queries)) as threads:
        list(threads.map(ask, queries))
    assert (len(most), max(most) <= settings.TENANT_QUERIES_AT_ONCE) == (len(queries), True)
