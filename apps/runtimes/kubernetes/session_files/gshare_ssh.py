"""A Jupyter extension that joins a websocket to an `sshd` of its own, so that nothing listens for SSH.

The client's first message is a ticket, in which gShare names the keys that may sign in. The answer is JSON, with the
run's `host_key` or an `error`. After that, binary messages carry SSH in both directions.

This file is sent with the pod and runs in the image's Python: 3.8 or later, with only what Jupyter brings.
"""

from __future__ import annotations

import asyncio
import hmac
import importlib.util
import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tornado import web, websocket

# In memory, as it holds the person's secrets, and outside the workspace, which may be full.
STATE = Path("/dev/shm/.gshare-ssh")  # noqa: S108 - the pod has one user
TICKET_SECONDS = 10
CHUNK_BYTES = 256 * 1024
BUSY_BYTES, BUSY_SECONDS = 2**20, 60  # Far more than a connection that is only open carries.
NOT_PASSED_ON = {"_", "JUPYTER_TOKEN", "OLDPWD", "PWD", "SHLVL", "TERM"}
SSHD_OPTIONS = {
    "AuthenticationMethods": "publickey",
    "ClientAliveInterval": "60",  # Or a laptop that went to sleep would keep its processes for good.
    "LogLevel": "ERROR",
    "PrintLastLog": "no",
    "StrictModes": "no",  # A volume's root is the group's to write.
    "Subsystem": "sftp internal-sftp",
    "UsePAM": "no",
}


class Refused(Exception):
    """The message is for the person."""


class Traffic:
    """Marks the session as used while a copy runs. sftp and scp run inside sshd, so no process shows them."""

    def __init__(self) -> None:
        self.since, self.count = time.monotonic(), 0

    def add(self, count: int) -> None:
        self.count += count
        if time.monotonic() - self.since >= BUSY_SECONDS:
            if self.count >= BUSY_BYTES:
                with suppress(OSError):
                    (STATE / "used").touch()
            self.since, self.count = time.monotonic(), 0


class Tunnel(websocket.WebSocketHandler):
    max_message_size = 2 * CHUNK_BYTES

    def initialize(self, secret: str) -> None:
        self.secret = secret
        self.traffic = Traffic()
        self.sshd: asyncio.subprocess.Process | None = None
        self.relay: asyncio.Task[None] | None = None

    def open(self, *args: str, **kwargs: str) -> None:
        self.set_nodelay(True)
        self.impatience = asyncio.get_running_loop().call_later(TICKET_SECONDS, self.close)

    async def on_message(self, message: str | bytes) -> None:
        if self.relay is None:
            await self.begin(message)
        elif self.sshd and self.sshd.stdin and isinstance(message, bytes):
            self.traffic.add(len(message))
            with suppress(ConnectionError):  # It has exited, and the relay is about to close the tunnel.
                self.sshd.stdin.write(message)
                await self.sshd.stdin.drain()

    def on_close(self) -> None:
        if self.sshd and self.sshd.stdin:
            self.sshd.stdin.close()

    async def begin(self, ticket: str | bytes) -> None:
        try:
            keys = keys_in(ticket, self.secret)
            sshd, host_key = prepare()
            with tempfile.NamedTemporaryFile("w", dir=STATE, prefix="keys-", delete=False) as keys_file:
                keys_file.write("".join(f"{key}\n" for key in keys))
            self.sshd = await start(sshd, keys_file.name)
        except (Refused, OSError, subprocess.SubprocessError) as error:
            self.write_message({"error": str(error) if isinstance(error, Refused) else f"SSH cannot start: {error}"})
            self.close()
            return
        self.impatience.cancel()
        self.relay = asyncio.create_task(self.pass_on(self.sshd, host_key, Path(keys_file.name)))

    async def pass_on(self, sshd: asyncio.subprocess.Process, host_key: str, keys_file: Path) -> None:
        try:
            await self.write_message({"host_key": host_key})
            while sshd.stdout and (chunk := await sshd.stdout.read(CHUNK_BYTES)):
                self.traffic.add(len(chunk))
                await self.write_message(chunk, binary=True)
        except websocket.WebSocketClosedError:
            with suppress(ProcessLookupError):
                sshd.terminate()
        finally:
            self.close()
            with suppress(OSError):
                (STATE / "used").touch()  # A copy may have taken hours, and kept its files' old dates.
                keys_file.unlink()
        if sshd.stdout:
            await sshd.stdout.read()  # Until its pipes are drained, a process is not reaped.


class NoProxy(web.RequestHandler):
    def get(self) -> None:
        self.set_status(501)
        self.set_header("Content-Type", "text/plain")
        self.finish("This image has no jupyter-server-proxy. Run `pip install jupyter-server-proxy`, then restart.\n")


def keys_in(ticket: str | bytes, secret: str) -> list[str]:
    signature, _, terms = (ticket.encode() if isinstance(ticket, str) else ticket).partition(b" ")
    expected = hmac.digest(secret.encode(), b"ssh " + terms, "sha256").hex().encode()
    if not (secret and hmac.compare_digest(signature, expected)):
        raise Refused("The ticket is not for this run of the session.")
    granted = json.loads(terms)
    if granted["expires"] < time.time():
        raise Refused("The ticket has expired. If it is new, the node's clock is wrong.")
    return list(granted["keys"])


def prepare() -> tuple[str, str]:
    """Return the path of sshd, and the public half of the host key."""
    sshd = shutil.which("sshd", path=os.pathsep.join(["/usr/sbin", "/usr/local/sbin", *os.get_exec_path()]))
    if not (sshd and shutil.which("ssh-keygen")):
        raise Refused("This image has no SSH server. It needs the package openssh-server.")
    if not (STATE / "environment").exists():
        shutil.rmtree(STATE, ignore_errors=True)
        STATE.mkdir(mode=0o700)
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", str(STATE / "host_key")]
        subprocess.run(keygen, check=True, timeout=TICKET_SECONDS)  # noqa: S603 - fixed arguments
        names = [name for name in os.environ if name.isidentifier() and name.isascii() and name not in NOT_PASSED_ON]
        exports = "".join(f"export {name}={shlex.quote(os.environ[name])}\n" for name in names)
        (STATE / "environment").write_bytes(os.fsencode(exports))
    return sshd, (STATE / "host_key.pub").read_text().strip()


async def start(sshd: str, keys_file: str) -> asyncio.subprocess.Process:
    options = {**SSHD_OPTIONS, "AuthorizedKeysFile": keys_file, "HostKey": STATE / "host_key"}
    return await asyncio.create_subprocess_exec(
        *(sshd, "-i", "-e", "-f", os.devnull, *(f"-o{name}={value}" for name, value in options.items())),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        limit=CHUNK_BYTES,
        env={},  # A person's LD_LIBRARY_PATH could hand it another OpenSSL than it was built for.
        start_new_session=True,
    )


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    base = server.base_url
    routes: list[tuple[Any, ...]] = [(f"{base}gshare/ssh", Tunnel, {"secret": os.environ.get("JUPYTER_TOKEN", "")})]
    if not importlib.util.find_spec("jupyter_server_proxy"):
        routes.append((f"{base}proxy/[0-9]+/.*", NoProxy))
    server.web_app.add_handlers(".*", routes)
