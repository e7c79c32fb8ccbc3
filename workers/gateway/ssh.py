"""SSH in a websocket. `gsharectl/ssh/tunnel.py` is the other end.

The client's first message is its ticket. The answer is JSON, with the run's `host_key` or an `error`. After that,
binary messages carry SSH in both directions.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import WSMsgType, web

from workers.gateway import pipes
from workers.gateway.control_plane import Away, ControlPlane, Denied
from workers.gateway.relays import Relays, Unreachable
from workers.gateway.visits import Visits
from workers.gateway.wishes import Wishes

TICKET_SECONDS = 10


class SshTunnels:
    def __init__(self, control_plane: ControlPlane, visits: Visits, relays: Relays, wishes: Wishes) -> None:
        self._control_plane = control_plane
        self._visits = visits
        self._relays = relays
        self._wishes = wishes
        self._farewells: set[asyncio.Task[None]] = set()

    async def serve(self, request: web.BaseRequest, authority: str) -> web.StreamResponse:
        websocket = web.WebSocketResponse(max_msg_size=2 * pipes.CHUNK_BYTES, compress=False)
        await websocket.prepare(request)
        with suppress(TimeoutError, TypeError, ConnectionError):
            async with asyncio.timeout(TICKET_SECONDS):
                ticket = await websocket.receive_str()
            try:
                await self._carry(websocket, ticket, authority)
            except (Denied, Unreachable) as refusal:
                await websocket.send_json({"error": str(refusal)})
            except Away:
                await websocket.send_json({"error": "The gateway cannot reach gShare just now. Try again shortly."})
        return websocket

    async def _carry(self, websocket: web.WebSocketResponse, ticket: str, authority: str) -> None:
        admission, keys = await self._control_plane.enter_by_ssh(ticket, authority)
        visit = self._visits.add(admission)
        try:
            with self._visits.connection(visit):
                self._wishes.listen_to(admission)
                sshd, host_key = await self._relays.to_sshd(admission, keys)
                with sshd:
                    await websocket.send_json({"host_key": host_key})
                    await pipes.join_messages(_data_in(websocket), websocket.send_bytes, sshd)
        finally:
            self._visits.end(visit)
            farewell = asyncio.create_task(self._report_end(admission.id))
            self._farewells.add(farewell)
            farewell.add_done_callback(self._farewells.discard)

    async def _report_end(self, visit_id: str) -> None:
        with suppress(Away, Denied):  # Its row then lasts as long as the run.
            await self._control_plane.end_ssh(visit_id)


async def _data_in(websocket: web.WebSocketResponse) -> AsyncIterator[bytes]:
    async for message in websocket:
        if message.type is WSMsgType.BINARY:
            yield message.data
