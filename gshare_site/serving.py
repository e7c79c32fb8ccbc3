"""What `gshare up` and `gshare web` both serve: the gateway, with the console behind it.

So one port leads to the console and to sessions, as it must through an SSH tunnel or with one certificate.
"""

import gc
import secrets
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
import uvicorn
from aiohttp import hdrs, web
from django.conf import settings
from django.core.management import CommandError

from apps.core.asgi import Application, Receive, Send
from apps.fleet.services import operators
from apps.runtimes.admissions import SITE
from apps.runtimes.origins import Form
from gshare_site import capabilities, plain_http
from gshare_site.api_servers import ApiServers
from workers.gateway import files, listening, pages, proxy
from workers.gateway.control_plane import ControlPlane
from workers.gateway.gateway import Gateway
from workers.gateway.port_forward import PortForwarder
from workers.gateway.relays import Relays
from workers.gateway.visits import Visits

# It tells the console who is calling. Nobody outside this process knows its name, so nobody else can set it.
_CALLER_HEADER = f"x-{secrets.token_hex(16)}"


@dataclass(frozen=True)
class Listeners:
    sockets: list[socket.socket]
    certificate: listening.Certificate | None
    has_gateway: bool
    plain: tuple[socket.socket, listening.Handler] | None = None


@contextmanager
def listen(
    host: str, port: int, *, has_gateway: bool = True, http_port: int | None = None, acme_webroot: Path | None = None
) -> Iterator[Listeners]:
    domain = settings.SESSION_DOMAIN
    session_ports = domain.ports if has_gateway and domain and domain.form is Form.PORTS else ()
    with ExitStack() as stack:
        try:
            certificate = (
                listening.Certificate(settings.TLS_CERTIFICATE, settings.TLS_KEY) if settings.TLS_KEY else None
            )
        except listening.CannotListen as problem:
            raise CommandError(str(problem)) from None
        sockets = []
        for number in (port, *session_ports):
            try:
                sockets.append(stack.enter_context(listening.listen(host, number)))
            except listening.CannotListen as problem:
                advice = "Choose other ports in GSHARE_SESSION_DOMAIN." if sockets else "Try another --port."
                raise CommandError(f"{problem} {advice}") from None
        plain = None
        if http_port:
            try:
                listener = stack.enter_context(listening.listen(host, http_port))
            except listening.CannotListen as problem:
                raise CommandError(f"{problem} Stop what is using it, or leave out --http-port.") from None
            plain = listener, plain_http.handler(settings.PUBLIC_URL, acme_webroot)
        capabilities.give_up()
        yield Listeners(sockets, certificate, has_gateway, plain)


class Server(uvicorn.Server):
    """`serve_until_stopped` ends in KeyboardInterrupt after SIGINT or SIGTERM, once requests under way are answered."""

    def __init__(self, application: Application, listeners: Listeners, *, grace_seconds: int) -> None:
        config = uvicorn.Config(
            _as_called(application),
            interface="asgi3",
            http="h11",  # httptools, if it happens to be installed, puts no limit on headers.
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # Password reset links carry their secret in the path.
            proxy_headers=False,  # Django reads them, as far as GSHARE_TRUSTED_PROXIES allows.
            server_header=False,
            timeout_keep_alive=listening.KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=grace_seconds,
        )
        super().__init__(config)
        self._listeners = listeners
        self._grace_seconds = grace_seconds
        self._front = AsyncExitStack()
        config.load()
        gc.freeze()  # Or each full collection would search all of Django again, in the middle of a request.
        # uvicorn raises the signal again once it has stopped. By default that would skip our clean-up.
        signal.signal(signal.SIGTERM, signal.default_int_handler)

    def serve_until_stopped(self) -> None:
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as console:
            # asyncio sets this only on its own sockets. Without it, each body waits 40 ms behind its headers.
            console.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._console_url = f"http://127.0.0.1:{console.getsockname()[1]}"
            self.run([console])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        front_door = _front_door(self._console_url, has_gateway=self._listeners.has_gateway)
        door = await self._front.enter_async_context(front_door)
        sockets, certificate = self._listeners.sockets, self._listeners.certificate
        serving = listening.serving(door, sockets, certificate, grace_seconds=self._grace_seconds)
        await self._front.enter_async_context(serving)
        if self._listeners.plain:
            listener, handler = self._listeners.plain
            await self._front.enter_async_context(listening.serving(handler, [listener], None, grace_seconds=1))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._front.aclose()
        await super().shutdown(sockets)


@asynccontextmanager
async def _front_door(console_url: str, *, has_gateway: bool) -> AsyncIterator[listening.Handler]:
    async with AsyncExitStack() as stack:
        console = await stack.enter_async_context(proxy.client_session(aiohttp.TCPConnector(limit=0)))
        domain = settings.SESSION_DOMAIN
        gateway = await stack.enter_async_context(_gateway(console_url)) if has_gateway else None

        async def handle(request: web.BaseRequest) -> web.StreamResponse:
            target = proxy.target_of(request)
            is_for_session = domain and domain.serves(request.headers.get(hdrs.HOST, ""), target)
            if gateway and (is_for_session or files.is_for_files(target)):
                return await gateway.handle(request)
            headers = proxy.end_to_end(request.headers)
            headers[_CALLER_HEADER] = f"{request.scheme} {request.remote}"
            try:
                return await proxy.forward(request, console, console_url + target, headers)
            except proxy.NoAnswer:
                return pages.problem(request, HTTPStatus.BAD_GATEWAY, "gShare did not answer", "Try again.")

        yield handle


@asynccontextmanager
async def _gateway(console_url: str) -> AsyncIterator[Gateway]:
    control_plane = ControlPlane(console_url, SITE, operators.site_gateway_token())
    forwarder = PortForwarder(ApiServers().endpoint_of)
    gateway = Gateway(control_plane, Visits(control_plane), Relays(forwarder))
    try:
        async with gateway.running():
            yield gateway
    finally:
        await forwarder.close()


def _as_called(application: Application) -> Application:
    """Let the console see the caller's address and scheme, and not the gateway's."""

    async def restored(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        name = _CALLER_HEADER.encode()
        if caller := dict(scope["headers"]).get(name):
            scheme, address = caller.decode().split()
            headers = [header for header in scope["headers"] if header[0] != name]
            scope = scope | {"scheme": scheme, "client": (address, 0), "headers": headers}
        await application(scope, receive, send)

    return restored
