"""Nothing is lost, and nothing is left, when a connection stalls or ends."""

import asyncio
import socket
import threading
from contextlib import asynccontextmanager, closing, suppress
from types import SimpleNamespace

import pytest
import uvloop
from aiohttp import WSMsgType, web

from apps.runtimes import relay_script
from workers.gateway import listening, pipes, port_forward

pytestmark = pytest.mark.quick

PIECE = bytes(2**16)


@asynccontextmanager
async def serving(handle, grace_seconds=0.1):
    listener = listening.listen("127.0.0.1", 0)
    async with asyncio.timeout(20), listening.serving(handle, [listener], None, grace_seconds=grace_seconds):
        yield listener.getsockname()


@pytest.fixture
def relayed():
    """The gateway's end and the server's, and the relay's thread between them."""
    (gateway, outer), (inner, server) = socket.socketpair(), socket.socketpair()

    def join():
        with outer, inner:
            relay_script.join(outer, inner)

    (relay := threading.Thread(target=join, daemon=True)).start()
    with gateway, server:
        gateway.settimeout(20)
        yield gateway, server, relay


def fill(connection):
    connection.settimeout(0.1)
    with suppress(TimeoutError):
        while True:
            connection.sendall(PIECE)


def test_refusal_of_an_upload_reaches_a_gateway_that_is_still_sending(relayed):
    """A write that failed would make it give the connection up unread."""
    gateway, server, relay = relayed
    server.sendall(b"too large")
    server.close()

    gateway.sendall(PIECE * 64)

    with gateway, gateway.makefile("rb") as answer:
        assert answer.read() == b"too large"
    relay.join(20)
    assert not relay.is_alive()


def test_relay_lets_go_of_a_server_that_is_stuck_both_ways(relayed):
    gateway, server, relay = relayed
    fill(gateway)
    fill(server)

    gateway.close()

    relay.join(10)
    assert not relay.is_alive()


def test_ended_visits_websocket_does_not_wait_for_a_server_that_reads_nothing():
    async def scenario():
        (browser, outer), (inner, server) = socket.socketpair(), socket.socketpair()
        with browser, server:
            client, _ = await asyncio.get_running_loop().connect_accepted_socket(asyncio.Protocol, outer)
            joined = asyncio.create_task(pipes.join_sockets(client, inner))
            await asyncio.to_thread(fill, browser)
            joined.cancel()
            async with asyncio.timeout(10):
                while inner.fileno() != -1:
                    await asyncio.sleep(0.01)

    uvloop.run(scenario())


def test_upload_under_way_is_finished_before_a_stop():
    async def scenario():
        has_begun = asyncio.Event()

        async def handle(request):
            has_begun.set()
            return web.Response(body=await request.content.read())

        async with serving(handle, grace_seconds=10) as address:
            reader, writer = await asyncio.open_connection(*address)
            writer.write(b"PUT / HTTP/1.1\r\nHost: x\r\nContent-Length: 10\r\n\r\nfirst")
            await has_begun.wait()
            asyncio.get_running_loop().call_later(0.05, writer.write, b" last")
        with closing(writer):
            return await reader.read()

    assert uvloop.run(scenario()).endswith(b"first last")


def test_download_through_port_forwarding_can_be_paused(monkeypatch):
    """The API server here is the test's. Its answer to a ping waits behind the download, as a real one's does."""
    monkeypatch.setattr(port_forward, "PING_SECONDS", 0.02)
    pings = []

    async def api_server(request):
        channel = web.WebSocketResponse(protocols=["v4.channel.k8s.io"], autoping=False)
        await channel.prepare(request)
        for message in [b"\0\xc0\x49", b"\1\xc0\x49", *[b"\0" + PIECE] * 256]:
            await channel.send_bytes(message)
        async for message in channel:
            pings.append(message.type)
        return channel

    async def scenario():
        async with serving(api_server) as (host, port):

            async def endpoint_of(_):
                server = f"http://{host}:{port}"
                return SimpleNamespace(server=server, headers={}, tls=True, tls_server_name="", proxy_url="")

            forwarder = port_forward.PortForwarder(endpoint_of)
            connection = await forwarder(SimpleNamespace(cluster_id="", namespace="lab", run_id="run_1"))
            await asyncio.sleep(0.3)
            reader, writer = await asyncio.open_connection(sock=connection)
            await reader.readexactly(256 * len(PIECE))
            while WSMsgType.PING not in pings:
                await asyncio.sleep(0.01)
            writer.close()
            await forwarder.close()

    uvloop.run(scenario())
