"""Through gShare, a Prometheus with every tenant must answer as one does that has only the caller's series."""

import math
import os
from dataclasses import dataclass
from urllib.parse import urlencode

import pytest
import requests

from apps.fleet.models import Cluster
from apps.metrics.promql import Query, confine
from apps.monitoring.tenants.models import NamespaceBinding
from tests.metrics.promql import generator, tenants
from tests.support.prometheus import running_prometheus
from tests.support.world import START

pytestmark = pytest.mark.embedded

NOW = int(START.timestamp())
INSTANT = ("query", {"time": NOW})
RANGE = ("query_range", {"start": NOW - 900, "end": NOW, "step": 180})
GENERATED = generator.queries(1, int(os.environ.get("GSHARE_TEST_QUERIES", 150)), now=NOW)
SPREAD = "team-on-two-clusters"


class Direct:
    def __init__(self, url):
        self.url, self.session = url, requests.Session()
        self.session.trust_env = False

    def __call__(self, query, kind):
        return Answer.of(self.session.post(f"{self.url}/api/v1/{kind[0]}", {"query": query, **kind[1]}, timeout=30))


@dataclass
class Answer:
    status: int
    type: str
    series: dict

    @classmethod
    def of(cls, reply):
        data = reply.json().get("data") or {"resultType": "", "result": []}
        result = [{"metric": {}, "value": data["result"]}] if data["resultType"] == "scalar" else data["result"]
        series = {frozenset(each["metric"].items()): dict(each.get("values") or [each["value"]]) for each in result}
        return cls(reply.status_code, data["resultType"], series)

    def __eq__(self, other):
        return self._shape() == other._shape() and all(
            value == (theirs := other.series[labels][at]) or math.isclose(float(value), float(theirs), abs_tol=1e-9)
            for labels, values in self.series.items()
            for at, value in values.items()
        )

    def _shape(self):
        return self.status, self.type, {labels: list(values) for labels, values in self.series.items()}


def is_left_to_chance(ask):
    """Prometheus keeps a range's series in a Go map, whose order decides ties in topk and the last bits of a sum."""
    first = ask()
    return any(ask() != first for _ in range(100))


@pytest.fixture(scope="module")
def everyone():
    with running_prometheus() as url:
        tenants.load(url, tenants.EVERYONE, now=NOW)
        tenants.load(url, {SPREAD: 4}, now=NOW, cluster="east")
        tenants.load(url, {SPREAD: 3}, now=NOW, cluster="west")
        yield Direct(url)


@pytest.fixture(scope="module")
def only_caller():
    with running_prometheus() as url:
        tenants.load(url, {tenants.CALLER: tenants.EVERYONE[tenants.CALLER]}, now=NOW)
        yield Direct(url)


@pytest.fixture
def through_gshare(world, alice, everyone, settings):
    settings.TENANT_QUERIES_PER_MINUTE = 10**7
    Cluster.objects.update(prometheus_url=everyone.url)
    NamespaceBinding.objects.create(
        group=world.group, cluster=world.cluster, namespace=tenants.CALLER, namespace_uid="1"
    )
    client = world.api(alice)

    def ask(query, kind):
        form = urlencode({"query": query, **kind[1]})
        reply = client.post(f"/prometheus/api/v1/{kind[0]}", form, content_type="application/x-www-form-urlencoded")
        return Answer.of(reply)

    return ask


@pytest.mark.parametrize("kind", [INSTANT, RANGE], ids=["instant", "range"])
def test_each_listed_case_gets_the_callers_answer(through_gshare, only_caller, kind):
    expected = {query: only_caller(query, kind) for query in tenants.CASES}
    assert [query for query in tenants.CASES if through_gshare(query, kind) != expected[query]] == []
    # One asks for the neighbour's series, and a bare range cannot be evaluated over a range.
    assert sum(not answer.series for answer in expected.values()) == (1 if kind is INSTANT else 2)


@pytest.mark.parametrize("kind", [INSTANT, RANGE], ids=["instant", "range"])
def test_generated_queries_get_the_callers_answer(through_gshare, only_caller, kind):
    expected = {query: only_caller(query, kind) for query in GENERATED}
    differing = [query for query in GENERATED if through_gshare(query, kind) != expected[query]]
    assert [query for query in differing if not is_left_to_chance(lambda q=query: only_caller(q, kind))] == []
    assert len(differing) <= 0.02 * len(GENERATED)
    assert sum(bool(answer.series) for answer in expected.values()) > 0.4 * len(GENERATED)


def test_without_confinement_the_answers_differ(through_gshare, only_caller, monkeypatch):
    monkeypatch.setattr(Query, "_matchers_of", _only_its_own(Query._matchers_of))
    differing = [query for query in tenants.CASES if through_gshare(query, INSTANT) != only_caller(query, INSTANT)]
    assert len(differing) >= len(tenants.CASES) - 3


def _only_its_own(matchers_of):
    return lambda query, selector: matchers_of(Query(query.tree, 'no_such_label=""'), selector)


def test_generated_queries_that_are_called_per_series_can_be_split_by_cluster(everyone):
    def joined(query):
        parts = {name: everyone(confine(query, f'cluster="{name}"').text, INSTANT) for name in ("east", "west")}
        series = {
            frozenset({**dict(labels), "cluster": name}.items()): values
            for name, part in parts.items()
            for labels, values in part.series.items()
        }
        return Answer(max(part.status for part in parts.values()), parts["east"].type, series)

    compared = 0
    for query in GENERATED:
        whole = confine(query, f'namespace="{SPREAD}"')
        if whole.is_per_series and (expected := everyone(whole.text, INSTANT)).status == 200:
            compared += bool(expected.series)
            assert joined(query) == expected or is_left_to_chance(lambda q=whole: everyone(q.text, INSTANT)), query
    assert compared > 0.1 * len(GENERATED)
