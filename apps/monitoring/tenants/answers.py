"""Confined queries for gShare's own pages and tasks, with their answers parsed.

Each raises `QueryRefused` for a query that is not understood, and a `QueryError` for all else. None uses the database
or counts against the tenant's rate. With several clusters in the scope, series get a `cluster` label, as they do at
the endpoint: pass `scope.in_cluster(cluster)` to ask one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from apps.metrics import prometheus
from apps.metrics.errors import Unreachable
from apps.monitoring.tenants import lookups, queries
from apps.monitoring.tenants.fan_out import Document, Outcome, Patience
from apps.monitoring.tenants.scopes import Scope
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS
from apps.runtimes.series import Series


@dataclass(frozen=True)
class Answer:
    series: Sequence[Series]  # NaN and infinities included. A scalar is one series with no labels.
    warnings: Sequence[str]


@dataclass(frozen=True)
class Names:
    names: Sequence[str]
    warnings: Sequence[str]


def instant(scope: Scope, query: str, *, at: datetime) -> Answer:
    return _answer(scope, queries.Question(query, at.timestamp(), at.timestamp()))


def over_range(scope: Scope, query: str, *, start: datetime, end: datetime, step: timedelta) -> Answer:
    return _answer(scope, queries.Question(query, start.timestamp(), end.timestamp(), step.total_seconds()))


def metric_names(scope: Scope, *, start: datetime, end: datetime) -> Names:
    """Sorted. Prometheus may add the names of the tenant's series from a few hours before or after."""
    selection = lookups.Selection((), start.timestamp(), end.timestamp())
    document = _parsed(scope, lookups.label_values(scope, "__name__", selection, Patience.of(REQUEST_TIMEOUT_SECONDS)))
    return Names(document.data or [], document.warnings)


def _answer(scope: Scope, question: queries.Question) -> Answer:
    document = _parsed(scope, queries.run(scope, question, Patience.of(REQUEST_TIMEOUT_SECONDS)))
    try:
        return Answer(prometheus.series_in(document.data), document.warnings)
    except (ValueError, TypeError, LookupError, OverflowError):
        raise Unreachable("Prometheus's answer is not one of numbers.") from None


def _parsed(scope: Scope, outcome: Outcome) -> Document:
    if isinstance(outcome, Document):
        return outcome
    document = scope.measured[0].store.parse(outcome)
    return Document(document["data"], document.get("warnings") or ())
