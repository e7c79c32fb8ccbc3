"""The gateway beside JupyterHub's configurable-http-proxy, each in front of the same quick server."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from statistics import median
from urllib.parse import urlsplit

import psutil
import pytest
import websocket

from tests.support import needs
from tests.support.ports import free_port
from tests.support.visiting import visit
from tests.support.waiting import wait_for

ROUNDS, SECONDS, REQUESTS = 5, 2, 1000
WEBSOCKETS, MOST_MB = 1000, 150
GOAL_MS = 1

SERVER = """
import sys, uvloop
from aiohttp import web
LARGE = bytes(2**20)
async def handle(request):
    if request.path != "/quiet":
        return web.Response(body=LARGE if request.path == "/large" else b"x" * 999 + b"!")
    channel = web.WebSocketResponse()
    await channel.prepare(request)
    async for message in channel:
        await channel.send_str(message.data)
    return channel
app = web.Application()
app.router.add_route("*", "/{any:.*}", handle)
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), loop=uvloop.new_event_loop(), access_log=None, print=None)
"""
# As `gshare gateway`, but for the local runtime, which has no gateway's token.
APART = """
import os, sys, uvloop
from workers.gateway import command
flags = command.build_parser().parse_args(sys.argv[1:])
flags.cluster_id = "site"
uvloop.run(command._serve(flags, os.environ["GSHARE_GATEWAY_TOKEN"]))
"""


@dataclass
class Way:
    port: int
    headers: dict = field(default_factory=dict)

    def milliseconds(self):
        lines = "".join(f"{name}: {value}\r\n" for name, value in ({"Host": "localhost"} | self.headers).items())
        request, samples = f"GET /small HTTP/1.1\r\n{lines}\r\n".encode(), []
        with socket.create_connection(("127.0.0.1", self.port), 30) as connection:
            for _ in range(REQUESTS):
                began, answer = time.perf_counter(), b""
                connection.sendall(request)
                while not answer.endswith(b"x!"):
                    answer += connection.recv(4096)
                    assert answer.startswith(b"HTTP/1.1 200"), answer
                samples.append(1000 * (time.perf_counter() - began))
        return median(samples)

    def per_second(self, path, connections):
        headers = [f"-H{name}: {value}" for name, value in self.headers.items()]
        command = [needs.program("wrk"), "-t1", f"-c{connections}", f"-d{SECONDS}", *headers]
        report = subprocess.check_output([*command, f"http://127.0.0.1:{self.port}{path}"], text=True)
        assert "Non-2xx" not in report, report
        return float(re.search(r"Requests/sec:\s+(\S+)", report)[1])

    def answers(self):
        with suppress(OSError, AssertionError):
            return self.milliseconds()


@pytest.fixture
def ways(server):
    api, direct, proxy, apart = server.start().api(), free_port(), free_port(), free_port()
    inside = free_port()
    session = api.post("/jobs", {"command": ["python", "-c", SERVER, str(inside)]})["session"]
    api.wait_until(session := {"id": session}, "running")
    browser = visit(api, session, port=inside)
    [(name, value)] = browser.cookies.items()
    headers = {"Host": urlsplit(browser.base).netloc, "Cookie": f"{name}={value}"}

    server.spawn(sys.executable, "-c", SERVER, str(direct))
    server.spawn(
        f"{os.environ['GSHARE_TEST_PEER']}/node_modules/.bin/configurable-http-proxy",
        *("--ip=127.0.0.1", f"--port={proxy}", "--api-ip=127.0.0.1", f"--api-port={free_port()}"),
        *(f"--default-target=http://127.0.0.1:{direct}", "--log-level=error"),
    )
    token = "from apps.fleet.services.operators import site_gateway_token as token; print(token())"
    server.env["GSHARE_GATEWAY_TOKEN"] = server.manage("shell", "-v0", "-c", token).strip()
    flags = ["--url", server.url, "--cluster-id", f"clu_{'0' * 26}", "--host", "127.0.0.1", "--port", str(apart)]
    process = server.spawn(sys.executable, "-c", APART, *flags)
    found = {
        "No proxy": Way(direct),
        "configurable-http-proxy": Way(proxy),
        "gshare gateway": Way(apart, headers),
        "Inside gshare up" if not server.postgres else "Inside gshare web": Way(server.port, headers),
    }
    for way in found.values():
        wait_for(way.answers, what=server.output)
    found["gshare gateway"].process = psutil.Process(process.pid)
    return found


def spread(samples, places=0):
    return f"{median(samples):,.{places}f} ({min(samples):,.{places}f} to {max(samples):,.{places}f})"


def test_gateway_is_quicker_than_jupyterhubs_proxy(ways):
    added, small, large = ({name: [] for name in ways} for _ in range(3))
    for _ in range(ROUNDS):
        bare = ways["No proxy"].milliseconds()
        for name, way in ways.items():
            added[name].append(way.milliseconds() - bare)
            small[name].append(way.per_second("/small", 32))
            large[name].append(way.per_second("/large", 4))

    print(f"\n{'':24}{'Added ms':24}{'Requests of 1 kB a second':30}MiB a second")
    for name in ways:
        print(f"{name:24}{spread(added[name], 2):24}{spread(small[name]):30}{spread(large[name])}")
    ours, theirs = "gshare gateway", "configurable-http-proxy"
    met = {
        "less added latency": median(added[ours]) < median(added[theirs]),
        f"at most {GOAL_MS} ms added": median(added[ours]) <= GOAL_MS,
        "more requests": median(small[ours]) > median(small[theirs]),
        "more bytes": median(large[ours]) > median(large[theirs]),
    }
    assert [target for target in met if not met[target]] == []


def test_quiet_websockets_take_little_memory(ways):
    way = ways["gshare gateway"]
    before, options = way.process.memory_info().rss, {"cookie": way.headers["Cookie"], "suppress_origin": True}
    with ExitStack() as stack:
        channels = []
        for _ in range(WEBSOCKETS):
            url = f"ws://127.0.0.1:{way.port}/quiet"
            channels.append(websocket.create_connection(url, 30, host=way.headers["Host"], **options))
            stack.callback(channels[-1].shutdown)
        after = way.process.memory_info().rss
        for channel in channels:
            channel.send("alive")
            assert channel.recv() == "alive"

    print(f"\nThe gateway takes {before / 1e6:.0f} MB, and {after / 1e6:.0f} MB with {WEBSOCKETS:,} websockets open.")
    assert after < MOST_MB * 1e6
