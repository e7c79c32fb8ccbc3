"""Queries across clusters, against one real Prometheus that holds every cluster's series with a `cluster` label."""

import math
import uuid
from datetime import timedelta

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from apps.monitoring.tenants.queries import ONLY_IN_ANSWERS, PER_CLUSTER
from tests.monitoring.tenants.endpoint.support import DOWN, configure, refusal, store, success
from tests.support.world import START

pytestmark = pytest.mark.embedded

EXACT = [
    *("M", "M[2m]", "rate(M[2m]) * 2", "M > 3", "sum by (cluster) (M)", "avg without (pod) (M)"),
    *("sum(M > 0)", "(sum by (kind) (M))", "sum without (cluster, pod) (M)", "count(M)", "group by (kind) (M)"),
    *(
        "min(M)",
        "max by (kind) (M)",
        "avg(M > 0)",
        "avg by (pod) (M)",
        "avg without (cluster) (M)",
        'count_values("v", M)',
    ),
    *("topk(2, M)", "bottomk by (kind) (1, M)", "topk without (cluster, pod) (1, M)", "topk(0, M)"),
    *("sum(count by (pod) (M))", "max(max by (pod) (M))", "sum(M / 0 > 0)", "sum(M > 0) by (missing)"),
    *("1 + 1", "vector(1)", "sort(M)", "sort_desc(sum by (pod) (M))"),
]
NAMING_CLUSTERS = [
    *('M{cluster="east"}', 'sum(M{cluster=~"l.b|x"} > 0)', 'M{cluster!="lab"}', 'M{cluster=""}'),
    *('M{cluster="east"} or M{cluster="lab",pod="a"}', 'scalar(count(M{cluster="east"}))'),
    'count(M{cluster="missing"}) or vector(0)',
]


@pytest.fixture
def metric(world, cards, east):
    """A name whose series differ in number and over time in the two clusters. One is NaN."""
    name, namespace = f"m{uuid.uuid4().hex}", world.group.namespace
    for age in reversed(range(4)):
        lab = {("a", "x"): 1 + 3 * age, ("b", "x"): 5.75, ("c", "y"): 2.25, ("d", "y"): math.nan}
        for feed, values in [(cards, lab), (east, {("a", "x"): 8.5 - age, ("e", "y"): 6.125})]:
            lines = (f'{name}{{namespace="{namespace}",pod="{p}",kind="{k}"}} {v}' for (p, k), v in values.items())
            feed.push("\n".join(lines).replace(" nan", " NaN"), at=START - timedelta(seconds=30 * age), instance=name)
    return name


def test_what_is_given_without_a_warning_is_what_one_store_of_all_clusters_gives(cards, east, metric, source):
    def comparable(data):
        return (
            data
            if data["resultType"] == "scalar"
            else sorted(data["result"], key=lambda s: sorted(s["metric"].items()))
        )

    now = START.timestamp()
    asked = [("query", {"time": now}), ("query_range", {"start": now - 120, "end": now, "step": 30})]
    for query in (text.replace("M", metric) for text in [*EXACT, *NAMING_CLUSTERS]):
        stored = (
            query.replace('"east"', f'"{east.label}"').replace('"lab"', f'"{cards.label}"').replace("l.b", cards.label)
        )
        for path, times in asked[:1] if query.endswith("]") or query.startswith("scalar") else asked:
            reply = requests.get(f"{cards.url}/api/v1/{path}", {"query": stored, **times}, timeout=10)
            reply._content = reply.text.replace(cards.label, "lab").replace(east.label, "east").encode()
            ours = source.document(path, query=query, **times)
            assert (comparable(ours["data"]), ours.get("warnings")) == (comparable(reply.json()["data"]), None), query


def test_sorting_is_done_across_clusters(east, source):
    assert list(source.values("sort(util)", "cluster", "pod").values()) == [10, 30, 80]
    assert list(source.values("sort_desc(sum by (pod) (util))", "pod").values()) == [90, 30]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("quantile(0.5, util)", {"lab": 20, "east": 80}),
        ("sum(util) / count(util)", {"lab": 20, "east": 80}),
        ("count(count by (pod) (util))", {"lab": 2, "east": 1}),
        ("scalar(sum(util))", {"lab": 40, "east": 80}),
        ('absent(util{pod="b"})', {"east": 1}),
    ],
)
def test_an_aggregate_that_cannot_be_merged_says_whose_it_is(east, source, query, expected):
    assert (source.values(query, "cluster"), source.warnings(query)) == (expected, [PER_CLUSTER])


def test_lookups_and_federation_know_the_cluster_label(world, cards, east, source):
    assert source.data("label/cluster/values") == ["east", "lab"]
    assert source.data("label/cluster/values", 'util{pod="b"}') == ["lab"]
    assert source.data("label/pod/values", '{cluster="east"}') == ["a"]
    assert source.data("series", '{cluster="missing"}') == []
    assert [(each["cluster"], each["pod"]) for each in source.data("series", 'util{pod="a"}')] == [
        ("east", "a"),
        ("lab", "a"),
    ]

    page = '# TYPE m untyped\nm{cluster="db",note="a\\"} 1,b=\\\\"} 1 5\n# TYPE n untyped\nn{instance=""} NaN 5\n'
    with store(lambda path: (200, page, {})) as federating:
        for cluster in (world.cluster, world.cluster.__class__.objects.get(name="east")):
            configure(cluster, prometheus_url=federating.url)
        families = list(text_string_to_metric_families(source.get("/federate", "m").text))
    assert [family.name for family in families] == ["m", "n"]
    labels = {"exported_cluster": "db", "note": 'a"} 1,b=\\'}
    assert [sample.labels for sample in families[0].samples] == [labels | {"cluster": name} for name in ("east", "lab")]


def test_one_cluster_can_be_named_by_a_header_and_still_by_its_label(east, source):
    only = source.with_headers(x_tenant_cluster="east")
    assert (only.values("quantile(0.5, util)"), only.warnings("quantile(0.5, util)")) == ({"": 80}, [])
    for matcher in ('="east"', '=~"(lab|east)"'):
        assert only.values(f"util{{cluster{matcher}}}", "cluster") == {"east": 80}
    assert refusal(source.with_headers(x_tenant_cluster="west").get("labels")) == (403, "forbidden")


def test_a_query_on_the_label_that_only_answers_have_is_warned_of(east, source):
    assert source.warnings("sum by (exported_cluster) (util)") == [ONLY_IN_ANSWERS]


def test_a_partial_answer_carries_a_warning_and_none_at_all_is_an_error(world, east, source):
    east.set_url(DOWN)
    assert source.values("sum(util)") == {"": 40}
    for document in (source.document("query", query="sum(util)"), source.document("series"), source.document("labels")):
        [warning] = document["warnings"]
        assert "partial: it lacks the cluster east" in warning
    assert source.get("/federate", "util").text.startswith("# WARNING This answer is partial")
    assert source.warnings('sum(util{cluster="lab"})') == source.warnings("1 + 1") == []

    configure(world.cluster, prometheus_url=DOWN)
    assert refusal(source.get("query", query="util")) == (503, "unavailable")


def test_a_stores_own_warning_and_refusal_are_passed_on(world, east, source):
    assert refusal(source.get("query", query="util + on (job) util")) == (422, "execution")
    with store(lambda path: success({"resultType": "vector", "result": []}, warnings=["a store is down"])) as thanos:
        configure(world.cluster, prometheus_url=thanos.url)
        assert source.warnings("util") == ["lab: a store is down"]


def test_without_any_prometheus_the_error_says_so(source):
    assert "A super_admin can set one" in source.get("query", query="up").json()["error"]
