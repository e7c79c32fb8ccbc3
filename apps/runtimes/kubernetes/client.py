"""Requests to one API server: plain JSON, tried again only when told to, and only `RuntimeFailure` when they fail."""

import json
import math
import re
import ssl
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPException
from urllib.parse import unquote, urlencode, urlsplit

import urllib3
import websocket
from kubernetes.client import ApiClient, ApiException, Configuration
from urllib3.connection import HTTPSConnection, ProxyConfig

from apps.core import http
from apps.core.http import Reply
from apps.runtimes.kubernetes.kubeconfig import Connection
from apps.runtimes.kubernetes.objects import Json, Resource, name_of
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, NoAnswer, Rejected, Unavailable

_FINAL_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
# Admission says 403 for these, though they pass as soon as a controller has caught up with a new namespace.
_PASSING_REFUSALS = ("error looking up service account", "status unknown for quota")
_PAGE_SIZE = 500
_MAX_PAGES = 1000
_LONGEST_PAUSE_SECONDS = 60


class TlsFailure(Unavailable):
    """Something answered, but one side did not trust the other."""


class ReplyTooLarge(http.TooLarge, Unavailable):
    pass


class ApiError(Unavailable):
    """An answer other than success. `status` is empty unless it was Kubernetes itself that answered."""

    def __init__(self, code: int, status: Json) -> None:
        self.code = code
        self.status = status
        self.detail = str(status.get("message", "the reply is not from Kubernetes")).rstrip(".")
        super().__init__(f"The API server answered {code}: {self.detail}.")

    @property
    def is_missing_object(self) -> bool:
        # A 404 from a proxy, or for a wrong path, names no object and must never pass for "it is gone".
        return self.code == HTTPStatus.NOT_FOUND and "name" in self.status.get("details", {})

    @property
    def is_final(self) -> bool:
        is_passing = any(phrase in self.detail for phrase in _PASSING_REFUSALS)
        return bool(self.status) and self.code in _FINAL_REFUSALS and not is_passing


class NotAllowed(Unavailable):
    """The credential lacks a right, and the message says how to grant it."""

    def __init__(self, right: str) -> None:
        super().__init__(f"The credential may not {right}. Bind it to the ClusterRole in docs/operate/clusters.md.")


@dataclass(frozen=True)
class Endpoint:
    """All that another HTTP library needs to reach the API server."""

    server: str
    headers: Mapping[str, str] = field(repr=False)
    tls: ssl.SSLContext
    tls_server_name: str
    proxy_url: str = field(repr=False)


class Client:
    """Safe to share between threads."""

    def __init__(self, connection: Connection, *, timeout_seconds: float = REQUEST_TIMEOUT_SECONDS) -> None:
        self.server = connection.server
        self._timeout_seconds = timeout_seconds
        self._headers = {"User-Agent": "gshare", "Accept": "application/json, */*", "Accept-Encoding": "gzip"}
        if connection.token:
            self._headers["Authorization"] = f"Bearer {connection.token}"
        self._connection = connection
        self._tls = _tls_context(connection)
        self._api = _api_client(connection, self._tls)
        self._paused_until = -math.inf  # By the server's last Retry-After, on the monotonic clock.

    @property
    def endpoint(self) -> Endpoint:
        headers = {name: value for name, value in self._headers.items() if not name.startswith("Accept")}
        return Endpoint(self.server, headers, self._tls, self._connection.tls_server_name, self._connection.proxy_url)

    def find(self, resource: Resource, name: str, *, namespace: str = "") -> Json | None:
        try:
            return self._json("GET", resource.path(name, namespace=namespace))
        except ApiError as error:
            if error.is_missing_object:
                return None
            raise

    def items(self, resource: Resource, *, namespace: str = "", labels: str = "", fields: str = "") -> list[Json]:
        return self.snapshot(resource, namespace=namespace, labels=labels, fields=fields)[0]

    def snapshot(
        self, resource: Resource, *, namespace: str = "", labels: str = "", fields: str = ""
    ) -> tuple[list[Json], str]:
        """The whole list and its version. Each page has its own timeout, and all show the same moment."""
        query = {"labelSelector": labels, "fieldSelector": fields, "limit": _PAGE_SIZE}
        items: list[Json] = []
        for _ in range(_MAX_PAGES):
            page = self._json("GET", f"{resource.path(namespace=namespace)}?{urlencode(query)}")
            items += page["items"]
            metadata = page.get("metadata", {})
            if not metadata.get("continue"):
                return items, metadata.get("resourceVersion", "")
            query["continue"] = metadata["continue"]
        raise Unavailable(f"The list of {resource.plural} does not end after {_MAX_PAGES} pages.")

    def serves(self, resource: Resource) -> bool:
        """Whether a custom resource is defined. Any credential may ask."""
        try:
            defined = self._json("GET", f"/apis/{resource.api_version}")["resources"]
        except ApiError as error:
            if error.code == HTTPStatus.NOT_FOUND:
                return False
            raise
        return any(each["name"] == resource.plural for each in defined)

    def create(self, resource: Resource, manifest: Json) -> Json:
        return self._json("POST", resource.path(namespace=_namespace_of(manifest)), manifest)

    def ensure(self, resource: Resource, manifest: Json) -> Json:
        """Create the object unless it exists, and return whichever is there."""
        try:
            return self.create(resource, manifest)
        except ApiError as error:
            if error.code != HTTPStatus.CONFLICT and not error.is_final:
                raise
            # Admission runs before the name is checked, so a full quota also refuses what already exists.
            if existing := self.find(resource, name_of(manifest), namespace=_namespace_of(manifest)):
                return existing
            raise _as_refusal(error, manifest) from None

    def overwrite(self, resource: Resource, manifest: Json) -> None:
        """Create the object, or bring it back to this manifest."""
        path = resource.path(name_of(manifest), namespace=_namespace_of(manifest))
        try:
            self._request(
                "PATCH",
                f"{path}?fieldManager=gshare&force=true",
                manifest,
                content_type="application/apply-patch+yaml",
            )
        except ApiError as error:
            raise _as_refusal(error, manifest) from None

    def patch(self, resource: Resource, name: str, changes: Json, *, namespace: str = "") -> None:
        """Change these fields of an object, if it exists."""
        path = resource.path(name, namespace=namespace)
        try:
            self._request("PATCH", path, changes, content_type="application/merge-patch+json")
        except ApiError as error:
            if not error.is_missing_object:
                raise

    def resize_pod(self, name: str, changes: Json, *, namespace: str) -> None:
        """Change the resources of its containers, which are matched by name, while they run."""
        path = f"/api/v1/namespaces/{namespace}/pods/{name}/resize"
        self._request("PATCH", path, changes, content_type="application/strategic-merge-patch+json")

    def update_status(self, resource: Resource, manifest: Json) -> None:
        """Replace the status, unless the object has gone or is no longer at the manifest's resourceVersion."""
        path = resource.path(name_of(manifest), namespace=_namespace_of(manifest))
        try:
            self._request("PUT", f"{path}/status", manifest)
        except ApiError as error:
            if not (error.is_missing_object or error.code == HTTPStatus.CONFLICT):
                raise

    def delete(self, resource: Resource, name: str, *, namespace: str = "", at_once: bool = False) -> None:
        options = {"gracePeriodSeconds": 0} if at_once else {}
        try:
            self._request("DELETE", resource.path(name, namespace=namespace), options)
        except ApiError as error:
            if not error.is_missing_object:
                raise

    def read(self, path: str, *, timeout_seconds: float | None = None) -> bytes:
        return self._request("GET", path, timeout_seconds=timeout_seconds)

    def relay(
        self,
        path: str,
        headers: Mapping[str, str] | None = None,
        *,
        timeout_seconds: float | None = None,
        max_bytes: int | None = None,
    ) -> Reply:
        """GET through the proxy of a node, a pod or a service, and return whatever that answered."""
        max_bytes = max_bytes or http.MAX_REPLY_BYTES
        reply, _ = self._exchange("GET", path, None, headers or {}, timeout_seconds, max_bytes=max_bytes)
        if reply.status != HTTPStatus.OK and (status := _kubernetes_object(reply.body)):
            if reply.status == HTTPStatus.FORBIDDEN:
                raise NotAllowed(f"get {status.get('details', {}).get('kind', 'the')}/proxy")
            raise ApiError(reply.status, status)
        return reply

    def relay_post(self, path: str, body: bytes, *, headers: Mapping[str, str], max_bytes: int) -> Reply:
        """As `relay`, with a POST."""
        reply, _ = self._exchange("POST", path, body, headers, None, max_bytes=max_bytes)
        if status := _kubernetes_object(reply.body):
            raise ApiError(reply.status, status)
        return reply

    @contextmanager
    def websocket(self, path: str, subprotocol: str) -> Iterator[websocket.WebSocket]:
        address = f"wss{self.server.removeprefix('https')}{path}"
        headers = dict(self.endpoint.headers)
        # The library's own way of connecting knows neither `tls-server-name` nor an https proxy.
        transport = _transport(self._connection, self._tls, self._timeout_seconds)
        with self._translating_errors(), closing(transport):
            transport.connect()
            try:
                yield websocket.create_connection(
                    address, socket=transport.sock, header=headers, subprotocols=[subprotocol], redirect_limit=0
                )
            except websocket.WebSocketBadStatusException as error:
                raise ApiError(error.status_code, _kubernetes_object(error.resp_body or b"")) from None

    def _json(self, method: str, path: str, body: Json | None = None) -> Json:
        reply = _kubernetes_object(self._request(method, path, body))
        if not reply:
            raise Unavailable(f"{self.server} answered, but not as a Kubernetes API server does.")
        return reply

    def _request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        content_type: str = "application/json",
        timeout_seconds: float | None = None,
    ) -> bytes:
        """Waiting as the server asks, and trying again, both come out of the one timeout."""
        seconds = timeout_seconds or self._timeout_seconds
        deadline = time.monotonic() + seconds
        while True:
            if (pause := self._paused_until - time.monotonic()) > 0:
                # With too little time left for the answer, a busy server would pass for a silent one.
                if self._paused_until > deadline - seconds / 2:
                    busy = f"it is busy, and has asked for a pause of {math.ceil(pause)} s"
                    raise ApiError(HTTPStatus.TOO_MANY_REQUESTS, {"kind": "Status", "message": busy})
                time.sleep(pause)
            left = max(deadline - time.monotonic(), 0.001)
            reply, retry_after = self._exchange(method, path, body, {"Content-Type": content_type}, left)
            if HTTPStatus.OK <= reply.status < HTTPStatus.MULTIPLE_CHOICES:
                return reply.body
            # A 429 is the one answer that is sure to have changed nothing, whatever the method.
            if reply.status != HTTPStatus.TOO_MANY_REQUESTS or not re.fullmatch(r"[0-9]{1,9}", retry_after):
                raise ApiError(reply.status, _kubernetes_object(reply.body))
            self._paused_until = time.monotonic() + min(max(int(retry_after), 1), _LONGEST_PAUSE_SECONDS)

    def _exchange(
        self,
        method: str,
        path: str,
        body: Json | bytes | None,
        headers: Mapping[str, str],
        timeout_seconds: float | None,
        *,
        max_bytes: float = math.inf,
    ) -> tuple[Reply, str]:
        """The reply, and its Retry-After."""
        seconds = timeout_seconds or self._timeout_seconds
        deadline = time.monotonic() + seconds
        sent = {**headers, **self._headers}
        with self._translating_errors():
            reply = self._api.call_api(method, self.server + path, sent, body, _request_timeout=seconds)
            return http.read(reply.response, deadline, max_bytes=max_bytes), reply.response.headers.get(
                "Retry-After", ""
            )

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except http.TooLarge as error:
            raise ReplyTooLarge(*error.args) from None
        except ApiException as error:  # The only thing that the library wraps is a TLS error.
            detail = str(error.reason).removeprefix("SSLError").strip()
            raise TlsFailure(f"TLS with the API server at {self.server} failed: {detail}.") from error
        except (urllib3.exceptions.HTTPError, websocket.WebSocketException, HTTPException, OSError) as error:
            raise NoAnswer(f"The API server at {self.server} {http.describe(error)}.") from error


def _api_client(connection: Connection, tls: ssl.SSLContext) -> ApiClient:
    configuration = Configuration(
        host=connection.server,
        tls_server_name=connection.tls_server_name or None,
        retries=False,  # Also stops redirects, which would lead the credential elsewhere.
        # Empty strings, as None would let the environment decide.
        proxy=connection.proxy_url,
        no_proxy="",
        proxy_headers=_proxy_headers(connection.proxy_url),
    )
    api = ApiClient(configuration)
    # The library takes a client key only as a file, which it would need for as long as the process lives.
    api.rest_client.pool_manager.connection_pool_kw["ssl_context"] = tls
    return api


def _transport(connection: Connection, tls: ssl.SSLContext, timeout_seconds: float) -> HTTPSConnection:
    server, proxy = urlsplit(connection.server), urlsplit(connection.proxy_url)
    first_hop = proxy if connection.proxy_url else server
    transport = HTTPSConnection(
        first_hop.hostname or "",
        first_hop.port or (80 if first_hop.scheme == "http" else 443),
        timeout=timeout_seconds,
        ssl_context=tls,
        server_hostname=connection.tls_server_name or None,
        proxy_config=ProxyConfig(None, use_forwarding_for_https=False, assert_hostname=None, assert_fingerprint=None),
    )
    if connection.proxy_url:
        headers = _proxy_headers(connection.proxy_url)
        transport.set_tunnel(server.hostname or "", server.port or 443, headers, proxy.scheme)
    return transport


def _proxy_headers(proxy_url: str) -> dict[str, str]:
    credentials = urlsplit(proxy_url).netloc.rpartition("@")[0]
    return urllib3.make_headers(proxy_basic_auth=unquote(credentials, "latin-1") or None)


def _tls_context(connection: Connection) -> ssl.SSLContext:
    try:
        context = http.tls_context(connection.certificate_authority)
        if connection.client_certificate:
            with tempfile.NamedTemporaryFile("w") as private_file:
                private_file.write(f"{connection.client_certificate}\n{connection.client_key}")
                private_file.flush()
                context.load_cert_chain(private_file.name)
    except ssl.SSLError as error:
        raise Rejected(f"The kubeconfig's certificates cannot be used: {error.reason}.") from error
    return context


def _kubernetes_object(data: bytes) -> Json:
    """Parse a reply, or return nothing if some other kind of server wrote it."""
    try:
        parsed = json.loads(data)
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) and "kind" in parsed else {}


def _namespace_of(manifest: Json) -> str:
    return str(manifest["metadata"].get("namespace", ""))


def _as_refusal(error: ApiError, manifest: Json) -> Rejected | ApiError:
    if error.is_final:
        return Rejected(f"The cluster refused the session's {manifest['kind']}: {error.detail}.")
    return error
