"""Plain requests, bounded in time and size, that follow no redirect and use no proxy of the environment's."""

import io
import ssl
import threading
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

import urllib3

from apps.core.parallel import CallFailed, ask_one

TIMEOUT_SECONDS = 10
MAX_REPLY_BYTES = 32 * 2**20

_CONNECT_SECONDS = 2
_IDLE_CONNECTIONS = 32
_PIECE_BYTES = 2**18
_BEGINNING_BYTES = 2**14
_GZIP = zlib.MAX_WBITS | 16


class TooLarge(CallFailed):
    pass


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes


class PackedReply(Reply):
    """Its body is still gzip, for a caller that passes it on."""

    def beginning(self, length: int) -> bytes:
        try:
            return zlib.decompressobj(_GZIP).decompress(self.body[:_BEGINNING_BYTES], length)
        except zlib.error:
            return b""

    def unpacked(self, *, max_bytes: int) -> Reply:
        try:
            body = zlib.decompressobj(_GZIP).decompress(self.body, max_bytes + 1)
        except zlib.error:
            raise CallFailed("The answer is not the gzip that it claims to be.") from None
        if len(body) > max_bytes:
            raise _too_large(max_bytes)
        return Reply(self.status, body)


def request(
    url: str,
    body: bytes | None = None,
    *,
    headers: Mapping[str, str] | None = None,
    seconds: float | None = None,
    max_bytes: int = MAX_REPLY_BYTES,
    certificate_authority: str = "",
    server_name: str = "",
    keep_alive: bool = False,
) -> Reply:
    """GET, or POST a body, and return any answer. `CallFailed` names the host and nothing else of the request.

    `server_name` is the name on its certificate, if the URL has an address instead.

    `keep_alive` is for a trusted server that is asked often. It spares a connection and two threads, so nothing cuts
    off a resolver that hangs. The request may be sent twice, and an answer in gzip comes as a `PackedReply`.
    """
    seconds = seconds or TIMEOUT_SECONDS
    deadline, parts = time.monotonic() + seconds, urlsplit(url)
    server = f"{parts.scheme}://{parts.netloc}", certificate_authority, server_name

    def send(pool: urllib3.HTTPConnectionPool) -> urllib3.BaseHTTPResponse:
        left = max(deadline - time.monotonic(), 0.001)
        return pool.urlopen(
            "GET" if body is None else "POST",
            (parts.path or "/") + (f"?{parts.query}" if parts.query else ""),
            body,
            {"User-Agent": "gshare", **(headers or {})},
            retries=False,
            redirect=False,
            assert_same_host=False,
            timeout=urllib3.Timeout(connect=min(_CONNECT_SECONDS, left) if keep_alive else left, read=left),
            preload_content=False,
            decode_content=False,
        )

    def send_once() -> Reply:
        with _pool(*server) as pool:
            return read(send(pool), deadline, max_bytes=max_bytes)

    try:
        if not keep_alive:
            return ask_one(send_once, seconds=seconds + 1)
        try:
            response = send(_shared_pool(*server))
        except urllib3.exceptions.ProtocolError:  # A firewall may have forgotten the connection while it was idle.
            response = send(_shared_pool(*server))
        return read(response, deadline, max_bytes=max_bytes, as_sent=True)
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise CallFailed(f"{parts.netloc} {describe(error)}.") from None


def read(response: urllib3.BaseHTTPResponse, deadline: float, *, max_bytes: float, as_sent: bool = False) -> Reply:
    """Read the whole body, or raise `TooLarge` or `TimeoutError`. Its bytes are counted once they are unpacked."""

    def cut_off() -> None:
        with suppress(RuntimeError, ValueError, OSError):  # The last byte has just arrived.
            response.shutdown()

    timer = threading.Timer(deadline - time.monotonic(), cut_off)
    if not as_sent:  # To unpack one piece can take many reads, and a socket's timeout bounds only each of them.
        timer.start()
    body = io.BytesIO()  # Joining pieces would touch several times as much fresh memory, which is most of the cost.
    try:
        while body.tell() <= max_bytes and (seconds := deadline - time.monotonic()) > 0:
            if connected := getattr(response.connection, "sock", None):
                connected.settimeout(seconds)
            if not body.write(response.read1(_PIECE_BYTES, decode_content=not as_sent)):
                break
    finally:
        timer.cancel()
        response.close()  # Once it is read to its end, its connection is back in the pool, and stays open.
        if time.monotonic() >= deadline:
            raise TimeoutError
    content = body.getvalue()
    is_packed = as_sent and response.headers.get("Content-Encoding") == "gzip"
    unpacked_bytes = int.from_bytes(content[-4:], "little") if is_packed else 0  # gzip ends with that length.
    if max(len(content), unpacked_bytes) > max_bytes:
        raise _too_large(max_bytes)
    return (PackedReply if is_packed else Reply)(response.status, content)


def tls_context(certificate_authority: str) -> ssl.SSLContext:
    """Trust these PEM certificates or, with none, the system's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in kubectl, the CA need not be a root.
    if certificate_authority:
        context.load_verify_locations(cadata=certificate_authority)
    else:
        context.load_default_certs()
    return context


def describe(error: Exception) -> str:
    """Say what a server did, as the end of a sentence."""
    match error:
        case urllib3.exceptions.NameResolutionError():
            return "has a name that does not resolve"
        case urllib3.exceptions.ProxyError():
            return "cannot be reached through its proxy"
        case urllib3.exceptions.NewConnectionError():
            return "does not accept connections"
        case urllib3.exceptions.TimeoutError() | TimeoutError():
            return "did not answer in time"
        case urllib3.exceptions.SSLError() | ssl.SSLError():
            return "has a certificate that is not trusted, or does not speak TLS"
        case _:
            return "broke off the connection"


def _too_large(max_bytes: float) -> TooLarge:
    return TooLarge(f"The answer is larger than {max_bytes / 2**20:.3g} MiB.")


def _pool(origin: str, certificate_authority: str, server_name: str) -> urllib3.HTTPConnectionPool:
    tls = {}
    if origin.startswith("https:"):
        tls = {"ssl_context": _shared_tls_context(certificate_authority), "server_hostname": server_name or None}
    return urllib3.connection_from_url(origin, maxsize=_IDLE_CONNECTIONS, **tls)


_shared_pool = lru_cache(maxsize=256)(_pool)
_shared_tls_context = lru_cache(maxsize=256)(tls_context)  # Reading the system's certificates is slower than a request.
