"""A cluster whose series lie on two Prometheus servers, against one server that has them all."""

import uuid
from datetime import timedelta

import pytest
import requests
from django.utils import timezone

from apps.core.http import Reply
from apps.metrics import holdings, shards
from apps.metrics.backends import store_of
from apps.metrics.errors import Unreachable
from apps.metrics.holdings import Holdings, Place
from apps.metrics.models import Backend
from apps.metrics.prometheus import prometheus_for
from apps.metrics.promql import confine
from apps.metrics.requests import FEDERATE, Request
from tests.monitoring.tenants.endpoint.support import configure, error, refusal, store
from tests.support import remote_write
from tests.support.prometheus import running_prometheus, shared_prometheus
from tests.support.world import START, fresh

pytestmark = pytest.mark.embedded

NOW = START.timestamp()
# Each series, its value now, and the servers that have it.
SERIES = [
    ("util", {"pod": "a", "node": "n1"}, 10, "first"),
    ("util", {"pod": "b", "node": "n1"}, 30, "second"),
    ("util", {"pod": "c", "node": "n2"}, 80, "first second"),
    ("util", {"pod": "d", "node": "n2"}, 0, "second"),
    ("limit", {"pod": "a", "node": "n1"}, 50, "second"),
    ("limit", {"pod": "b", "node": "n1"}, 0, "first"),
    ("rack", {"node": "n1", "rack": "east"}, 2, "first"),
    ("wait_bucket", {"le": "1"}, 4, "first"),
    ("wait_bucket", {"le": "5"}, 9, "second"),
    ("wait_bucket", {"le": "+Inf"}, 10, "first"),
]
QUERIES = [
    *("util", "rate(util[5m]) * 60", "-sum(util)", "1 + 1", "vector(1)", "sum(util) + time()", "sum(nothing)"),
    *(f"{name} by (node) (util)" for name in ("sum", "count", "avg", "min", "max", "group", "stddev", "stdvar")),
    *("sum without (pod) (util)", "topk(2, util)", "bottomk by (node) (1, util)", "quantile(0.3, util)"),
    *('count_values("v", util > bool 20)', "max(sum by (node) (util))", "sum(util) / sum(limit)"),
    *("util / limit", "util % limit", "util < limit", "util < bool limit", "util < on (pod) limit", "util ^ limit"),
    *("util - ignoring (node) limit", "util * on (node) group_left (rack) rack", "rack < on (node) group_right util"),
    *("util and limit", "util unless on (node) rack", "limit or util", "50 < sum by (node) (util)", "2 / sum(util)"),
    *("scalar(sum(util))", "scalar(util)", "util > scalar(rack)", "vector(scalar(rack))", "sum(nothing) or vector(0)"),
    *("absent(rack)", 'absent(nothing{pod="a"})', "absent_over_time(rack[5m])", "absent(sum(rack))"),
    *("clamp(sum by (pod) (util), 20, 50)", "round(avg(util) / 7, 0.5)", "ln(min(util))", "sort_desc(util)"),
    *(f"histogram_quantile({rank}, sum by (le) (wait_bucket))" for rank in (0.2, 0.7, 0.99)),
]


@pytest.fixture(scope="module")
def servers():
    with running_prometheus() as first, running_prometheus() as second:
        yield {"first": first, "second": second, "whole": shared_prometheus()}


@pytest.fixture
def sharded(world, servers):
    """Returns the matchers that confine a query to the group."""
    own = {"cluster": uuid.uuid4().hex, "namespace": world.group.namespace}
    for server, url in servers.items():
        held = [(name, labels, now) for name, labels, now, where in SERIES if server in (*where.split(), "whole")]
        samples = {
            tuple(sorted({"__name__": name, **labels, **own}.items())): [
                (int(NOW - 60 * ago) * 1000, now * (1 - ago / 20)) for ago in reversed(range(10))
            ]
            for name, labels, now in [*held, ("up", {"job": "gpus", "instance": server}, 1)]
        }
        remote_write.send(url, samples)
    matcher = f'cluster="{own["cluster"]}"'
    configure(
        world.cluster,
        prometheus_url=servers["first"],
        prometheus_replicas=servers["second"],
        prometheus_matcher=matcher,
    )
    world.run_task("watch_backends")
    return f'namespace="{world.group.namespace}",{matcher}'


def comparable(data, *, keeps_order=False):
    result = [{"metric": {}, "value": data["result"]}] if data["resultType"] == "scalar" else data["result"]
    rows = [
        (
            sorted(each["metric"].items()),
            [
                (at, text if text == "NaN" else round(float(text), 6))
                for at, text in each.get("values") or [each["value"]]
            ],
        )
        for each in result
    ]
    return data["resultType"], rows if keeps_order else sorted(rows, key=lambda row: row[0])


def test_queries_are_answered_as_one_server_with_every_series_would(servers, sharded, source):
    for query in [*QUERIES, "util[3m]"]:
        spans = {"query": {"time": NOW}, "query_range": {"start": NOW - 840, "end": NOW, "step": 120}}
        for path in ["query"] if query.endswith("]") else spans:
            asked = {"query": confine(query, sharded).text, **spans[path]}
            expected = requests.get(f"{servers['whole']}/api/v1/{path}", asked, timeout=30).json()["data"]
            answer, keeps_order = (
                source.document(path, query=query, **spans[path]),
                query.startswith("sort") and path == "query",
            )
            assert comparable(answer["data"], keeps_order=keeps_order) == comparable(
                expected, keeps_order=keeps_order
            ), query
            assert "warnings" not in answer, query


def test_lists_and_gshares_own_queries_cover_both_servers(world, sharded, source):
    assert source.data("label/pod/values") == ["a", "b", "c", "d"]
    assert len(source.data("series", "util")) == 4
    assert source.data("status/buildinfo")["version"]
    own = prometheus_for(fresh(world.cluster))
    assert len(own.stored(own.select("util"), start=START - timedelta(minutes=5), end=timezone.now())) == 4


def test_what_cannot_be_computed_across_servers_says_so(sharded, source):
    assert source.warnings("max_over_time(sum(util)[5m:1m])") == [shards.INEXACT]
    assert source.warnings("sum(util)" + " + 1" * 300) == [shards.INEXACT]
    assert refusal(source.get("query", query="util * on (node) util")) == (400, "bad_data")


def test_a_server_that_is_down_is_missed_and_never_passed_over_in_silence(world, servers, sharded, source):
    with store(lambda path: error(500, "internal")) as broken:
        Backend.objects.filter(address=servers["second"]).update(address=broken.url)
        configure(world.cluster, prometheus_replicas=broken.url)
        world.run_task("watch_backends")

        assert (source.values("sum(util)"), source.warnings("sum(util)")) == ({"": 90}, [shards.PARTIAL])
        with pytest.raises(Unreachable):
            prometheus_for(fresh(world.cluster)).instant("util", at=timezone.now())


def test_a_service_is_not_asked_once_its_pods_differ(world, servers, sharded, source, api_servers):
    api_servers["lab"].add_service("monitoring", "prometheus", {}, {"p-0": servers["first"], "p-1": servers["second"]})
    configure(
        world.cluster, prometheus_url=(service := "http://prometheus.monitoring.svc:9090"), prometheus_replicas=""
    )
    world.run_task("watch_backends")

    assert (source.values("sum(util)"), source.warnings("sum(util)")) == ({"": 120}, [])
    assert {row.name for row in Backend.objects.exclude(address__in=store_of(fresh(world.cluster)).addresses)} == {
        service
    }


def test_federation_gives_each_series_once():
    def shard(*lines):
        return lambda _: Reply(200, "\n".join(["# TYPE a untyped", *lines]).encode())

    first, second = shard('a{pod="x y"} 1 1000', "b 2 1000"), shard('a{pod="x y"} 1.5 1200', 'a{pod="z"} 3 1200')

    page = shards.ask([first, second], Request(FEDERATE)).body.decode()

    assert page == '# TYPE a untyped\na{pod="x y"} 1 1000\na{pod="z"} 3 1200\n# TYPE b untyped\nb 2 1000\n'


def holding(settled, new=""):
    return Holdings(frozenset(settled + new), frozenset(settled))


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        ([holding("abc", new="x"), holding("abc", new="y")], [Place(0), Place(0)]),
        ([holding("a"), holding("abc")], [Place(0, is_behind=True), Place(0)]),
        ([holding("abc"), holding("abd"), holding("abc")], [Place(0), Place(1), Place(0)]),
        ([holding("abc"), None], [Place(0), Place(0)]),
    ],
    ids=["replicas that have each found a new pod", "a replica that lost its disk", "an overlap", "never surveyed"],
)
def test_servers_are_replicas_unless_each_has_something_of_its_own(held, expected):
    assert list(holdings.places(dict(zip("123", held, strict=False)), {}).values()) == expected
