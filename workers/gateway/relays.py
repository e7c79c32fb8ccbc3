"""Connecting to a run's relay. `apps/runtimes/relay_script.py` is the other end, and describes the exchange."""

import asyncio
import hmac
import json
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from apps.runtimes import relay
from apps.runtimes.admissions import RelayRoute
from apps.runtimes.relay_script import ANSWER_BYTES, NOBODY_LISTENS

CONNECT_SECONDS = 15
NO_RELAY = "The session does not answer. It may be stopping. A job can be reached only if its image has python3."

Forwarder = Callable[[RelayRoute], Awaitable[socket.socket]]


class Unreachable(Exception):
    """The message is for the visitor."""


class NobodyListens(Unreachable):
    pass


class Relays:
    """`forward` leads to a relay whose address the gateway is not given."""

    def __init__(self, forward: Forwarder | None = None) -> None:
        self._forward = forward

    async def to_port(self, route: RelayRoute, port: int) -> socket.socket:
        return (await self._connect(route, port=port))[0]

    async def to_wishes(self, route: RelayRoute) -> socket.socket:
        return (await self._connect(route, wishes=True))[0]

    async def to_sshd(self, route: RelayRoute, keys: list[str]) -> tuple[socket.socket, str]:
        """Also return its host key."""
        connection, answer = await self._connect(route, ssh_keys=keys)
        return connection, str(answer.get("host_key"))

    async def _connect(self, route: RelayRoute, **wish: object) -> tuple[socket.socket, dict[str, Any]]:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                connection = await self._dial(route)
                try:
                    return connection, await _greet(connection, route, wish)
                except BaseException:
                    connection.close()
                    raise
        except OSError:
            raise Unreachable(NO_RELAY) from None

    async def _dial(self, route: RelayRoute) -> socket.socket:
        address = route.relay_address
        if address.startswith("/"):
            return await _dial_socket_file(address)
        if address:
            return await _dial(socket.AF_INET6 if ":" in address else socket.AF_INET, (address, relay.PORT))
        if self._forward is None:
            raise Unreachable(NO_RELAY)
        return await self._forward(route)


async def _greet(connection: socket.socket, route: RelayRoute, wish: dict[str, object]) -> dict[str, Any]:
    loop, received = asyncio.get_running_loop(), b""
    await loop.sock_sendall(connection, json.dumps({"credential": route.credential, **wish}).encode() + b"\n")
    while len(received) < ANSWER_BYTES and (more := await loop.sock_recv(connection, ANSWER_BYTES - len(received))):
        received += more
    with suppress(ValueError, TypeError, KeyError, RecursionError):  # Whatever listens there may be hostile.
        answer = json.loads(received)
        if hmac.compare_digest(answer["countersign"], route.countersign):
            if "error" in answer:
                raise (NobodyListens if answer["error"] == NOBODY_LISTENS else Unreachable)(str(answer["error"]))
            return dict(answer)
    raise Unreachable(NO_RELAY)


async def _dial_socket_file(path: str) -> socket.socket:
    if sys.platform != "linux":
        return await _dial(socket.AF_UNIX, path)
    # The run could put a link there. This follows none, and also lifts the limit on the length of a socket's path.
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        return await _dial(socket.AF_UNIX, f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


async def _dial(family: socket.AddressFamily, address: str | tuple[str, int]) -> socket.socket:
    connection = socket.socket(family)
    try:
        connection.setblocking(False)
        if family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        await asyncio.get_running_loop().sock_connect(connection, address)
    except BaseException:
        connection.close()
        raise
    return connection
