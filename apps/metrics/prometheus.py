"""Querying a cluster's Prometheus, or a Thanos or Mimir that stands for it."""

import json
import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from apps.core import http
from apps.core.parallel import CallFailed
from apps.core.secret_store import SecretUnreadable
from apps.fleet import prometheus_credentials
from apps.fleet.models import Cluster
from apps.metrics import expressions
from apps.metrics.backends import Store, unexpected
from apps.metrics.errors import QueryError, Unreachable
from apps.metrics.requests import Request
from apps.runtimes.kubernetes.addresses import ServiceUrl
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS
from apps.runtimes.series import Sample, Series

MAX_STEPS = 11_000  # Prometheus refuses more.
_MAX_QUOTED_LENGTH = 300


class Prometheus:
    """gShare's own queries. Each is for a time that the caller names, and raises a `QueryError` worded for an admin."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def select(self, names: str | Sequence[str], *matchers: str) -> str:
        """Write a selector. Every one must come from here, or it would match other clusters' series too.

        Functions such as `rate` drop the name, and then refuse series that only their names told apart.
        """
        name = expressions.equal("__name__", names) if isinstance(names, str) else expressions.one_of("__name__", names)
        return f"{{{','.join(filter(None, [name, self._store.cluster.prometheus_matcher, *matchers]))}}}"

    def instant(self, query: str, *, at: datetime) -> list[Series]:
        """One sample for each series, which may rest on data up to five minutes old. NaN is left out."""
        return finite(self._ask("query", {"query": query, "time": _seconds(at)}))

    def over_range(self, query: str, *, start: datetime, end: datetime, step: timedelta) -> list[Series]:
        """A sample for each step at which a series has a number."""
        step = max(step, (end - start) / MAX_STEPS, timedelta(seconds=1))
        span = {"start": _seconds(start), "end": _seconds(end), "step": str(math.ceil(step.total_seconds()))}
        return finite(self._ask("query_range", {"query": query, **span}))

    def stored(self, selector: str, *, start: datetime, end: datetime) -> list[Series]:
        """The samples as they were scraped, NaN included, with no gap filled in. A partial answer is an error."""
        query = f"{selector}[{max(math.ceil((end - start).total_seconds()), 1)}s]"
        return self._ask("query", {"query": query, "time": _seconds(end)}, must_be_whole=True)

    def _ask(self, endpoint: str, parameters: dict[str, str], *, must_be_whole: bool = False) -> list[Series]:
        def read(reply: http.Reply) -> list[Series]:
            try:
                document = json.loads(reply.body)
                if must_be_whole and document.get("warnings"):  # As Thanos gives when one of its stores is down.
                    raise CallFailed(f"It gave a partial answer: {document['warnings'][0]}")
                return series_in(document["data"])
            except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
                raise unexpected(reply) from None

        form = [*parameters.items(), ("timeout", f"{REQUEST_TIMEOUT_SECONDS}s")]
        try:
            return self._store.read(
                Request(f"/api/v1/{endpoint}", form, max_bytes=http.MAX_REPLY_BYTES, is_own=True), read
            )
        except QueryError as error:
            if isinstance(error, Unreachable) and error.cause:
                raise Unreachable(f"Prometheus cannot be reached. {_sentence(error.cause)}") from None
            raise QueryError(f"Prometheus refused a query: {_sentence(error)}") from None


def prometheus_for(cluster: Cluster) -> Prometheus | None:
    """Return None if the cluster has no Prometheus URL. Like a query, this raises only `QueryError`."""
    if not cluster.prometheus_url:
        return None
    urls = cluster.prometheus_urls
    has_replicas = len(urls) > 1 or cluster.prometheus_services or ServiceUrl.parse(urls[0])
    try:
        credentials = prometheus_credentials.load(cluster)
    except SecretUnreadable as error:
        raise Unreachable(str(error)) from None
    return Prometheus(Store(cluster, cluster.backends.all() if has_replicas else (), credentials=credentials))


def series_in(data: dict[str, Any]) -> list[Series]:
    """Read the `data` of an answer to a query."""
    results = [{"metric": {}, "value": data["result"]}] if data["resultType"] == "scalar" else data["result"]
    return [
        Series(
            dict(result["metric"]),
            [
                Sample(datetime.fromtimestamp(at, UTC), float(value))
                for at, value in ([result["value"]] if "value" in result else result["values"])
            ],
        )
        for result in results
    ]


def finite(series: Sequence[Series]) -> list[Series]:
    kept = (Series(each.labels, [sample for sample in each.samples if math.isfinite(sample.value)]) for each in series)
    return [each for each in kept if each.samples]


def _seconds(moment: datetime) -> str:
    return f"{moment.timestamp():.3f}"


def _sentence(words: object) -> str:
    return str(words)[:_MAX_QUOTED_LENGTH].rstrip(".") + "."
