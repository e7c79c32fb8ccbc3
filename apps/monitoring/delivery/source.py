"""Reading a tenant's series from its cluster's Prometheus. Every selector is confined here, and no database is used."""

import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from threading import BoundedSemaphore
from typing import Any

from django.core.cache import cache
from django.utils import timezone
from redis import RedisError

from apps.core import secret_store
from apps.metrics import backends, expressions
from apps.metrics.errors import TimedOut, Unreachable
from apps.metrics.promql import confine_selector
from apps.metrics.requests import Request
from apps.monitoring.delivery.remote_write import Labels
from apps.monitoring.delivery.windows import Window, floor, milliseconds
from apps.monitoring.tenants.limits import LOOKBACK
from apps.monitoring.tenants.scopes import NAMESPACE_LABEL, ClusterScope
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS

MAX_NAMES, MAX_NAME_LENGTH = 10_000, 200
NAMES_CACHE_SECONDS = 60
QUERIES_AT_ONCE = 4  # To one cluster, from one process. A tenant has at most one of them.

_ANY_SERIES = '__name__!=""'
_turns: dict[str, BoundedSemaphore] = defaultdict(lambda: BoundedSemaphore(QUERIES_AT_ONCE))

Samples = dict[int, float]  # By their time in milliseconds.


@dataclass(frozen=True)
class Stored:
    samples: Samples
    alive_at: set[int]  # The grid's points at which an instant query finds the series.


@dataclass(frozen=True)
class Source:
    scope: ClusterScope
    is_isolated: bool = True

    def read(self, selector: str, labels: Mapping[str, str], window: Window, deadline: float) -> dict[Labels, Stored]:
        """Raise `QueryError`. A range selector hides stale markers, so a second query finds where series end."""
        wanted = [expressions.equal(name, value) for name, value in labels.items()]
        confined = confine_selector(selector, ",".join([self._matchers(), *wanted]))
        first = floor(window.start, window.step)
        span = f"{(window.end - first).total_seconds():.0f}s"
        stored = self._ask("query", deadline, query=f"{confined}[{span}]", time=_seconds(window.end))
        grid = {"start": _seconds(first), "end": _seconds(window.end), "step": str(window.step.seconds)}
        alive = self._ask("query_range", deadline, query=confined, **grid)

        found, start = {}, milliseconds(window.start)
        for series in stored.keys() | alive.keys():
            owned_from = self._owned_from(series)
            earliest = max(start + 1, milliseconds(owned_from)) if owned_from else start + 1
            samples = {at: value for at, value in stored.get(series, {}).items() if at >= earliest}
            # Without a sample of the tenant's own, the series may be a previous owner's.
            if samples or not owned_from or owned_from <= first - LOOKBACK:
                found[series] = Stored(samples, set(alive.get(series, ())))
        return found

    def names(self) -> list[str]:
        """Of the metrics that the tenant has now. Raise `QueryError`."""
        now = timezone.now()
        matchers = self.scope.matchers(since=now - LOOKBACK) if self.is_isolated else self._matchers()
        key = f"metric-names:{secret_store.derive('metric-names', f'{self.scope.cluster.pk} {matchers}')}"
        with suppress(RedisError):
            if (cached := cache.get(key)) is not None:
                return list(cached)
        query = f"group by (__name__) ({{{_ANY_SERIES},{matchers}}})"
        found = self._ask("query", time.monotonic() + REQUEST_TIMEOUT_SECONDS, query=query, time=_seconds(now))
        names = sorted(name for labels in found for _label, name in labels if len(name) <= MAX_NAME_LENGTH)[:MAX_NAMES]
        with suppress(RedisError):
            cache.set(key, names, NAMES_CACHE_SECONDS)
        return names

    def _matchers(self) -> str:
        if self.is_isolated:
            return self.scope.matchers_for(self.scope.namespaces)
        return self.scope.cluster.prometheus_matcher or _ANY_SERIES

    def _owned_from(self, series: Labels) -> datetime | None:
        return self.scope.namespaces.get(dict(series).get(NAMESPACE_LABEL, "")) if self.is_isolated else None

    def _ask(self, endpoint: str, deadline: float, **form: str) -> dict[Labels, Samples]:
        cluster = self.scope.cluster
        if not backends.has_prometheus(cluster):
            raise Unreachable(f"The cluster {cluster} has no Prometheus to collect from.")
        seconds, turn = deadline - time.monotonic(), _turns[cluster.pk]
        if seconds <= 0 or not turn.acquire(timeout=seconds):
            raise TimedOut(f"Collecting from the Prometheus of {cluster} took too long.")
        try:
            form["timeout"] = f"{REQUEST_TIMEOUT_SECONDS}s"
            document = self.scope.store.document(Request(f"/api/v1/{endpoint}", list(form.items())))
        finally:
            turn.release()
        if document.get("warnings"):  # What is missing would be ended as stale, and never be asked for again.
            raise Unreachable(f"The Prometheus of {cluster} gave only a partial answer.")
        try:
            return {tuple(sorted(each["metric"].items())): _samples(each) for each in document["data"]["result"]}
        except (ValueError, TypeError, LookupError, AttributeError):
            raise Unreachable(f"The Prometheus of {cluster} gave an answer that cannot be read.") from None


def _samples(result: dict[str, Any]) -> Samples:
    return {round(at * 1000): float(value) for at, value in result.get("values", ())}


def _seconds(moment: datetime) -> str:
    return f"{moment.timestamp():.3f}"
