"""Querying a cluster's Prometheus, or a Thanos or Mimir that stands for it."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from apps.core import http
from apps.core.http import Reply
from apps.core.parallel import CallFailed
from apps.core.secret_store import SecretUnreadable
from apps.fleet import prometheus_credentials, runtimes
from apps.fleet.models import Cluster
from apps.fleet.prometheus_credentials import Credentials
from apps.metrics import expressions
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, Runtime
from apps.runtimes.series import Sample, Series

MAX_STEPS = 11_000  # Prometheus refuses more.
REPLICA_FAULTS = ("unavailable", "internal")  # Kinds of error that are no fault of the query.
_MAX_QUOTED_LENGTH = 300


class PrometheusError(Exception):
    """It did not answer, or refused. The message is a sentence for an admin, and holds no secret."""


class _Down(PrometheusError):
    """Another replica may do better."""


class Prometheus:
    """Each query is one request, for a time that the caller names. Safe to share between threads."""

    def __init__(self, replicas: Mapping[str, Callable[[str], Reply]], *, matcher: str, secrets: Sequence[str]) -> None:
        """`replicas` has each URL, with the way to GET from it."""
        self._replicas = list(replicas.items())
        self._matcher = matcher
        self._secrets = secrets

    def select(self, names: str | Sequence[str], *matchers: str) -> str:
        """Write a selector. Every one must come from here, or it would match other clusters' series too.

        Functions such as `rate` drop the name, and then refuse series that only their names told apart.
        """
        name = expressions.equal("__name__", names) if isinstance(names, str) else expressions.one_of("__name__", names)
        return f"{{{','.join(filter(None, [name, self._matcher, *matchers]))}}}"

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
        target = f"/api/v1/{endpoint}?{urlencode(parameters | {'timeout': f'{REQUEST_TIMEOUT_SECONDS}s'})}"
        replicas, failures = self._replicas, []
        for place, (url, get) in enumerate(replicas):
            try:
                series = self._ask_replica(url, partial(get, url + target), must_be_whole)
            except _Down as failure:
                failures.append(failure)
            else:
                self._replicas = replicas[place:] + replicas[:place]  # The next query need not wait for those again.
                return series
        raise PrometheusError(str(failures[0]))

    def _ask_replica(self, url: str, get: Callable[[], Reply], must_be_whole: bool) -> list[Series]:
        try:
            reply = get()
        except CallFailed as failure:
            raise _Down(f"Prometheus cannot be reached. {self._quoted(failure)}") from None
        try:
            document = json.loads(reply.body)
            if document["status"] != "success":
                kind = _Down if document.get("errorType") in REPLICA_FAULTS else PrometheusError
                raise kind(f"Prometheus refused a query: {self._quoted(document['error'])}")
            if must_be_whole and document.get("warnings"):  # As Thanos gives when one of its stores is down.
                raise _Down(f"Prometheus gave a partial answer: {self._quoted(document['warnings'][0])}")
            return series_in(document["data"])
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            raise _Down(f"{url} answered {reply.status}{advice(reply.status)}") from None

    def _quoted(self, words: object) -> str:
        return printable(words, self._secrets).rstrip(".") + "."


def prometheus_for(cluster: Cluster) -> Prometheus | None:
    """Return None if the cluster has no Prometheus. Like a query, this raises only `PrometheusError`."""
    if not cluster.prometheus_url:
        return None
    try:
        return connect(cluster, runtimes.runtime_for(cluster), prometheus_credentials.load(cluster))
    except (CallFailed, SecretUnreadable) as error:
        raise PrometheusError(str(error)) from None


def connect(cluster: Cluster, runtime: Runtime, credentials: Credentials) -> Prometheus:
    """As `prometheus_for`, but also for a cluster whose secrets are not stored yet."""
    headers = credentials.request_headers()
    direct = partial(http.request, headers=headers | {"Accept-Encoding": "gzip"}, certificate_authority=credentials.ca)
    replicas: dict[str, Callable[[str], Reply]] = {
        url: partial(runtime.ask_service, headers=headers) if cluster.proxied_service(url) else direct
        for url in cluster.prometheus_urls
    }
    return Prometheus(replicas, matcher=cluster.prometheus_matcher, secrets=credentials.secrets())


def printable(words: object, secrets: Sequence[str], *, length: int = _MAX_QUOTED_LENGTH) -> str:
    """Another server's words, which may repeat what it was sent."""
    text = str(words)
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "(hidden)")
    return "".join(filter(str.isprintable, text[:length]))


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


def finite(series: list[Series]) -> list[Series]:
    kept = (Series(each.labels, [sample for sample in each.samples if math.isfinite(sample.value)]) for each in series)
    return [each for each in kept if each.samples]


def _seconds(moment: datetime) -> str:
    return f"{moment.timestamp():.3f}"


def advice(status: int) -> str:
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return ". Check the Prometheus credentials."
    if HTTPStatus.MULTIPLE_CHOICES <= status < HTTPStatus.BAD_REQUEST:
        return ", a redirect, which gShare does not follow. Set the Prometheus URL to where it leads."
    return ", and not as Prometheus does. Check that it is up, and that its URL ends just before /api/v1."
