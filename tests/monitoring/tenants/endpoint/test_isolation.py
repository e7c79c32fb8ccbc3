"""Every endpoint, on a real Prometheus that also holds another team's series."""

import gzip
import json
from urllib.parse import parse_qs, urlsplit

import pytest
from django.utils import timezone

from apps.fleet.models import Cluster
from apps.monitoring.tenants import answers
from apps.monitoring.tenants.scopes import scope_of_group
from tests.monitoring.tenants.endpoint.support import FORM, configure, refusal, store, success
from tests.support.web_server import web_server

pytestmark = pytest.mark.embedded

EVERYTHING = '{__name__=~".+"}'


@pytest.mark.parametrize("method", ["get", "post"])
@pytest.mark.parametrize("clusters", [1, 2])
def test_each_endpoint_shows_the_callers_series_and_no_others(request, world, cards, rivals, source, method, clusters):
    if clusters == 2:
        request.getfixturevalue("east")
    now, send, ours = timezone.now().timestamp(), getattr(source, method), world.group.namespace
    replies = [
        (send("query", query=EVERYTHING), ours),
        (send("query_range", query=EVERYTHING, start=now - 60, end=now, step="1m"), ours),
        (send("series", EVERYTHING), ours),
        (send("series", "rival_plans", "util"), ours),
        (send("series"), ours),
        (send("labels"), "pod"),
        (send("labels", EVERYTHING), "pod"),
        (send("label/__name__/values"), "util"),
        (send("label/namespace/values"), ours),
        (send("label/pod/values", EVERYTHING), '"a"'),
        (send("query_exemplars", query=EVERYTHING), "[]"),
        (send("metadata"), "{}"),
        (send("rules"), "groups"),
        (send("status/buildinfo"), '{"version":"'),
    ]
    for response, expected in replies:
        assert (response.status_code, response["Content-Type"]) == (200, "application/json"), response.content
        assert expected in response.text
        assert not any(word in response.text for word in ("secret", "plan", rivals.namespace, '"99"'))


def test_the_callers_own_matcher_on_namespace_is_kept_beside_ours(cards, rivals, source):
    assert source.values(f'util{{namespace="{rivals.namespace}"}}') == {}
    assert source.data("series", f'{{namespace="{rivals.namespace}"}}') == []


def test_results_that_have_lost_their_name_or_changed_their_namespace_are_not_filtered_away(cards, source):
    assert source.values("sum(util)") == {"": 40}
    assert source.values('label_replace(sum(util), "namespace", "other", "", "")', "namespace") == {"other": 40}


def test_each_type_of_result_keeps_its_type(cards, source):
    types = [source.data("query", query=query)["resultType"] for query in ("util", "util[1m]", "1+1", '"text"')]
    assert types == ["vector", "matrix", "scalar", "string"]


def test_a_query_in_the_url_cannot_hide_behind_another_in_the_body(cards, source):
    def send(body):
        return source.client.post("/prometheus/api/v1/query?query=util", body, FORM, headers=source.headers)

    assert refusal(send("query=rival_plans")) == (400, "bad_data")
    assert len(send(f"time={timezone.now().timestamp()}").json()["data"]["result"]) == 2


def test_the_rest_of_the_api_is_refused(cards, source):
    paths = """targets targets/metadata alerts status/config status/tsdb write read query/ admin/tsdb/delete_series
        query/../targets /collected-metrics /debug/tenants /metrics /-/quit"""
    assert {refusal(send(path)) for path in paths.split() for send in (source.get, source.post)} == {(404, "not_found")}


def test_a_body_may_be_multipart(cards, source):
    response = source.client.post("/prometheus/api/v1/query", {"query": "sum(util)"}, headers=source.headers)
    assert response.json()["data"]["result"][0]["value"][1] == "40"


def test_bad_requests_get_prometheus_errors(cards, source):
    now = timezone.now().timestamp()
    span = {"query": "util", "start": now - 60, "end": now, "step": 15}
    responses = [
        source.get("query"),
        source.get("query", query="sum("),
        source.get("query", query="info(util)"),
        source.get("query", query='util{pod=~"("}'),  # Prometheus's own refusal.
        source.get("query", query="util", time="yesterday"),
        source.get("query", query="util", time="NaN"),
        source.get("query", query="util", time="2030-02-30T00:00:00Z"),
        source.get("query", query="util", timeout="-1"),
        source.get("query", query=b"\xff"),
        source.get("query_range", **span | {"step": 0}),
        source.get("query_range", **span | {"step": "1m1h"}),
        source.get("query_range", **span | {"end": now - 61}),
        source.get("series", "sum(util)"),
        source.get("label/a.b/values"),
        source.get("/federate", '{pod=~"("}'),
        source.client.post("/prometheus/api/v1/query", "{}", "application/json", headers=source.headers),
    ]
    assert [refusal(response) for response in responses] == [(400, "bad_data")] * len(responses)
    assert refusal(source.get("query", query="util + on () util")) == (422, "execution")
    assert refusal(source.client.delete("/prometheus/api/v1/series", headers=source.headers)) == (405, "bad_data")


def test_times_may_be_written_as_prometheus_takes_them(cards, source):
    for time in ("2030-03-10T09:00:01.2349Z", "2030-03-10T10:00:01.234+01:00", "1899363601.234", "1.899363601234e9"):
        assert source.data("query", query="time()", time=time)["result"] == [1899363601.234, "1899363601.234"]
    unbounded = {"start": "-292273086-05-16T16:47:06Z", "end": "292277025-08-18T07:12:54.999999999Z"}
    assert source.data("label/pod/values", **unbounded) == ["a", "b"]


def test_a_store_gets_only_what_gshare_wrote(world, source):
    with web_server(lambda path: (200, '{"status":"success","data":[]}', {})) as store:
        Cluster.objects.update(prometheus_url=store.url, prometheus_matcher='site="north"')
        source.with_headers(x_scope_orgid="others", cookie="a=b").data("label/pod/values", "util", partial_response=1)
    [(path, headers)] = store.requests
    assert parse_qs(urlsplit(path).query) == {"match[]": [f'util{{namespace="{world.group.namespace}",site="north"}}']}
    assert headers.keys() == {"Host", "User-Agent", "Accept-Encoding"}


def test_a_packed_answer_is_passed_on_packed(cards, source):
    packed = source.with_headers(accept_encoding="br, gzip").get("query", query="util")
    assert packed["Content-Encoding"] == "gzip"
    assert json.loads(gzip.decompress(packed.content)) == source.document("query", query="util")
    assert "Content-Encoding" not in source.with_headers(accept_encoding="gzip;q=0").get("query", query="util")
    assert refusal(source.with_headers(accept_encoding="gzip").get("query", query='util{pod=~"("}'))[0] == 400


def test_gshares_own_pages_get_the_same_answers_parsed(world, cards):
    scope, now = scope_of_group(world.group), timezone.now()
    [total] = answers.instant(scope, "sum(util)", at=now).series
    assert total.samples == [(now, 40)]
    assert answers.metric_names(scope, start=now, end=now).names == ["util"]


def test_exemplars_are_asked_for_with_the_teams_matcher(world, source):
    with store(lambda path: success([])) as upstream:
        configure(world.cluster, prometheus_url=upstream.url)
        source.data("query_exemplars", query="util")
    assert parse_qs(urlsplit(upstream.requests[0][0]).query)["query"] == [
        f'util{{namespace="{world.group.namespace}"}}'
    ]
