"""Passing requests for files on to their folder's server. Whatever that answers is a download, and never a page."""

import asyncio
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote, urlencode

import aiohttp
from aiohttp import hdrs, web
from aiohttp.client_proto import ResponseHandler
from cachetools import TTLCache
from multidict import CIMultiDict

from apps.runtimes.admissions import FILES_PATH, FileGrant, RelayRoute, digest, digest_of_path
from apps.runtimes.files.routes_script import SIZE_HEADER
from apps.runtimes.relay import APP
from workers.gateway import pages, proxy
from workers.gateway.control_plane import Away, ControlPlane, Denied, Disowned
from workers.gateway.relays import Relays, Unreachable
from workers.gateway.visits import CHECK_SECONDS, OUTAGE_SECONDS

START_SECONDS = 20  # A request waits so long for its server, which is less than proxies wait for an answer.
# Far less than an unused server lingers, so that its credential never goes to whichever pod has its address next.
ROUTE_SECONDS = 30
_POLL_SECONDS = 0.25
_MAX_TICKET_LENGTH = 2000

_ASKED = (hdrs.CONTENT_LENGTH, hdrs.CONTENT_RANGE, hdrs.RANGE, hdrs.IF_RANGE)
_ANSWERED = (hdrs.CONTENT_LENGTH, hdrs.CONTENT_RANGE, hdrs.ACCEPT_RANGES, hdrs.ETAG, hdrs.LAST_MODIFIED)
_ALWAYS = {
    # Any page may ask, since no cookie opens anything here.
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Expose-Headers": "*",
    "Cache-Control": "no-store",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Server": "gShare",
    "X-Accel-Buffering": "no",
    "X-Content-Type-Options": "nosniff",
}
_PREFLIGHT = {
    "Access-Control-Allow-Headers": "Authorization, Content-Range, Content-Type, If-Range, Range",
    "Access-Control-Allow-Methods": "GET, HEAD, PUT, POST, DELETE",
    "Access-Control-Max-Age": "3600",
}


@dataclass
class _Known:
    grant: FileGrant
    checked_at: float
    route: RelayRoute | None = None
    routed_at: float = 0


def is_for_files(target: str) -> bool:
    return target.startswith(FILES_PATH)


class Files:
    def __init__(
        self, control_plane: ControlPlane, relays: Relays, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._control_plane, self._relays, self._clock = control_plane, relays, clock
        self._known = TTLCache[str, _Known](10_000, ttl=600, timer=clock)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method == hdrs.METH_OPTIONS:
            return web.Response(status=HTTPStatus.NO_CONTENT, headers=_ALWAYS | _PREFLIGHT)
        try:
            return await self._serve(request)
        except Denied as denial:
            return _refusal(request, denial.status, denial.code, str(denial))
        except Away:
            return _refusal(
                request, HTTPStatus.SERVICE_UNAVAILABLE, "unavailable", "gShare cannot be reached just now."
            )
        except proxy.NoAnswer:
            return _refusal(request, HTTPStatus.BAD_GATEWAY, "unavailable", "The file server was interrupted.")

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        path = proxy.target_of(request).partition("?")[0].removeprefix(FILES_PATH)
        scheme, _, in_header = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        ticket = in_header.strip() if scheme.lower() == "bearer" else request.query.get("ticket", "")
        if not 0 < len(ticket) <= _MAX_TICKET_LENGTH:
            raise Denied("Send a ticket from the API as a bearer token.", HTTPStatus.UNAUTHORIZED, "not_authenticated")
        known = await self._check(ticket)
        if known.grant.only_path:
            is_download = request.method in (hdrs.METH_GET, hdrs.METH_HEAD)
            if not (is_download and digest_of_path(unquote(path, errors="surrogateescape")) == known.grant.only_path):
                raise Denied("This link is for downloading something else.")
        elif not in_header:  # Addresses end up in logs and histories.
            raise Denied("Send this ticket as a bearer token, and not in the address.")

        adds = request.method == hdrs.METH_PUT or (
            request.method == hdrs.METH_POST and request.query.get("do") != "pack"
        )
        given = proxy.end_to_end(request.headers)
        headers = CIMultiDict((name, given[name]) for name in _ASKED if name in given)
        headers[SIZE_HEADER] = str(known.grant.size_bytes)
        query = urlencode([pair for pair in request.query.items() if pair[0] != "ticket"], errors="replace")
        with await self._connect(ticket, known, adds=adds) as connection:
            watch = asyncio.create_task(self._cut_when_revoked(request, ticket))
            try:
                async with proxy.client_session(_OneConnection(connection)) as session:
                    return await proxy.forward(request, session, f"http://files/{path}?{query}", headers, _confine)
            finally:
                watch.cancel()

    async def _check(self, ticket: str) -> _Known:
        known = self._known.get(key := digest(ticket))
        if known is None or self._clock() >= known.checked_at + CHECK_SECONDS:
            grant = await self._control_plane.check_files(ticket)
            known = self._known[key] = known or _Known(grant, self._clock())
            known.grant, known.checked_at = grant, self._clock()
        return known

    async def _connect(self, ticket: str, known: _Known, *, adds: bool) -> socket.socket:
        loop = asyncio.get_running_loop()
        deadline, pause_seconds = loop.time() + START_SECONDS, 0.0
        while True:
            try:
                if known.route is None or self._clock() >= known.routed_at + ROUTE_SECONDS:
                    known.route = await self._control_plane.open_files(ticket, adds=adds)
                    known.routed_at = self._clock()
                return await self._relays.to_port(known.route, APP)
            except (Denied, Unreachable) as failure:
                known.route = None  # It may have ended for want of use, or moved to a run's node.
                if isinstance(failure, Denied) and failure.status != HTTPStatus.SERVICE_UNAVAILABLE:
                    raise
                if loop.time() >= deadline:
                    reason = str(failure) if isinstance(failure, Denied) else "The file server does not answer yet."
                    raise Denied(reason, HTTPStatus.SERVICE_UNAVAILABLE, "not_yet") from None
            await asyncio.sleep(pause_seconds)
            pause_seconds = min(max(1.2 * pause_seconds, _POLL_SECONDS), 1)

    async def _cut_when_revoked(self, request: web.BaseRequest, ticket: str) -> None:
        confirmed_at = self._clock()
        while self._clock() - confirmed_at < OUTAGE_SECONDS:
            await asyncio.sleep(CHECK_SECONDS)
            try:
                await self._control_plane.check_files(ticket, is_under_way=True)
            except (Denied, Disowned):
                break
            except Away:
                continue
            confirmed_at = self._clock()
        if request.transport:
            request.transport.abort()


class _OneConnection(aiohttp.BaseConnector):
    def __init__(self, connection: socket.socket) -> None:
        super().__init__(force_close=True)
        self._unused = [connection]

    async def _create_connection(self, *_: Any, **__: Any) -> ResponseHandler:
        if not self._unused:  # aiohttp would try again, with what is left of the body.
            raise aiohttp.ClientError
        return (await asyncio.get_running_loop().connect_accepted_socket(self._factory, self._unused.pop().dup()))[1]


def _confine(answer: proxy.Headers) -> None:
    """This may be the console's origin, and the server runs in an image that gShare did not make."""
    kept = {name: answer[name] for name in _ANSWERED if name in answer}
    is_json = answer.get(hdrs.CONTENT_TYPE) == "application/json"
    kept[hdrs.CONTENT_TYPE] = "application/json" if is_json else "application/octet-stream"
    named = answer.get(hdrs.CONTENT_DISPOSITION, "")
    if not is_json:
        kept[hdrs.CONTENT_DISPOSITION] = named if named.startswith("attachment;") else "attachment"
    answer.clear()
    answer.update(kept | _ALWAYS)


def _refusal(request: web.BaseRequest, status: int, code: str, message: str) -> web.Response:
    if "text/html" in request.headers.get(hdrs.ACCEPT, ""):
        return pages.problem(request, status, "This cannot be downloaded", message)
    more = {
        HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
        HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "2"},
    }
    error = {"code": code, "message": message, "details": {}}
    return web.json_response({"error": error}, status=status, headers=_ALWAYS | more.get(HTTPStatus(status), {}))
