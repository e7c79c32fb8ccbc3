"""Passing one request on, and its answer back, without holding more than a piece of either."""

import asyncio
import re
import socket
from collections.abc import Callable
from email.parser import BytesHeaderParser
from http import HTTPStatus

import aiohttp
from aiohttp import hdrs, web
from multidict import CIMultiDict, CIMultiDictProxy, istr
from yarl import URL

from workers.gateway import pipes

Headers = CIMultiDict[str]

MAX_HEAD_BYTES = 64 * 1024
HANDSHAKE_SECONDS = 120  # Jupyter answers a kernel's websocket only once the kernel does.
IDLE_SECONDS = 4  # Under the five for which uvicorn and Node keep a connection, so none is used as it closes.

_HOP_BY_HOP = (
    *(hdrs.CONNECTION, hdrs.KEEP_ALIVE, hdrs.PROXY_AUTHENTICATE, hdrs.PROXY_AUTHORIZATION),
    *(hdrs.TE, hdrs.TRAILER, hdrs.TRANSFER_ENCODING, hdrs.UPGRADE, hdrs.EXPECT),
)
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class NoAnswer(Exception):
    """The server hung up, or does not speak HTTP."""


class _Untyped(web.StreamResponse):
    """aiohttp would call it application/octet-stream, and a browser would then save a page instead of showing it."""

    async def _write_headers(self) -> None:
        self.headers.popall(hdrs.CONTENT_TYPE, None)
        await super()._write_headers()


def client_session(connector: aiohttp.BaseConnector) -> aiohttp.ClientSession:
    """One that adds nothing to a request, and keeps nothing of an answer."""
    return aiohttp.ClientSession(
        connector=connector,
        auto_decompress=False,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=[hdrs.ACCEPT, hdrs.ACCEPT_ENCODING, hdrs.CONTENT_TYPE, hdrs.USER_AGENT],
        timeout=aiohttp.ClientTimeout(),
        read_bufsize=pipes.CHUNK_BYTES,
        max_line_size=MAX_HEAD_BYTES,
        max_field_size=MAX_HEAD_BYTES,
    )


def end_to_end(headers: CIMultiDictProxy[str] | Headers) -> Headers:
    kept = headers.copy()
    for name in _HOP_BY_HOP:
        kept.popall(name, None)
    if "".join(kept.values()).isprintable():
        return kept
    return CIMultiDict((name, _writable(value)) for name, value in kept.items())


def _writable(value: str) -> str:
    """aiohttp refuses control characters, and drops bytes that are not UTF-8 after our checks have seen them."""
    sent = value.encode(errors="surrogateescape")
    try:
        value = sent.decode()
    except UnicodeDecodeError:
        value = sent.decode("latin-1")
    return _CONTROLS.sub(" ", value)


def target_of(request: web.BaseRequest) -> str:
    """Its path and query, as they were sent."""
    return request.raw_path if request.raw_path.startswith("/") else f"/{request.rel_url.raw_path_qs.lstrip('/')}"


def is_websocket(request: web.BaseRequest) -> bool:
    return request.headers.get(hdrs.UPGRADE, "").lower() == "websocket" and request.method == hdrs.METH_GET


async def forward(
    request: web.BaseRequest,
    session: aiohttp.ClientSession,
    url: str,
    headers: Headers,
    amend: Callable[[Headers], None] = lambda _: None,
    *,
    page_ending: bytes = b"",
) -> web.StreamResponse:
    """`amend` edits the answer's headers. If the answer is a page, and not compressed, `page_ending` is added to it."""
    if request.headers.get(hdrs.EXPECT, "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = request.content.iter_any() if request.body_exists else None
    try:
        answer = await session.request(
            request.method,
            URL(url, encoded=True),
            headers=headers,
            data=body,
            allow_redirects=False,
        )
    except (aiohttp.ClientError, ValueError) as error:
        raise NoAnswer from error
    async with answer:
        if answer.status < HTTPStatus.OK:  # A proxy in front would take it for the start of a tunnel.
            answer.close()
            raise NoAnswer
        headers = end_to_end(answer.headers)
        headers.setdefault(hdrs.SERVER, "gShare")
        amend(headers)
        is_page = page_ending and answer.status == HTTPStatus.OK and answer.content_type == "text/html"
        if not is_page or hdrs.CONTENT_ENCODING in headers:
            return await _pass_back(request, answer, headers)
        headers.popall(hdrs.CONTENT_LENGTH, None)
        return await _pass_back(request, answer, headers, page_ending)


async def _pass_back(
    request: web.BaseRequest, answer: aiohttp.ClientResponse, headers: Headers, ending: bytes = b""
) -> web.StreamResponse:
    content, has_type = answer.content, hdrs.CONTENT_TYPE in headers
    if content.is_eof() and has_type and request.method != hdrs.METH_HEAD:  # Then it goes out in one write.
        return web.Response(status=answer.status, headers=headers, body=content.read_nowait() + ending or None)
    response = (web.StreamResponse if has_type else _Untyped)(status=answer.status, headers=headers)
    if request.version < aiohttp.HttpVersion11:  # It has no chunks, so only hanging up may show where the body ends.
        response.force_close()
    try:
        await response.prepare(request)
        while piece := await content.readany():
            await response.write(piece)
        if ending:
            await response.write(ending)
    except (aiohttp.ClientError, ConnectionError):
        answer.close()
        if request.transport:
            request.transport.abort()  # Or a download that was cut short would look whole.
    return response


async def forward_websocket(
    request: web.BaseRequest, server: socket.socket, target: str, headers: Headers, amend: Callable[[Headers], None]
) -> web.StreamResponse:
    """This takes `server` over."""
    upgrade = {hdrs.CONNECTION: "Upgrade", hdrs.UPGRADE: "websocket"}
    headers.popall(hdrs.CONTENT_LENGTH, None)
    try:
        status, answered, early_bytes = await _shake_hands(server, _head(f"GET {target} HTTP/1.1", headers, upgrade))
    except BaseException:
        server.close()
        raise
    if status != HTTPStatus.SWITCHING_PROTOCOLS or request.transport is None:
        server.close()
        return web.Response(status=status if status >= HTTPStatus.BAD_REQUEST else HTTPStatus.BAD_GATEWAY)
    answered = end_to_end(answered)
    answered.popall(hdrs.CONTENT_LENGTH, None)
    amend(answered)
    request.transport.write(_head("HTTP/1.1 101 Switching Protocols", answered, upgrade) + early_bytes)
    await pipes.join_sockets(request.transport, server)
    return web.Response()  # The connection has closed, so this goes nowhere.


async def _shake_hands(server: socket.socket, head: bytes) -> tuple[int, Headers, bytes]:
    loop, received = asyncio.get_running_loop(), b""
    try:
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            await loop.sock_sendall(server, head)
            while b"\r\n\r\n" not in received and len(received) < MAX_HEAD_BYTES:
                if not (more := await loop.sock_recv(server, MAX_HEAD_BYTES)):
                    break
                received += more
        answer, early_bytes = received.split(b"\r\n\r\n", 1)
        status_line, _, fields = answer.partition(b"\r\n")
        status = HTTPStatus(int(status_line[9:12]))
    except (OSError, ValueError) as error:
        raise NoAnswer from error
    parsed = BytesHeaderParser().parsebytes(fields).raw_items()
    return status, CIMultiDict((name, " ".join(value.split())) for name, value in parsed), early_bytes


def _head(first_line: str, headers: Headers, more: dict[istr, str]) -> bytes:
    lines = [first_line, *(f"{name}: {value}" for name, value in [*headers.items(), *more.items()]), "", ""]
    return "\r\n".join(lines).encode(errors="surrogateescape")
