"""Plain GET requests, bounded in time and size, that follow no redirect and use no proxy of the environment's."""

import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

import urllib3

from apps.runtimes import parallel
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, Reply, Unavailable

MAX_REPLY_BYTES = 32 * 2**20


def get(
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    certificate_authority: str = "",
    seconds: float = REQUEST_TIMEOUT_SECONDS,
) -> Reply:
    """Return any answer, whatever its status. A failure names the host and nothing else of the request."""

    def request() -> Reply:
        deadline = time.monotonic() + seconds
        sent = {"User-Agent": "gshare", "Accept-Encoding": "gzip", **(headers or {})}
        is_tls = url.startswith("https:")
        try:
            with urllib3.PoolManager(ssl_context=tls_context(certificate_authority) if is_tls else None) as pool:
                reply = pool.request("GET", url, headers=sent, retries=False, timeout=seconds, preload_content=False)
                return Reply(reply.status, read_until(deadline, reply, max_bytes=MAX_REPLY_BYTES))
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise Unavailable(f"{urlsplit(url).netloc} {describe(error)}.") from None

    return parallel.ask_one(request, seconds=seconds + 1)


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


def _read_at_most(max_bytes: int, response: urllib3.BaseHTTPResponse) -> bytes:
    body = bytearray()
    for piece in response.stream(2**16, decode_content=True):  # Counted once it is unpacked.
        body += piece
        if len(body) > max_bytes:
            response.close()
            raise Unavailable(f"The answer is larger than {max_bytes // 2**20} MiB.")
    return bytes(body)
