"""The client, against a real Prometheus and against servers that misbehave."""

import gzip
import json
from datetime import timedelta

import pytest
from django.utils import timezone

from apps.core import http
from apps.fleet.models import Cluster
from apps.fleet.prometheus_credentials import Credentials
from apps.metrics import expressions
from apps.metrics.backends import Store
from apps.metrics.errors import QueryError
from apps.metrics.prometheus import Prometheus, prometheus_for
from apps.runtimes import exporters as names
from tests.runtimes.kubernetes.credentials import SERVER
from tests.support import exporters
from tests.support.web_server import web_server
from tests.support.world import START

pytestmark = pytest.mark.embedded

EMPTY = json.dumps({"status": "success", "data": {"resultType": "vector", "result": []}})
AWKWARD = ['a"} or {job=~".+', "a\\", "a.*", "a|b", "(a", "[a-z]{2}^$+?", "line\nbreak", "é😀", "`a`", "ab"]


def ask(url, **credentials):
    client = Prometheus(Store(Cluster(prometheus_url=url), credentials=Credentials(**credentials)))
    return client.stored("up", start=START, end=START)


def test_a_cluster_may_have_no_prometheus(world):
    assert prometheus_for(world.cluster) is None


def test_instant_and_range_queries(world, feed):
    feed.jobs, feed.hostname_label = {"dcgm", "node"}, "hostname"
    world.outage(hours=2)
    feed.catch_up()
    prometheus, now = prometheus_for(world.cluster), timezone.now()
    received = f"rate({prometheus.select('node_network_receive_bytes_total')}[5m])"

    cards = prometheus.instant(prometheus.select("DCGM_FI_DEV_GPU_TEMP"), at=now)
    [traffic] = prometheus.over_range(received, start=now - timedelta(hours=1), end=now, step=timedelta(minutes=1))

    assert {(each.labels["hostname"], names.card_of(each.labels), *each.samples) for each in cards} == {
        ("node1", f"GPU-node1-{index}", (now, 31)) for index in range(2)
    }
    assert [sample.value for sample in traffic.samples] == [pytest.approx(1e6)] * 61
    assert prometheus.instant("6 * 7", at=now)[0].samples == [(now, 42)]
    assert prometheus.instant("vector(0) / 0", at=now) == []
    assert prometheus.over_range("vector(1)", start=now - timedelta(days=30), end=now, step=timedelta(0))
    with pytest.raises(QueryError, match=r"refused a query: .*parse error"):
        prometheus.instant("sum(", at=now)


def test_a_filter_matches_its_own_text_and_nothing_else(world, feed):
    feed.push(exporters.page(("thing", {"name": text}, 1) for text in AWKWARD) + "thing 1\n")
    prometheus = prometheus_for(world.cluster)

    def found(matcher):
        return [each.labels["name"] for each in prometheus.instant(prometheus.select("thing", matcher), at=START)]

    for text in AWKWARD:
        assert found(expressions.equal("name", text)) == found(expressions.one_of("name", [text, "other"])) == [text]
    assert found(expressions.one_of("name", [])) == found(expressions.equal("name", "\ud800\0")) == []


@pytest.mark.parametrize(
    ("credentials", "authorization"),
    [({"token": "t0ken"}, "Bearer t0ken"), ({"username": "me", "password": "pé:ss"}, "Basic bWU6cMOpOnNz")],
)
def test_a_private_ca_a_login_and_headers_are_used(tmp_path, monkeypatch, credentials, authorization):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:1")
    (pem := tmp_path / "server.pem").write_text(SERVER.certificate + SERVER.key)
    with web_server(lambda _: (200, EMPTY, {}), pem=pem) as server:
        with pytest.raises(QueryError, match="certificate that is not trusted"):
            ask(server.url, **credentials)
        ask(f"{server.url}/mimir/", ca=SERVER.certificate, headers={"X-Scope-OrgID": "campus"}, **credentials)

    [(path, headers)] = server.requests
    assert path.startswith("/mimir/api/v1/query?")
    assert (headers["Authorization"], headers["X-Scope-OrgID"]) == (authorization, "campus")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((302, "", {"Location": "/elsewhere"}), "a redirect, which gShare does not follow"),
        ((401, "Bad token t0ken", {}), "Check the Prometheus credentials"),
        ((400, '{"status": "error", "error": "t0ken may not read s3cret"}', {}), "(hidden) may not read (hidden)."),
        ((200, "<h1>Sign in</h1>", {}), "not as Prometheus does"),
        ((200, '{"status": "success", "data": {"resultType": "vector", "result": [1]}}', {}), "not as Prometheus"),
        ((200, EMPTY[:-1] + ', "warnings": ["a store is down"]}', {}), "partial answer: a store is down."),
        ((200, EMPTY, {"Content-Length": 1000}), "broke off"),
        ((200, gzip.compress(bytes(http.MAX_REPLY_BYTES + 1), 1), {"Content-Encoding": "gzip"}), "larger than 32 MiB"),
    ],
    ids=["redirect", "refused", "echo", "html", "malformed", "partial", "cut short", "huge"],
)
def test_a_bad_answer_is_one_error_after_one_request_and_tells_no_secret(answer, message):
    with web_server(lambda _: answer) as server, pytest.raises(QueryError) as caught:
        ask(server.url, token="t0ken", headers={"X-Key": "s3cret"})

    assert message in str(caught.value)
    assert not any(secret in str(caught.value) for secret in ("t0ken", "s3cret"))
    assert len(server.requests) == 1


@pytest.mark.parametrize("flawed", [EMPTY[:-1] + ', "warnings": ["a store is down"]}', '{"data": 1}'])
def test_an_answer_that_is_partial_or_malformed_is_made_up_for_by_the_next_replica(flawed):
    with web_server(lambda _: (200, flawed, {})) as first, web_server(lambda _: (200, EMPTY, {})) as second:
        prometheus = Prometheus(Store(Cluster(prometheus_url=first.url, prometheus_replicas=second.url)))
        assert prometheus.stored("up", start=START, end=START) == []
    assert (len(first.requests), len(second.requests)) == (1, 1)
