"""Whether the session domain leads to the cluster's ingress controller, as seen from where gShare runs."""

import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPMessage, HTTPSConnection
from urllib.parse import SplitResult, urlsplit

from apps.runtimes.kubernetes.config import ClusterConfig

# The WWW-Authenticate of the gate's refusals. It is the only header of theirs that ingress-nginx passes on.
GATE_CHALLENGE = "gShare-Link"

_ANSWER_SECONDS = 3
_CATCH_UP_SECONDS = 8
_RETRY_SECONDS = 0.5
_POINT_IT = "Point the session domain at the cluster's ingress controller."


class _NoReply(Exception):
    """The message says why, and what to do about it."""


@dataclass(frozen=True)
class _Reply:
    status: int
    headers: HTTPMessage
    start_of_body: bytes

    @property
    def is_from_gshare(self) -> bool:
        return self.headers.get("X-Request-Id", "").startswith("req_")

    @property
    def is_from_jupyter(self) -> bool:
        return self.status == HTTPStatus.OK and self.start_of_body.startswith(b'{"version"')


def problem_with_domain(config: ClusterConfig) -> str:
    """Say what is wrong with the session domain, as far as that shows without a session, or "" if nothing."""
    domain = config.session_domain
    has_hosts = domain.startswith("*.")
    origin = f"{config.session_scheme}://{domain.replace('*', 'ses-probe')}"
    try:
        reply = _ask(f"{origin}/api" if has_hosts else f"{origin}/s/ses_probe/api")
    except _NoReply as failure:
        return str(failure)
    if not reply.is_from_gshare:
        return ""
    unless = "" if has_hosts else " If the console is itself behind that controller, sessions will work as it is."
    return f"{origin} leads to gShare's own console. {_POINT_IT}{unless}"


def problem_with_session(url: str, config: ClusterConfig) -> str:
    """Say why a ready workload's address does not lead to it, or "" once it does."""
    deadline = time.monotonic() + _CATCH_UP_SECONDS
    while (problem := _problem_now(url, config)) and time.monotonic() + _RETRY_SECONDS < deadline:
        time.sleep(_RETRY_SECONDS)
    return problem


def _problem_now(url: str, config: ClusterConfig) -> str:
    try:
        reply = _ask(f"{url}api")
    except _NoReply as failure:
        return str(failure)
    if reply.is_from_jupyter or reply.headers.get("WWW-Authenticate") == GATE_CHALLENGE:
        return ""
    if reply.is_from_gshare and reply.status == HTTPStatus.BAD_REQUEST and config.gate:
        return (
            f"The gate is not told of the request for {url}. Set a gate URL that reaches gShare directly, or through "
            "a proxy that keeps the X-Forwarded-Uri header."
        )
    if reply.is_from_gshare:
        return f"{url} leads to gShare's own console. {_POINT_IT}"
    if reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        gate = ", and gShare at the gate URL" if config.gate else ""
        return f"{url} answers {reply.status}. Check that the ingress controller can reach the session's pod{gate}."
    return (
        f"{url} answers {reply.status}, and not as a session does. Check that the session domain and scheme lead "
        "to this cluster's ingress controller, and that the ingress class is that controller's."
    )


def _ask(url: str) -> _Reply:
    # In a thread, as no socket's timeout bounds the resolver, or a reply that comes in a trickle.
    executor = ThreadPoolExecutor(max_workers=1)
    parts = urlsplit(url)
    try:
        return executor.submit(_get, parts).result(_ANSWER_SECONDS)
    except (socket.gaierror, UnicodeError):
        raise _NoReply(f"The name {parts.hostname} does not resolve. {_POINT_IT}") from None
    except (OSError, HTTPException):
        raise _NoReply(
            f"Nothing answers {parts.scheme} at {parts.netloc}. Check the scheme and the port, and that the "
            "session domain leads to the cluster's ingress controller."
        ) from None
    finally:
        executor.shutdown(wait=False)


def _get(url: SplitResult) -> _Reply:
    with closing(_connection(url)) as connection:
        connection.request("GET", url.path)
        with connection.getresponse() as response:
            return _Reply(response.status, response.headers, response.read(64))


def _connection(url: SplitResult) -> HTTPConnection:
    if url.scheme == "http":
        return HTTPConnection(url.netloc, timeout=_ANSWER_SECONDS)
    # No secret is sent, and browsers may trust a campus authority that gShare's machine does not.
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname = False
    trusting.verify_mode = ssl.CERT_NONE
    return HTTPSConnection(url.netloc, timeout=_ANSWER_SECONDS, context=trusting)
