"""Finding a cluster's replicas, checking them, and failing over between them."""

import threading

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from apps.fleet.prometheus_credentials import Credentials
from apps.fleet.services import clusters
from apps.metrics import backends
from apps.metrics.backends import store_of
from apps.metrics.models import Backend
from apps.metrics.prometheus import prometheus_for
from apps.metrics.requests import BUILD_INFO
from tests.monitoring.tenants.endpoint.support import DOWN, NO_SERIES, configure, error, refusal, store, success
from tests.support.world import fresh

pytestmark = pytest.mark.embedded


def health(world):
    world.run_task("watch_backends")
    world.outage(seconds=5)  # Until requests know of it.
    return {
        each["name"]: each["problem"]
        for each in world.api(world.admin).get("/api/v1/metric-backends").json()["results"]
    }


def test_two_replicas_that_are_up_do_not_double_a_series(world, cards, source):
    configure(world.cluster, prometheus_replicas=cards.url.replace("127.0.0.1", "localhost"))
    assert source.values("sum(util)") == {"": 40}


@pytest.mark.parametrize(
    "fault",
    [
        (503, "Service Unavailable", {}),
        (200, "<html>Sign in</html>", {}),
        (302, "", {"Location": DOWN}),
        error(500, "internal"),
    ],
    ids=["starting", "not prometheus", "redirect", "broken"],
)
def test_a_failing_replica_is_passed_over_and_then_left_alone(world, cards, source, fault):
    with store(lambda path: fault) as failing:
        configure(world.cluster, prometheus_url=DOWN, prometheus_replicas=f"{failing.url}, {cards.url}")
        assert source.values("sum(util)") == source.values("sum(util)") == {"": 40}
        assert (source.warnings("util"), len(failing.requests)) == ([], 1)

        for_the_reaper = prometheus_for(world.cluster)
        for _ in range(2):
            assert len(for_the_reaper.instant(for_the_reaper.select("util"), at=timezone.now())) == 3
        assert len(failing.requests) == 1


@pytest.mark.parametrize("hangs", [True, False])
def test_a_replica_that_hangs_is_given_up_but_a_slow_query_is_waited_for(world, cards, source, monkeypatch, hangs):
    monkeypatch.setattr(backends, "SILENT_SECONDS", 0.1)
    monkeypatch.setattr(backends, "SIGN_OF_LIFE_SECONDS", 0.1 if hangs else 20)
    released = threading.Event()

    def answer(path):
        if BUILD_INFO in path and not hangs:
            threading.Timer(0.05, released.set).start()
        else:
            released.wait(30)
        return success(NO_SERIES)

    with store(answer) as silent:
        configure(world.cluster, prometheus_url=silent.url, prometheus_replicas=cards.url)
        assert source.values("sum(util)") == ({"": 40} if hangs else {})
        released.set()


def test_one_callers_short_timeout_does_not_count_against_a_replica(world, source):
    released = threading.Event()
    with store(lambda path: released.wait(30) and success([])) as slow:
        configure(world.cluster, prometheus_url=slow.url)
        assert refusal(source.get("labels", timeout="100ms")) == (503, "timeout")
        released.set()
        assert not store_of(world.cluster).is_doubtful
    assert refusal(source.get("labels")) == (503, "unavailable")
    assert store_of(world.cluster).is_doubtful


@pytest.mark.parametrize(("status", "kind"), [(503, "timeout"), (422, "execution")])
def test_a_query_that_was_too_heavy_for_one_replica_is_not_tried_on_the_next(world, source, status, kind):
    with store(lambda path: error(status, kind)) as first, store(lambda path: success(NO_SERIES)) as second:
        configure(world.cluster, prometheus_url=first.url, prometheus_replicas=second.url)
        assert (refusal(source.get("query", query="util")), second.requests) == ((status, kind), [])


def test_the_health_check_puts_sound_replicas_first(world, cards):
    configure(world.cluster, prometheus_url=DOWN, prometheus_replicas=cards.url)
    assert health(world) == {DOWN: "127.0.0.1:1 does not accept connections.", cards.url: ""}
    assert store_of(world.cluster).addresses == [cards.url, DOWN]
    configure(world.cluster, prometheus_url="", prometheus_replicas="")
    assert health(world) == {}


def test_the_pods_behind_a_service_are_its_replicas(world, cards, source, api_servers):
    api_servers["lab"].add_service("monitoring", "prometheus", {}, {"p-0": DOWN, "p-1": cards.url})
    configure(world.cluster, prometheus_url=(service := "http://prometheus.monitoring.svc:9090"))
    assert {name: bool(problem) for name, problem in health(world).items()} == {
        "monitoring/p-0": True,
        "monitoring/p-1": False,
        service: True,
    }
    for_the_reaper = prometheus_for(fresh(world.cluster))
    assert len(for_the_reaper.instant(for_the_reaper.select("util"), at=timezone.now())) == 3
    assert source.values("sum(util)") == {"": 40}


def test_services_are_discovered_only_where_an_admin_said(world, cards, source, api_servers):
    server, labels = api_servers["lab"], {"app": "prometheus"}
    configure(world.cluster, prometheus_url="", prometheus_services="monitoring/app=prometheus")
    server.add_service("a-tenant", "prometheus", labels, {"theirs": cards.url})
    assert health(world) == {
        "Discovery of replicas": "No Service in monitoring has the labels app=prometheus and a pod."
    }
    assert refusal(source.get("labels")) == (503, "unavailable")

    for name in ("prometheus", "prometheus-operated"):
        server.add_service("monitoring", name, labels, {"p-0": cards.url})
    assert (health(world), source.values("sum(util)")) == ({"monitoring/p-0": ""}, {"": 40})

    server.is_down = True
    assert health(world).keys() == {"monitoring/p-0", "Discovery of replicas"}
    configure(world.cluster, prometheus_services="other/app=prometheus")
    assert (Backend.objects.count(), store_of(world.cluster).addresses) == (2, [])


def test_credentials_reach_the_store_and_neither_a_tenant_nor_a_new_replica(world, source):
    def edit(credentials=None, **changes):
        clusters.edit(fresh(world.cluster), changes, credentials=credentials, actor=world.admin)

    with store(lambda path: error(400, "bad_data", "I was sent s3cret")) as echoing:
        edit(Credentials(token="s3cret"), prometheus_url=echoing.url)
        assert source.get("query", query="util").json()["error"] == "I was sent (hidden)"
        assert echoing.requests[0][1]["Authorization"] == "Bearer s3cret"
    assert "127.0.0.1" not in source.get("query", query="util").text
    for changes in ({"prometheus_replicas": DOWN}, {"prometheus_services": "a-tenant/app=prometheus"}):
        with pytest.raises(ValidationError, match="given for another server"):
            edit(**changes)
