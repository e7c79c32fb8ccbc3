"""The HTTP server in front of the gateway, in a cluster and in the control plane alike."""

import asyncio
import logging
import resource
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.streams import EMPTY_PAYLOAD, StreamReader

from workers.gateway import pipes, proxy

logger = logging.getLogger(__name__)
# A stranger's malformed request is no news, and its text may hold a secret.
logger.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))

# Longer than ingress controllers keep an idle connection, or they would now and then send on one as it closes.
KEEP_ALIVE_SECONDS = 120
MAX_REQUEST_HEAD_BYTES = 2 * proxy.MAX_HEAD_BYTES
RENEWAL_CHECK_SECONDS = 60
WANTED_FILES = 2**16

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class CannotListen(Exception):
    """The message is for the operator."""


class Certificate:
    def __init__(self, chain_file: str, key_file: str) -> None:
        self._files = chain_file, key_file
        self.context = self._load()
        # Each handshake takes the latest pair that loaded, so a half-written renewal harms nothing.
        self.context.sni_callback = self._use_latest
        self._latest = self.context

    async def keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(RENEWAL_CHECK_SECONDS)
            try:
                self._latest = self._load()
            except CannotListen as problem:
                logger.warning("%s The last one stays in use.", problem)

    def _use_latest(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = self._latest

    def _load(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(*self._files, password="")
        except OSError as error:
            reason = "they are not a PEM certificate and its key" if isinstance(error, ssl.SSLError) else error.strerror
            raise CannotListen(f"Cannot use {' and '.join(self._files)}: {reason}.") from None
        return context


class _Connection(web.RequestHandler):
    """aiohttp limits each header and their number, which still lets any stranger park 8 MB here."""

    _body: StreamReader = EMPTY_PAYLOAD
    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        is_head, waiting = self._body.is_eof() and not self._upgraded, len(self._messages)
        super().data_received(data)
        if len(self._messages) > waiting:
            self._body, self._head_bytes = self._messages[-1][1], 0
        elif is_head:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_REQUEST_HEAD_BYTES and self.transport:
                self.transport.abort()


class _Server(web.Server):
    def __call__(self) -> web.RequestHandler:
        return _Connection(self, loop=self._loop, **self._kwargs)


def listen(host: str, port: int) -> socket.socket:
    _allow_many_files()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::", backlog=1024)
    except (OSError, ValueError) as error:
        raise CannotListen(f"Cannot listen on {host}:{port}: {getattr(error, 'strerror', error)}.") from None


@asynccontextmanager
async def serving(
    handler: Handler, listeners: Iterable[socket.socket], certificate: Certificate | None, *, grace_seconds: float
) -> AsyncIterator[None]:
    """On the way out, requests under way get `grace_seconds` to finish."""
    under_way: set[asyncio.Task[object]] = set()

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        if task := asyncio.current_task():
            under_way.add(task)
            task.add_done_callback(under_way.discard)
        return await handler(request)

    server = _Server(
        handle,
        handler_cancellation=True,  # So a visitor who hangs up is hung up for, too.
        logger=logger,
        access_log=None,  # Links carry their secret in the address.
        auto_decompress=False,
        keepalive_timeout=KEEP_ALIVE_SECONDS,
        max_line_size=proxy.MAX_HEAD_BYTES,
        max_field_size=proxy.MAX_HEAD_BYTES,
        read_bufsize=pipes.CHUNK_BYTES,
    )
    runner = web.ServerRunner(server, shutdown_timeout=grace_seconds * 0.1)  # aiohttp waits that long twice.
    await runner.setup()
    renewals = asyncio.create_task(certificate.keep_renewing()) if certificate else None
    try:
        tls = certificate.context if certificate else None
        for listener in listeners:
            await web.SockSite(runner, listener, ssl_context=tls, backlog=1024).start()
        yield
    finally:
        if renewals:
            renewals.cancel()
        for site in runner.sites:
            await site.stop()
        if under_way:  # aiohttp's own wait throws away all that arrives, so no upload could finish in it.
            await asyncio.wait(under_way, timeout=grace_seconds * 0.8)
        await runner.cleanup()


def _allow_many_files() -> None:
    """Each open websocket takes two, and 1,024 is a common limit."""
    present, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_FILES if most == resource.RLIM_INFINITY else min(most, WANTED_FILES)
    if 0 <= present < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
