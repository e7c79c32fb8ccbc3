"""Asking one cluster's Prometheus. One replica of each shard answers, so no series is ever doubled.

Nothing here confines a query: that is the caller's job.
"""

import hashlib
import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property, partial
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlencode

from apps.core import http
from apps.core.http import Reply
from apps.core.parallel import CallFailed
from apps.core.secret_store import SecretUnreadable
from apps.fleet import prometheus_credentials, runtimes
from apps.fleet.models import Cluster
from apps.fleet.prometheus_credentials import Credentials
from apps.metrics import shards
from apps.metrics.errors import Declined, QueryError, TimedOut, TooMuch, Unreachable
from apps.metrics.models import Backend
from apps.metrics.requests import BUILD_INFO, FEDERATE, Request
from apps.runtimes.kubernetes.addresses import ServiceUrl

logger = logging.getLogger(__name__)

_Read = TypeVar("_Read")

MAX_THREADS = 2048  # They start only as they are needed, and the throttle keeps each tenant to a few.
SHUNNED_SECONDS = 30
SILENT_SECONDS = 2.0  # After this long, a replica is asked for a sign of life.
SIGN_OF_LIFE_SECONDS = 2.0
_TAKE_POST = ("/api/v1/query", "/api/v1/query_range", "/api/v1/series", "/api/v1/labels")
_REPLICA_FAULTS = ("unavailable", "internal")  # Kinds of error that are no fault of the query.
_MAX_ERROR_LENGTH = 2000

# When each replica last failed this process. Such a one is asked last, without waiting for the next health check.
_failed_at: dict[tuple[str, str], float] = {}
_threads = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="replica")


class Store:
    """A cluster's servers, the likeliest first. It uses no database, and is safe to share between threads."""

    def __init__(
        self,
        cluster: Cluster,
        backends: Iterable[Backend] = (),
        *,
        credentials: Credentials | None = None,
        kubeconfig: str = "",
    ) -> None:
        """Without `credentials` and `kubeconfig`, the cluster's stored ones are read when they are needed."""
        self.cluster, self._given_credentials, self._kubeconfig = cluster, credentials, kubeconfig
        digest = settings_digest(cluster)
        checked = [backend for backend in backends if backend.found_under == digest]
        discovered = sorted(
            each.address for each in checked if each.source == Backend.Source.DISCOVERY and each.address
        )
        self._sick = {backend.address for backend in checked if not backend.is_healthy}
        # A pod before its Service, which would switch between replicas, whose samples differ a little.
        addresses = dict.fromkeys([*discovered, *configured_addresses(cluster)])
        behind = {backend.address for backend in checked if backend.is_behind}
        self.addresses = sorted(addresses, key=lambda address: (address in self._sick, address in behind))
        shard_of = {backend.address: backend.shard for backend in checked if backend.address in addresses}
        if len({shard_of[address] for address in discovered}) > 1:  # Their Service leads to any one of them.
            services = {address for address, url in configured_addresses(cluster).items() if ServiceUrl.parse(url)}
            self.addresses = [address for address in self.addresses if address not in services]
        self._shards = defaultdict(list)
        for address in self.addresses:
            self._shards[shard_of.get(address, min(shard_of.values(), default=0))].append(address)

    @property
    def is_doubtful(self) -> bool:
        """Whether every replica failed when it was last asked."""
        return self._are_doubtful(self.addresses)

    def ask(self, request: Request) -> Reply:
        """Return a successful answer as it came, or raise a `QueryError`."""
        return self.read(request, lambda reply: reply)

    def read(self, request: Request, reader: Callable[[Reply], _Read]) -> _Read:
        """As `ask`. If `reader` raises `CallFailed` at one replica's answer, the next is asked."""
        if len(self._shards) < 2:
            return self._read_any(self.addresses, request, reader=reader)
        each_shard = [partial(self._ask_shard, replicas) for _, replicas in sorted(self._shards.items())]
        try:
            return reader(shards.ask(each_shard, request))
        except CallFailed as failure:
            raise Unreachable(
                f"The Prometheus of {self.cluster} cannot be read.", cause=self.printable(failure)
            ) from None

    def document(self, request: Request) -> dict[str, Any]:
        """As `ask`, and parsed. It has `data`, and perhaps `warnings`."""
        return self.parse(self.ask(request))

    def parse(self, reply: Reply) -> dict[str, Any]:
        if "data" not in (document := _json_object(reply.body)):
            raise Unreachable(f"The Prometheus of {self.cluster} gave an answer that cannot be read.")
        return document

    def check(self, address: str, *, seconds: float) -> None:
        """Raise `CallFailed`, with a sentence for an admin, unless this replica answers the simplest query.

        Thanos and Mimir have their readiness pages elsewhere, and a query shows that the credentials work too.
        """
        self.data_at(address, Request("/api/v1/query", [("query", "1")]), seconds=seconds)

    def data_at(self, address: str, request: Request, *, seconds: float) -> Any:
        """One server's answer. Raises `CallFailed`."""
        try:
            return self.parse(self._ask_replica(address, request, seconds))["data"]
        except QueryError as error:
            raise CallFailed(str(error)) from None

    def printable(self, words: object) -> str:
        return printable(words, self._credentials.secrets(), length=_MAX_ERROR_LENGTH)

    def _ask_shard(self, replicas: Sequence[str], request: Request) -> Reply:
        if self._are_doubtful(replicas) and not (request.is_own or self.is_doubtful):
            request = replace(request, seconds=min(request.seconds, SILENT_SECONDS))  # The others have their answers.
        return self._read_any(replicas, request, reader=lambda reply: reply)

    def _read_any(self, replicas: Sequence[str], request: Request, *, reader: Callable[[Reply], _Read]) -> _Read:
        deadline, cause = time.monotonic() + request.seconds, ""
        addresses = sorted(replicas, key=self._is_shunned)
        for address in addresses:
            if (seconds := deadline - time.monotonic()) <= 0:
                break
            try:
                ask = self._ask_replica if address == addresses[-1] else self._ask_watchfully
                answer = reader(ask(address, request, seconds))
            except CallFailed as failure:
                cause = cause or self.printable(failure)
                if request.seconds < SILENT_SECONDS and time.monotonic() >= deadline:
                    break  # One caller's hurry says nothing of the replica.
                if not self._is_shunned(address):
                    logger.warning("A Prometheus of %s failed: %s", self.cluster, self.printable(failure))
                self._shun(address)
            else:
                _failed_at.pop((self.cluster.pk, address), None)
                return answer
        if time.monotonic() >= deadline:
            raise TimedOut(f"The Prometheus of {self.cluster} did not answer in time.", cause=cause)
        raise Unreachable(f"The Prometheus of {self.cluster} cannot be reached.", cause=cause)

    def _ask_watchfully(self, address: str, request: Request, seconds: float) -> Reply:
        """Wait for a slow query, but not for a replica that hangs."""
        pending = _threads.submit(self._ask_replica, address, request, seconds)
        while not wait([pending], SILENT_SECONDS).done:
            try:
                # A query would wait its turn on a busy one.
                self._send(address, Request(BUILD_INFO, is_own=request.is_own), SIGN_OF_LIFE_SECONDS)
            except CallFailed:
                if not pending.done():
                    raise
        return pending.result()

    def _ask_replica(self, address: str, request: Request, seconds: float) -> Reply:
        """Raise `CallFailed` if another replica may do better."""
        try:
            reply = self._send(address, request, seconds)
            if isinstance(reply, http.PackedReply) and not (request.may_stay_packed and reply.status == HTTPStatus.OK):
                reply = reply.unpacked(max_bytes=request.max_bytes)
        except http.TooLarge as failure:
            raise TooMuch(f"{failure} Ask for fewer series, a shorter range or a longer step.") from None
        if _is_success(reply, request.path):
            return reply
        document = _json_object(reply.body)
        if reply.status == HTTPStatus.BAD_REQUEST and request.path == FEDERATE:
            document = {"errorType": "bad_data", "error": reply.body.decode(errors="replace")}
        kind = document.get("errorType")
        if not (kind or document.get("status") == "error") or reply.status < HTTPStatus.BAD_REQUEST:
            raise unexpected(reply)
        message = self.printable(document.get("error", ""))
        if not kind or kind in _REPLICA_FAULTS:
            raise CallFailed(f"It answered {reply.status}: {message}")
        if kind == TimedOut.kind:
            raise TimedOut(message)
        raise Declined(message, status=reply.status, kind=self.printable(kind))

    def _send(self, address: str, request: Request, seconds: float) -> Reply:
        form, credentials = urlencode(request.form), self._credentials
        if address.startswith("/"):  # Always GET, for which the API server's proxy needs the least rights.
            client, path = (
                runtimes.client_for(self.cluster, kubeconfig=self._kubeconfig),
                f"{address}{request.path}?{form}",
            )
            return client.relay(path, credentials.headers, timeout_seconds=seconds, max_bytes=request.max_bytes)
        is_post = request.path in _TAKE_POST and not request.is_own
        takes_gzip = request.may_stay_packed or request.is_own
        headers = credentials.request_headers() | ({"Accept-Encoding": "gzip"} if takes_gzip else {})
        return http.request(
            address + request.path if is_post else f"{address}{request.path}?{form}",
            form.encode() if is_post else None,
            headers=headers | ({"Content-Type": "application/x-www-form-urlencoded"} if is_post else {}),
            keep_alive=not request.is_own,
            certificate_authority=credentials.ca,
            seconds=seconds,
            max_bytes=request.max_bytes,
        )

    @cached_property
    def _credentials(self) -> Credentials:
        if self._given_credentials is not None:
            return self._given_credentials
        try:
            return prometheus_credentials.load(self.cluster)
        except SecretUnreadable as error:
            logger.error("%s: %s", self.cluster, error.message)
            raise Unreachable(f"gShare cannot read its credentials for the Prometheus of {self.cluster}.") from None

    def _are_doubtful(self, addresses: Iterable[str]) -> bool:
        return all(address in self._sick or self._is_shunned(address) for address in addresses)

    def _is_shunned(self, address: str) -> bool:
        failed_at = _failed_at.get((self.cluster.pk, address))
        return failed_at is not None and time.monotonic() - failed_at < SHUNNED_SECONDS

    def _shun(self, address: str) -> None:
        now = time.monotonic()
        for key, failed_at in list(_failed_at.items()):  # Pods come and go.
            if now - failed_at >= SHUNNED_SECONDS:
                _failed_at.pop(key, None)
        _failed_at[self.cluster.pk, address] = now


def store_of(cluster: Cluster) -> Store:
    return Store(cluster, cluster.backends.all())


def has_prometheus(cluster: Cluster) -> bool:
    return bool(cluster.prometheus_url or cluster.prometheus_services)


def configured_addresses(cluster: Cluster) -> dict[str, str]:
    """The address of each replica that the cluster's settings name, with its URL as they have it."""
    services = {url: cluster.proxied_service(url) for url in cluster.prometheus_urls}
    return {service.proxy_path if service else url: url for url, service in services.items()}


def settings_digest(cluster: Cluster) -> str:
    """What was discovered under other settings must get neither queries nor credentials."""
    settings = [cluster.prometheus_urls, cluster.prometheus_services, cluster.prometheus_direct]
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()


def printable(words: object, secrets: Sequence[str], *, length: int = 300) -> str:
    """Another server's words, which may repeat what it was sent."""
    text = str(words)
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "(hidden)")
    return "".join(filter(str.isprintable, text[:length]))


def unexpected(reply: Reply) -> CallFailed:
    advice = ", and not as Prometheus does. Check that it is up, and that its URL ends just before /api/v1."
    if reply.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        advice = ". Check the Prometheus credentials."
    elif HTTPStatus.MULTIPLE_CHOICES <= reply.status < HTTPStatus.BAD_REQUEST:
        advice = ", a redirect, which gShare does not follow. Set the Prometheus URL to where it leads."
    return CallFailed(f"It answered {reply.status}{advice}")


def _is_success(reply: Reply, path: str) -> bool:
    """Tell Prometheus's answer from, say, a sign-in page, without reading more than its first bytes."""
    beginning = reply.beginning(16) if isinstance(reply, http.PackedReply) else reply.body[:16]
    expected = (b"", b"#") if path == FEDERATE else (b"{",)
    return reply.status == HTTPStatus.OK and beginning.lstrip()[:1] in expected


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
