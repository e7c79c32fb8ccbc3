"""Instant and range queries: checked against the caps, confined, sent to each cluster, and put together."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings

from apps.fleet.models import Cluster
from apps.metrics.errors import QueryError
from apps.metrics.promql import Query, confine, tables, tree
from apps.metrics.requests import Request
from apps.monitoring.tenants import fan_out, merging, scopes
from apps.monitoring.tenants.fan_out import Document, Json, Outcome, Patience
from apps.monitoring.tenants.limits import MAX_POINTS, MAX_SUBQUERY_POINTS, MAX_YEARS_AWAY
from apps.monitoring.tenants.scopes import NO_NAMESPACE, ClusterScope, Scope

PER_CLUSTER = (
    "This query cannot be computed across clusters, so each result is that of the one cluster in its cluster label. "
    "An outermost sum, count, min, max, avg, group, count_values, topk or bottomk is computed over all of them."
)
ONLY_IN_ANSWERS = (
    "exported_cluster is added to answers, and a query cannot use it. Choose one cluster with X-Tenant-Cluster: "
    "the series' own label is then called cluster."
)
_GRACE_SECONDS = 0.5  # Prometheus is told to give up first. If it then stays silent, it is down and not just busy.

_DAY = timedelta(days=1).total_seconds()


@dataclass(frozen=True)
class Question:
    """Times are in seconds. An instant query has no step, and ends where it starts."""

    text: str
    start: float
    end: float
    step: float | None = None

    def request(self, query: Query, patience: Patience) -> Request:
        timeout = max(patience.seconds - _GRACE_SECONDS, patience.seconds / 2)
        form = [("query", query.text), ("timeout", f"{timeout:.3f}")]
        if self.step is None:
            return patience.request("/api/v1/query", [*form, ("time", f"{self.end:.3f}")])
        span = [("start", f"{self.start:.3f}"), ("end", f"{self.end:.3f}"), ("step", f"{round(self.step * 1000)}ms")]
        return patience.request("/api/v1/query_range", form + span)


def run(scope: Scope, question: Question, patience: Patience) -> Outcome:
    """Raises `QueryRefused` or a `QueryError`."""
    query = confine(question.text, NO_NAMESPACE)  # Each cluster's matchers take the place of these.
    since = scopes.oldest_read(_check_caps(query, question.start, question.end, question.step))
    clusters = fan_out.clusters_of(scope)
    if fan_out.is_labelled(clusters, [query]):
        return _across(clusters, query, question, since, patience)
    [only] = clusters
    query = Query(query.tree, only.matchers(since=since))
    if not (query.selectors and (warnings := scopes.withheld_warnings(clusters, since=since))):
        return only.store.ask(question.request(query, patience))
    document = only.store.document(question.request(query, patience.shared_by(1)))
    return Document(document["data"], [*warnings, *(document.get("warnings") or ())])


def _across(
    clusters: Sequence[ClusterScope], query: Query, question: Question, since: datetime, patience: Patience
) -> Outcome:
    def request(query: Query, scope: ClusterScope, patience: Patience) -> Request:
        return question.request(query.on_cluster(scope.cluster.name, scope.matchers(since=since)), patience)

    def documents(query: Query) -> fan_out.Gathered[Json]:
        return fan_out.gather(read, lambda scope, share: scope.store.document(request(query, scope, share)), patience)

    if not (read := [scope for scope in clusters if query.reads_cluster(scope.cluster.name)]):
        return fan_out.ask_any(clusters, lambda scope: scope.store.ask(request(query, scope, patience)))
    if sorting := merging.sorting(query.tree):
        query = query.with_tree(sorting.inner)
    merge = None if query.is_per_series else merging.plan(query.tree)
    gathered = documents(query.with_tree(merge.part) if merge else query)
    warnings = [*gathered.warnings, *scopes.withheld_warnings(read, since=since), *fan_out.warnings_in(gathered.parts)]
    if fan_out.EXPORTED_LABEL in question.text:
        warnings.append(ONLY_IN_ANSWERS)
    parts = [(cluster, document["data"]) for cluster, document in gathered.parts]
    is_global = merge or query.is_per_series or len(read) == 1
    if merge:
        data = _merged(parts, merge, is_range=question.step is not None)
    elif is_global and parts[0][1]["resultType"] == "scalar":
        data = parts[0][1]
    else:
        data = _data([series for part in parts for series in _labelled(*part)], parts[0][1])
    if sorting and data["resultType"] == "vector":
        data["result"].sort(key=sorting.key)
    return Document(data, warnings if is_global else [*warnings, PER_CLUSTER])


def _merged(parts: Sequence[tuple[Cluster, Json]], merge: merging.Merge, *, is_range: bool) -> Json:
    results = [_labelled(cluster, data) if merge.keeps_series else data["result"] for cluster, data in parts]
    if any(map(tables.has_histograms, results)):
        raise QueryError("Native histograms cannot be added up across clusters. Aggregate by (cluster).")
    table = merge.combine([tables.table_of(result) for result in results])
    return _data(tables.result_of(table, is_range=is_range), parts[0][1])


def _labelled(cluster: Cluster, data: Json) -> list[Json]:
    # A scalar has nowhere to say which cluster's it is, so it becomes a series.
    result = [{"metric": {}, "value": data["result"]}] if data["resultType"] == "scalar" else data["result"]
    return [series | {"metric": fan_out.with_cluster(series["metric"], cluster)} for series in result]


def _data(result: list[Json], model: Json) -> Json:
    if model["resultType"] != "matrix":
        return {"resultType": "vector", "result": result}
    return {"resultType": "matrix", "result": sorted(result, key=lambda series: sorted(series["metric"].items()))}


def _check_caps(query: Query, start: float, end: float, step: float | None) -> float:
    """Refuse a query that would read too much, or return the earliest time that it looks at. All are in seconds."""
    if end < start:
        raise QueryError("The end is before the start.")
    if step is not None and not step >= 0.001:
        raise QueryError("The step must be at least a millisecond.")
    if step is not None and (end - start) / step > MAX_POINTS:
        raise QueryError(f"A series can have at most {MAX_POINTS:,} points. Take a longer step.")
    reach = query.reach(start, end)
    pinned_at = _pinned_at(query.tree)
    read = reach if pinned_at is None else query.reach(pinned_at, pinned_at)
    # Written with `not`, so that NaN is refused too.
    if not (read.latest - read.earliest <= (most := settings.TENANT_QUERY_DAYS * _DAY) and end - start <= most):
        raise QueryError(f"A query can span at most {most / _DAY:.0f} days, counting ranges, offset, @ and subqueries.")
    if not reach.latest - reach.earliest <= MAX_YEARS_AWAY * 366 * _DAY:
        raise QueryError(f"An @ can lie at most {MAX_YEARS_AWAY} years from the time of the query.")
    if not (reach.subquery_points <= MAX_SUBQUERY_POINTS and reach.subquery_steps <= MAX_SUBQUERY_POINTS):
        raise QueryError(f"Subqueries can have at most {MAX_SUBQUERY_POINTS:,} points. Give them a longer step.")
    return reach.earliest


def _pinned_at(root: tree.Node) -> float | None:
    """If `@` fixes the time of every selector, return one such time. The query then reads nothing at its own."""
    pinned_at, pending = None, [root]
    while pending:
        node = pending.pop()
        if isinstance(node, tree.Selector | tree.Subquery) and isinstance(node.timing.at, tree.Seconds):
            pinned_at = node.timing.at.value
        elif isinstance(node, tree.Selector):
            return None
        else:
            pending.extend(node.children)
    return pinned_at
