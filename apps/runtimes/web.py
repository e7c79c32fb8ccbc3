"""Plain requests, bounded in time and size, that follow no redirect and use no proxy of the environment's."""

import io
import ssl
import threading
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

import urllib3

from apps.runtimes import parallel
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, Reply, Unavailable

MAX_REPLY_BYTES = 32 * 2**20

_CONNECT_SECONDS = 2
_IDLE_CONNECTIONS = 32
_PIECE_BYTES = 2**18
_BEGINNING_BYTES = 2**14
_GZIP = zlib.MAX_WBITS | 16


class TooLarge(Unavailable):
    def __init__(self, max_bytes: int) -> None:
        super().__init__(f"The answer is larger than {max_bytes / 2**20:.3g} MiB.")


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
            raise Unavailable("The answer is not the gzip that it claims to be.") from None
        if len(body) > max_bytes:
            raise TooLarge(max_bytes)
        return Reply(self.status, body)


def get(
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    certificate_authority: str = "",
    seconds: float = REQUEST_TIMEOUT_SECONDS,
) -> Reply:
    """Return any answer, whatever its status. A failure names the host and nothing else of the request."""
    sent = {"Accept-Encoding": "gzip", **(headers or {})}
    return _ask_once(url, None, sent, seconds, MAX_REPLY_BYTES, certificate_authority=certificate_authority)


def post(url: str, body: bytes, *, headers: Mapping[str, str], max_bytes: int, server_name: str = "") -> Reply:
    """As `get`. `server_name` is the name on its certificate, if the URL has an address instead."""
    return _ask_once(url, body, headers, REQUEST_TIMEOUT_SECONDS, max_bytes, server_name=server_name)


def exchange(
    url: str,
    *,
    form: str | None = None,
    headers: Mapping[str, str],
    certificate_authority: str = "",
    seconds: float,
    max_bytes: int,
) -> Reply:
    """As `get`, for a server that is asked often: in this thread, over a connection that stays open.

    With `form` it is a POST, and may be sent twice. If `headers` accept gzip, the answer may be a `PackedReply`.
    """
    deadline = time.monotonic() + seconds
    parts = urlsplit(url)
    origin = f"{parts.scheme}://{parts.netloc}"
    sent = {"User-Agent": "gshare", **headers}
    if form is not None:
        sent["Content-Type"] = "application/x-www-form-urlencoded"

    def send() -> urllib3.BaseHTTPResponse:
        left = max(deadline - time.monotonic(), 0.001)
        return _pool(origin, certificate_authority).urlopen(
            "GET" if form is None else "POST",
            url.removeprefix(origin),
            form,
            sent,
            retries=False,
            redirect=False,
            assert_same_host=False,
            timeout=urllib3.Timeout(connect=min(_CONNECT_SECONDS, left), read=left),
            preload_content=False,
            decode_content=False,
        )

    try:
        try:
            response = send()
        except urllib3.exceptions.ProtocolError:  # A firewall may have forgotten the connection while it was idle.
            response = send()
        body = _read_as_sent(response, deadline, max_bytes)
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise Unavailable(f"{parts.netloc} {describe(error)}.") from None
    if response.headers.get("Content-Encoding") != "gzip":
        return Reply(response.status, body)
    if int.from_bytes(body[-4:], "little") > max_bytes:  # gzip ends with the length of what it holds.
        raise TooLarge(max_bytes)
    return PackedReply(response.status, body)


def tls_context(certificate_authority: str) -> ssl.SSLContext:
    """Trust these PEM certificates or, with none, the system's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in kubectl, the CA need not be a root.
    if certificate_authority:
        context.load_verify_locations(cadata=certificate_authority)
    else:
        context.load_default_certs()
    return context


def read_until(deadline: float, response: urllib3.BaseHTTPResponse, *, max_bytes: int | None = None) -> bytes:
    """Read the whole body. A socket's timeout bounds each read, so alone it lets a trickle go on for ever."""

    def cut_off() -> None:
        with suppress(RuntimeError, ValueError, OSError):  # The last byte has just arrived.
            response.shutdown()

    timer = threading.Timer(deadline - time.monotonic(), cut_off)
    timer.start()
    try:
        return response.data if max_bytes is None else _read_at_most(max_bytes, response)
    finally:
        timer.cancel()
        if time.monotonic() > deadline:
            raise TimeoutError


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


def _ask_once(
    url: str,
    body: bytes | None,
    headers: Mapping[str, str],
    seconds: float,
    max_bytes: int,
    *,
    certificate_authority: str = "",
    server_name: str = "",
) -> Reply:
    def request() -> Reply:
        deadline = time.monotonic() + seconds
        method, sent = "GET" if body is None else "POST", {"User-Agent": "gshare", **headers}
        try:
            context = _shared_tls_context(certificate_authority) if url.startswith("https:") else None
            with urllib3.PoolManager(ssl_context=context, server_hostname=server_name or None) as pool:
                reply = pool.request(
                    method, url, body=body, headers=sent, retries=False, timeout=seconds, preload_content=False
                )
                return Reply(reply.status, read_until(deadline, reply, max_bytes=max_bytes))
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise Unavailable(f"{urlsplit(url).netloc} {describe(error)}.") from None

    return parallel.ask_one(request, seconds=seconds + 1)


def _read_at_most(max_bytes: int, response: urllib3.BaseHTTPResponse) -> bytes:
    body = bytearray()
    for piece in response.stream(2**16, decode_content=True):  # Counted once it is unpacked.
        body += piece
        if len(body) > max_bytes:
            response.close()
            raise TooLarge(max_bytes)
    return bytes(body)


@lru_cache(maxsize=256)  # Reading the system's certificates takes longer than a request.
def _shared_tls_context(certificate_authority: str) -> ssl.SSLContext:
    return tls_context(certificate_authority)


@lru_cache(maxsize=256)
def _pool(origin: str, certificate_authority: str) -> urllib3.HTTPConnectionPool:
    tls = {"ssl_context": tls_context(certificate_authority)} if origin.startswith("https:") else {}
    return urllib3.connection_from_url(origin, maxsize=_IDLE_CONNECTIONS, **tls)


def _read_as_sent(response: urllib3.BaseHTTPResponse, deadline: float, max_bytes: int) -> bytes:
    """Each read gets only the time that is left, which spares the thread that `read_until` starts."""
    body = io.BytesIO()  # Joining pieces would touch several times as much fresh memory, which is most of the cost.
    try:
        while body.tell() <= max_bytes:
            if (seconds := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            if connected := getattr(response.connection, "sock", None):
                connected.settimeout(seconds)
            if not (piece := response.read1(_PIECE_BYTES, decode_content=False)):
                return body.getvalue()
            body.write(piece)
        raise TooLarge(max_bytes)
    finally:
        response.close()  # Once it is read to its end, its connection is back in the pool, and stays open.
