"""Reaching a pod's relay through its cluster's API server, as `kubectl port-forward` does."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING

import aiohttp

from apps.runtimes import relay
from apps.runtimes.admissions import RelayRoute
from apps.runtimes.protocol import WorkloadRef, WorkspaceRef
from workers.gateway import pipes
from workers.gateway.relays import NO_RELAY, Unreachable

if TYPE_CHECKING:
    from apps.runtimes.kubernetes.client import Endpoint

_SUBPROTOCOL = "v4.channel.k8s.io"
PING_SECONDS = 60
_DATA = b"\0"  # A message's first byte names its stream. The other stream carries errors.
_NO_RIGHT = "gShare may not forward ports in this cluster. An admin has to run `gshare attach_cluster` for it again."


class PortForwarder:
    def __init__(self, endpoint_of: Callable[[str], Awaitable["Endpoint"]]) -> None:
        self._endpoint_of = endpoint_of
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar(), middlewares=[_no_redirects]
        )
        self._carriers: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        for carrier in self._carriers:
            carrier.cancel()
        await self._session.close()

    async def __call__(self, route: RelayRoute) -> socket.socket:
        websocket = await self._open(route)
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            end.setblocking(False)
        carrier = asyncio.create_task(_carry(websocket, ours))
        self._carriers.add(carrier)
        carrier.add_done_callback(self._carriers.discard)
        return theirs

    async def _open(self, route: RelayRoute) -> aiohttp.ClientWebSocketResponse:
        endpoint = await self._endpoint_of(route.cluster_id)
        pod = WorkloadRef(WorkspaceRef(route.namespace, ""), route.run_id).pod
        try:
            return await self._session.ws_connect(
                f"{endpoint.server}/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/portforward?ports={relay.PORT}",
                protocols=[_SUBPROTOCOL],
                headers=endpoint.headers,
                ssl=endpoint.tls,
                server_hostname=endpoint.tls_server_name or None,
                proxy=endpoint.proxy_url or None,
            )
        except aiohttp.WSServerHandshakeError as error:
            raise Unreachable(_NO_RIGHT if error.status == HTTPStatus.FORBIDDEN else NO_RELAY) from None
        except aiohttp.ClientError:
            raise Unreachable("The session's cluster does not answer just now.") from None


async def _no_redirects(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """One would lead the cluster's credential elsewhere."""
    response = await send(request)
    if "Location" in response.headers:
        response.close()
        raise Unreachable("The session's cluster does not answer as Kubernetes does.")
    return response


async def _carry(websocket: aiohttp.ClientWebSocketResponse, connection: socket.socket) -> None:
    pings = asyncio.create_task(_keep_pinging(websocket))
    try:
        await pipes.join_messages(_data_in(websocket), lambda data: websocket.send_bytes(_DATA + data), connection)
    finally:
        pings.cancel()
        connection.close()
        await websocket.close()


async def _keep_pinging(websocket: aiohttp.ClientWebSocketResponse) -> None:
    """Or a load balancer before the API server would drop a quiet connection.

    aiohttp's heartbeat would hang up for want of an answer, which waits behind a download that is paused.
    """
    with suppress(OSError, aiohttp.ClientError):
        while True:
            await asyncio.sleep(PING_SECONDS)
            await websocket.ping()


async def _data_in(websocket: aiohttp.ClientWebSocketResponse) -> AsyncIterator[bytes]:
    begun = set()
    async for message in websocket:
        if message.type is not aiohttp.WSMsgType.BINARY:
            return
        if (stream := message.data[:1]) not in begun:
            begun.add(stream)  # Each stream begins with the port's number.
        elif stream == _DATA:
            yield message.data[1:]
        else:
            return
