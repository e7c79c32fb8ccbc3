"""Passing bytes both ways between two connections. Neither side is read faster than the other takes it."""

import asyncio
import socket
from collections.abc import AsyncIterable, Awaitable, Callable
from contextlib import suppress

import aiohttp

CHUNK_BYTES = 256 * 1024


class _End(asyncio.Protocol):
    """Hands what arrives to the other end's transport."""

    other: asyncio.Transport

    def __init__(self, former: asyncio.BaseProtocol | None = None) -> None:
        self.closed = asyncio.Event()
        self._former = former

    def data_received(self, data: bytes) -> None:
        if not self.other.is_closing():
            self.other.write(data)

    def pause_writing(self) -> None:
        self.other.pause_reading()

    def resume_writing(self) -> None:
        self.other.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()
        if hasattr(self, "other"):
            self.other.close()
        if self._former:
            self._former.connection_lost(exc)


async def join_sockets(client: asyncio.Transport, server: socket.socket) -> None:
    """Take a connection over from the HTTP server, for good. A websocket's messages can then be of any size."""
    outer, inner = _End(client.get_protocol()), _End()
    inner.other = client
    client.pause_reading()
    client.set_protocol(outer)
    try:
        outer.other, _ = await asyncio.get_running_loop().connect_accepted_socket(lambda: inner, server)
        client.resume_reading()
        await outer.closed.wait()
    finally:
        if not outer.closed.is_set():  # The visit has ended. Closing would wait for each side to read what is left.
            client.abort()
            if hasattr(outer, "other"):
                outer.other.abort()
        elif hasattr(outer, "other"):
            outer.other.close()


async def join_messages(
    incoming: AsyncIterable[bytes], send: Callable[[bytes], Awaitable[None]], connection: socket.socket
) -> None:
    """Carry a connection in a websocket's messages, until either ends."""
    loop = asyncio.get_running_loop()

    async def inward() -> None:
        with suppress(OSError, aiohttp.ClientError):
            async for data in incoming:
                await loop.sock_sendall(connection, data)

    async def outward() -> None:
        with suppress(OSError, aiohttp.ClientError):
            while data := await loop.sock_recv(connection, CHUNK_BYTES):
                await send(data)

    directions = [asyncio.create_task(inward()), asyncio.create_task(outward())]
    try:
        await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for direction in directions:
            direction.cancel()
        await asyncio.wait(directions)
