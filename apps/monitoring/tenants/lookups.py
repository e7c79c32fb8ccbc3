"""Series, label names, label values, exemplars and `/federate`: the endpoints that take selectors."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any

from django.utils import timezone

from apps.core.http import Reply
from apps.fleet.models import Cluster
from apps.metrics.errors import QueryError, TooMuch
from apps.metrics.promql import Query, confine, parser
from apps.metrics.promql.clusters import CLUSTER_LABEL
from apps.metrics.requests import FEDERATE, Request
from apps.metrics.shards import WARNING_COMMENT
from apps.monitoring.tenants import fan_out, scopes
from apps.monitoring.tenants.fan_out import Document, Json, Outcome, Patience
from apps.monitoring.tenants.limits import MAX_SELECTORS
from apps.monitoring.tenants.scopes import NO_NAMESPACE, ClusterScope, Scope

SERIES = "/api/v1/series"
LABELS = "/api/v1/labels"

_SAMPLE = re.compile(r"(?P<name>[a-zA-Z_:][a-zA-Z0-9_:]*)(\{(?P<labels>.*)\})? (?P<reading>[^ ]+( [^ ]+)?)")
_LABEL = re.compile(r'([a-zA-Z_][a-zA-Z0-9_]*)="([^"\\]*(?:\\.[^"\\]*)*)"')


@dataclass(frozen=True)
class Selection:
    """With no selectors, it is all of a tenant's series. Times are in seconds."""

    selectors: Sequence[Query] = ()
    start: float = -math.inf
    end: float = math.inf

    @classmethod
    def of(cls, texts: Sequence[str], start: float = -math.inf, end: float = math.inf) -> "Selection":
        if len(texts) > MAX_SELECTORS or sum(map(len, texts)) > parser.MAX_LENGTH:
            raise QueryError(f"Give at most {MAX_SELECTORS} selectors, of {parser.MAX_LENGTH:,} characters together.")
        return cls([Query(parser.parse_selector(text), NO_NAMESPACE) for text in texts], start, end)

    def clusters_in(self, scope: Scope) -> tuple[Sequence[ClusterScope], bool]:
        """Those to ask, and whether their series get a `cluster` label."""
        clusters = fan_out.clusters_of(scope)
        is_labelled = fan_out.is_labelled(clusters, self.selectors)
        if is_labelled and self.selectors:
            clusters = [each for each in clusters if any(q.reads_cluster(each.cluster.name) for q in self.selectors)]
        return clusters, is_labelled

    def form(self, matchers: str, cluster: str | None) -> list[tuple[str, str]]:
        texts = [Query(each.tree, matchers, cluster).text for each in self.selectors] or [f"{{{matchers}}}"]
        return [*(("match[]", text) for text in texts), *self.span()]

    def span(self) -> list[tuple[str, str]]:
        return [(name, f"{at:.3f}") for name, at in [("start", self.start), ("end", self.end)] if math.isfinite(at)]


def series(scope: Scope, selection: Selection, patience: Patience) -> Outcome:
    def join(parts: Sequence[tuple[Cluster, list[Any]]], is_labelled: bool) -> list[Any]:
        return [
            fan_out.with_cluster(each, cluster) if is_labelled else each for cluster, part in parts for each in part
        ]

    return _look_up(scope, selection, patience, SERIES, list, join)


def label_names(scope: Scope, selection: Selection, patience: Patience) -> Outcome:
    def join(parts: Sequence[tuple[Cluster, list[Any]]], is_labelled: bool) -> list[Any]:
        names = _union(parts)
        return sorted(names | {CLUSTER_LABEL} if names and is_labelled else names)

    return _look_up(scope, selection, patience, LABELS, _names_in, join)


def label_values(scope: Scope, label: str, selection: Selection, patience: Patience) -> Outcome:
    if label == CLUSTER_LABEL and selection.clusters_in(scope)[1]:
        return _look_up(
            scope, selection, patience, LABELS, _names_in, lambda parts, _: [each.name for each, has in parts if has]
        )
    return _look_up(
        scope,
        selection,
        patience,
        f"/api/v1/label/{label}/values",
        lambda found: [labels[label] for labels in found if label in labels],
        lambda parts, _: sorted(_union(parts)),
    )


def exemplars(scope: Scope, text: str, window: Selection, patience: Patience) -> Outcome:
    query, since = confine(text, NO_NAMESPACE), scopes.moment(window.start)
    clusters, is_labelled = replace(window, selectors=[query]).clusters_in(scope)

    def ask(scope: ClusterScope, share: Patience) -> Json:
        confined = Query(query.tree, scope.matchers(since=since), scope.cluster.name if is_labelled else None)
        return scope.store.document(
            share.request("/api/v1/query_exemplars", [("query", confined.text), *window.span()])
        )

    gathered = fan_out.gather(clusters, ask, patience)
    found = [
        each | {"seriesLabels": fan_out.with_cluster(each["seriesLabels"], cluster)} if is_labelled else each
        for cluster, document in gathered.parts
        for each in document["data"] or ()
    ]
    withheld = scopes.withheld_warnings(clusters, since=since)
    return Document(found, [*gathered.warnings, *withheld, *fan_out.warnings_in(gathered.parts)])


def _look_up(
    scope: Scope,
    selection: Selection,
    patience: Patience,
    path: str,
    from_series: Callable[[list[Json]], list[Any]],
    join: Callable[[Sequence[tuple[Cluster, list[Any]]], bool], list[Any]],
) -> Outcome:
    clusters, is_labelled = selection.clusters_in(scope)
    if not (is_labelled or clusters[0].inherited):
        [only] = clusters
        return only.store.ask(patience.request(path, selection.form(only.matchers_for(only.namespaces), None)))

    def ask(scope: ClusterScope, share: Patience) -> Json:
        found: Json = {"data": [], "warnings": []}
        size = 0
        for request in _requests(scope, selection, path, is_labelled, share):
            reply = scope.store.ask(request)
            if (size := size + len(reply.body)) > share.max_bytes:
                raise TooMuch("The answer is too large. Ask for fewer series, or a shorter range.")
            document = scope.store.parse(reply)
            data = document["data"] or []
            found["data"] += data if request.path == path else from_series(data)
            found["warnings"] += document.get("warnings") or ()
        return found

    gathered = fan_out.gather(clusters, ask, patience)
    parts = [(cluster, found["data"]) for cluster, found in gathered.parts]
    return Document(join(parts, is_labelled), [*gathered.warnings, *fan_out.warnings_in(gathered.parts)])


def _requests(
    scope: ClusterScope, selection: Selection, path: str, is_labelled: bool, patience: Patience
) -> Iterator[Request]:
    """One for the namespaces that were always the tenant's, and one for each of the others, from when it was.

    Those ask for series, because Prometheus looks labels up in whole blocks, whatever the time asked for.
    """
    name = scope.cluster.name if is_labelled else None
    yield patience.request(path, selection.form(scope.matchers_for(scope.namespaces.keys() - scope.inherited), name))
    for namespace, since in scope.inherited.items():
        if (start := max(selection.start, since.timestamp())) <= selection.end:
            yield patience.request(SERIES, replace(selection, start=start).form(scope.matchers_for([namespace]), name))


def _names_in(found: list[Json]) -> list[str]:
    return [name for labels in found for name in labels]


def _union(parts: Sequence[tuple[Cluster, list[Any]]]) -> set[str]:
    return {text for _, part in parts for text in part}


def federate(scope: Scope, selection: Selection, patience: Patience) -> Reply:
    """The latest sample of each of a tenant's series, in the text format that Prometheus scrapes.

    The format has no place for warnings, so they are comments at the top.
    """
    clusters, is_labelled = selection.clusters_in(scope)
    since = scopes.oldest_read(timezone.now().timestamp())

    def ask(scope: ClusterScope, patience: Patience) -> Reply:
        form = selection.form(scope.matchers(since=since), scope.cluster.name if is_labelled else None)
        return scope.store.ask(patience.request(FEDERATE, form))

    warnings = scopes.withheld_warnings(clusters, since=since)
    if not (is_labelled or warnings):
        return ask(clusters[0], patience)
    gathered = fan_out.gather(clusters, ask, patience)
    lines = [f"{WARNING_COMMENT}{' '.join(warning.split())}" for warning in [*gathered.warnings, *warnings]]
    families = defaultdict(list)  # The format wants each name's samples together.
    for cluster, reply in gathered.parts:
        for line in reply.body.decode(errors="replace").split("\n"):
            if sample := _SAMPLE.fullmatch(line):
                families[sample["name"]].append(_labelled(sample, cluster) if is_labelled else line)
            elif line.startswith(WARNING_COMMENT):
                lines.append(line)
    for name, samples in sorted(families.items()):
        lines += [f"# TYPE {name} untyped", *samples]
    return Reply(HTTPStatus.OK, "".join(f"{line}\n" for line in lines).encode())


def _labelled(sample: re.Match[str], cluster: Cluster) -> str:
    """The values stay escaped as they came, so only the cluster's name has to be."""
    labels = fan_out.with_cluster(dict(_LABEL.findall(sample["labels"] or "")), cluster)
    labels["cluster"] = cluster.name.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    written = ",".join(f'{name}="{value}"' for name, value in sorted(labels.items()))
    return f"{sample['name']}{{{written}}} {sample['reading']}"
