"""A real gateway, control plane and relay in this process. Only the servers inside the run are the test's."""

import asyncio
import os
import socket
import threading
from contextlib import AsyncExitStack, contextmanager, suppress

import uvloop
from aiohttp import WSMsgType, web

from apps.accounts.services import issue_token
from apps.fleet.models import Cluster
from apps.fleet.services import operators
from apps.runtimes.relay_script import Relay
from apps.sessions.services import access
from tests.support.visiting import Browser
from tests.support.world import fresh
from workers.gateway import listening
from workers.gateway.control_plane import ControlPlane
from workers.gateway.gateway import Gateway
from workers.gateway.relays import Relays
from workers.gateway.visits import Visits

PIECE = bytes(2**16)


class Server:
    """What a person runs in a session. It says what it was asked, and sends whichever headers the query names."""

    def __init__(self, name):
        self.name, self.listener = name, socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.asked, self.sent_bytes = [], 0

    async def handle(self, request):
        self.asked.append(request.raw_path)
        route = request.path.rpartition("/")[2]
        if route in ("echo", "flood", "cut", "tunnel", "stumble"):
            return await getattr(self, route)(request)
        size = 0
        async for piece in request.content.iter_any():
            size += len(piece)
        seen = {"server": self.name, "target": request.raw_path, "headers": dict(request.headers), "size": size}
        return web.json_response(seen, headers=[pair for pair in request.query.items() if pair[0][0].isupper()])

    async def echo(self, request):
        channel = web.WebSocketResponse(max_msg_size=0, protocols=["v1.kernel"])
        await channel.prepare(request)
        await channel.send_str("hello")
        async for message in channel:
            await (channel.send_bytes if message.type is WSMsgType.BINARY else channel.send_str)(message.data)
        return channel

    async def flood(self, request):
        response = web.StreamResponse()
        await response.prepare(request)
        with suppress(ConnectionError):
            while True:
                await response.write(PIECE)
                self.sent_bytes += len(PIECE)
                await asyncio.sleep(0)
        return response

    async def cut(self, request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"the first half")
        request.transport.close()
        return response

    async def stumble(self, request):
        """Hangs up in the middle of the first upload, and takes the next."""
        if len([each for each in self.asked if "stumble" in each]) == 1:
            await request.content.readany()
            request.transport.abort()
        return web.Response(text=str(len(await request.content.read())))

    async def tunnel(self, request):
        request.transport.write(b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
        request.transport.close()
        return web.Response()


class Replica:
    def __init__(self, scene):
        self.listener, self.now = listening.listen("127.0.0.1", 0), 0.0
        self.port, self._scene = self.listener.getsockname()[1], scene

    async def start(self, stack):
        control_plane = ControlPlane(self._scene.site.url, self._scene.cluster.pk, self._scene.token)
        self.visits = Visits(control_plane, clock=lambda: self.now)
        gateway = Gateway(control_plane, self.visits, Relays())
        await stack.enter_async_context(gateway.running())
        await stack.enter_async_context(listening.serving(gateway.handle, [self.listener], None, grace_seconds=0.1))
        while not self.visits.open_url:
            await asyncio.sleep(0.005)

    def check(self):
        self._scene.run(self.visits.check())


class Scene:
    def __init__(self, world, site, folder, loop):
        self.world, self.site, self.cluster, self._folder, self._loop = world, site, world.cluster, folder, loop
        self.stack = AsyncExitStack()
        self.serve_under("*.gpu.localhost")
        self.cluster.refresh_from_db()
        self.token = operators.issue_gateway_token(world.cluster, actor=None)
        self.app, self.web = self.add_server("app"), self.add_server("web")
        self.gateway = self.add_replica()
        self.serve_under(f"*.gpu.localhost:{self.gateway.port}")

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(60)

    def serve_under(self, domain, **settings):
        Cluster.objects.update(session_domain=domain, session_scheme="http", **settings)

    def add_server(self, name):
        server = Server(name)
        self.run(
            self.stack.enter_async_context(listening.serving(server.handle, [server.listener], None, grace_seconds=0.1))
        )
        return server

    def add_replica(self):
        replica = Replica(self)
        self.run(replica.start(self.stack))
        return replica

    def start(self, owner, **options):
        session = self.world.start(owner, **options)
        run = session.runs.get()
        path = self._folder / run.pk[-8:]
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(f"/proc/self/fd/{(folder := os.open(self._folder, os.O_PATH))}/{path.name}")
        os.close(folder)
        listener.listen()
        relay = Relay(**vars(run.relay_lock), app_port=lambda: self.app.port, environment={})
        threading.Thread(target=relay.serve, args=[listener], daemon=True).start()
        session.runs.update(relay_address=str(path))
        return session

    def link(self, session, user=None, port=None):
        visitor = access.Visitor(user := user or session.owner, token=issue_token(user, name="test", actor=user)[0])
        session = fresh(session)
        return access.connect_to_port(session, visitor, port) if port else access.connect(session, visitor)

    def visit(self, session, user=None, port=None, browser=None):
        browser = browser or Browser()
        browser.open(self.link(session, user, port)).raise_for_status()
        return browser


@contextmanager
def running_scene(world, site, folder):
    loop = uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    scene = Scene(world, site, folder, loop)
    try:
        yield scene
    finally:
        scene.run(scene.stack.aclose())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
