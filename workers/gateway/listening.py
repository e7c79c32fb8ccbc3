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

from workers.gateway import pipes, proxy

logger = logging.getLogger(__name__)
# A stranger's malformed request is no news, and its text may hold a secret.
logger.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))

# Longer than ingress controllers keep an idle connection, or they would now and then send on one as it closes.
KEEP_ALIVE_SECONDS = 120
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
    server = web.Server(
        handler,
        handler_cancellation=True,  # So a visitor who hangs up is hung up for, too.
        logger=logger,
        access_log=None,  # Links carry their secret in the address.
        auto_decompress=False,
        keepalive_timeout=KEEP_ALIVE_SECONDS,
        max_line_size=proxy.MAX_HEAD_BYTES,
        max_field_size=proxy.MAX_HEAD_BYTES,
        read_bufsize=pipes.CHUNK_BYTES,
    )
    runner = web.ServerRunner(server, shutdown_timeout=grace_seconds / 2)  # aiohttp waits that long twice.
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
        await runner.cleanup()


def _allow_many_files() -> None:
    """Each open websocket takes two, and 1,024 is a common limit."""
    present, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_FILES if most == resource.RLIM_INFINITY else min(most, WANTED_FILES)
    if 0 <= present < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
