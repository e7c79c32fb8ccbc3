"""Asking a scope's clusters side by side, and telling their series apart."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

from apps.core.http import Reply
from apps.fleet.models import Cluster
from apps.metrics.errors import Unreachable
from apps.metrics.promql import Query
from apps.metrics.promql.clusters import CLUSTER_LABEL
from apps.metrics.requests import MAX_REPLY_BYTES, Request
from apps.monitoring.tenants.scopes import ClusterScope, Scope

Json = dict[str, Any]
_Part = TypeVar("_Part")

EXPORTED_LABEL = f"exported_{CLUSTER_LABEL}"
DOUBTFUL_SECONDS = 3  # All that a cluster gets while it is thought to be down, so that it does not hold up the rest.


@dataclass(frozen=True)
class Document:
    """A successful answer that gShare put together."""

    data: Any
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Patience:
    """How long, and for how much, one request waits."""

    deadline: float  # On the monotonic clock.
    max_bytes: int
    may_stay_packed: bool = False

    @classmethod
    def of(cls, seconds: float, *, may_stay_packed: bool = False) -> Self:
        return cls(time.monotonic() + seconds, MAX_REPLY_BYTES, may_stay_packed)

    @property
    def seconds(self) -> float:
        return self.deadline - time.monotonic()

    def request(self, path: str, form: Sequence[tuple[str, str]]) -> Request:
        return Request(path, form, self.seconds, self.max_bytes, self.may_stay_packed)

    def shared_by(self, count: int) -> Self:
        """For answers that are read, and then joined."""
        return replace(self, max_bytes=self.max_bytes // count, may_stay_packed=False)

    def at_most(self, seconds: float) -> Self:
        return replace(self, deadline=min(self.deadline, time.monotonic() + seconds))


@dataclass
class Gathered(Generic[_Part]):
    parts: list[tuple[Cluster, _Part]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


Outcome = Reply | Document  # A `Reply` is one cluster's answer, unread.


def clusters_of(scope: Scope) -> Sequence[ClusterScope]:
    if not scope.measured:
        raise Unreachable("No cluster that you can read has a Prometheus. A super_admin can set one.")
    return scope.measured


def is_labelled(clusters: Sequence[ClusterScope], queries: Sequence[Query]) -> bool:
    """Whether `cluster` is gShare's label. With one cluster it is left to the store, unless a query uses its name."""
    matchers = (matcher for query in queries for selector in query.selectors for matcher in selector.matchers)
    name = clusters[0].cluster.name
    return len(clusters) > 1 or any(each.label == CLUSTER_LABEL and _lists(each.value, name) for each in matchers)


def _lists(value: str, name: str) -> bool:
    """Grafana writes a variable with several values as `(lab|east)`."""
    return value == name or name in value.strip("()").replace("\\", "").split("|")


def gather(
    clusters: Sequence[ClusterScope], ask: Callable[[ClusterScope, Patience], _Part], patience: Patience
) -> Gathered[_Part]:
    """A cluster that is down becomes a warning, unless all are. One that refuses the request refuses it for all."""
    if not clusters:
        return Gathered()
    patience = patience.shared_by(len(clusters))
    is_any_sound = not all(each.store.is_doubtful for each in clusters)

    def attempt(scope: ClusterScope) -> _Part | Unreachable:
        is_hurried = is_any_sound and scope.store.is_doubtful
        try:
            return ask(scope, patience.at_most(DOUBTFUL_SECONDS) if is_hurried else patience)
        except Unreachable as failure:
            return failure

    with ThreadPoolExecutor(len(clusters)) as threads:  # Its own, so that no tenant waits for another's.
        others = threads.map(attempt, clusters[1:])
        outcomes = [attempt(clusters[0]), *others]
    if len(failures := [each for each in outcomes if isinstance(each, Unreachable)]) == len(clusters):
        raise failures[0]
    gathered: Gathered[_Part] = Gathered()
    for scope, outcome in zip(clusters, outcomes, strict=True):
        if isinstance(outcome, Unreachable):
            gathered.warnings.append(f"This answer is partial: it lacks the cluster {scope.cluster}. {outcome}")
        else:
            gathered.parts.append((scope.cluster, outcome))
    return gathered


def ask_any(clusters: Sequence[ClusterScope], ask: Callable[[ClusterScope], _Part]) -> _Part:
    """For what every cluster answers alike."""
    *others, last = sorted(clusters, key=lambda each: each.store.is_doubtful)
    for scope in others:
        try:
            return ask(scope)
        except Unreachable:
            continue
    return ask(last)


def with_cluster(labels: Mapping[str, str], cluster: Cluster) -> dict[str, str]:
    """As in a scrape, a series' own `cluster` becomes `exported_cluster`, unless it only says which cluster this is."""
    own = labels.get(CLUSTER_LABEL, cluster.name)
    is_news = own != cluster.name and f'{CLUSTER_LABEL}="{own}"' not in cluster.prometheus_matcher.split(",")
    return {**labels, **({EXPORTED_LABEL: own} if is_news else {}), CLUSTER_LABEL: cluster.name}


def warnings_in(documents: Sequence[tuple[Cluster, Json]]) -> list[str]:
    """The stores' own, such as Thanos gives for a partial answer."""
    return [f"{cluster}: {warning}" for cluster, document in documents for warning in document.get("warnings") or ()]
