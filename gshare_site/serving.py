"""uvicorn, as `gshare up` and `gshare web` both run it."""

import gc
import signal
import socket
from collections.abc import Awaitable, Callable
from typing import Any

import uvicorn
from django.core.management import CommandError

# Longer than ingress controllers keep an idle connection, or they would now and then send on one as it closes.
KEEP_ALIVE_SECONDS = 120


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise CommandError(f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port.") from None
    # asyncio sets this only on its own sockets. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server(application: Callable[..., Awaitable[Any]] | str, *, grace_seconds: int) -> uvicorn.Server:
    """Its `run` ends in KeyboardInterrupt after SIGINT or SIGTERM, once the requests under way are answered."""
    config = uvicorn.Config(
        application,
        interface="asgi3",
        http="h11",  # httptools, if it happens to be installed, puts no limit on headers.
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # Password reset links carry their secret in the path.
        proxy_headers=False,  # Django reads them, as far as GSHARE_TRUSTED_PROXIES allows.
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=grace_seconds,
    )
    config.load()
    gc.freeze()  # Or each full collection would search all of Django again, in the middle of a request.
    # uvicorn raises the signal again once it has stopped. By default that would skip our clean-up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return uvicorn.Server(config)
