"""The relay inside a run, which joins a connection from the gateway to one of the run's ports or to an `sshd`.

The gateway sends one line of JSON: its `credential`, and either a `port` (0 is JupyterLab's) or `ssh_keys`. The answer
is JSON padded to `ANSWER_BYTES`: the `countersign`, and perhaps an `error` or a `host_key`. Bytes then pass both ways.
With `wishes` instead, the helper for parking says on the connection whenever something waits for the run's cards.

This file is sent with the pod and runs in the image's Python: standard library only, 3.8 or later. It uses threads,
since importing asyncio would slow every start.
"""

from __future__ import annotations

import hashlib
import hmac
import json
import os
import pwd
import shlex
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

ANSWER_BYTES = 1024
MAX_HELLO_BYTES = 512 * 1024
HELLO_SECONDS = 10
MOST_STRANGERS = 64  # Connections that have yet to show the credential.
CHUNK_BYTES = 256 * 1024
LOOPBACK = ["127.0.0.1", "::1"]
NOBODY_LISTENS = "nobody listens"

SSH_USER = "jovyan"
# In memory, as it holds the person's secrets, and outside the workspace, which may be full.
SSH_STATE = Path("/dev/shm/.gshare-ssh")  # noqa: S108 - the run has one user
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


class Relay:
    """`digest` and `countersign` are a `RelayLock`'s. SSH's shells get `environment`."""

    def __init__(
        self,
        *,
        digest: str,
        countersign: str,
        environment: Mapping[str, str],
        app_port: Callable[[], int | None],
        app_host: str = "127.0.0.1",
        tell_wishes: Callable[[socket.socket], None] | None = None,
    ) -> None:
        self._digest = digest
        self._countersign = countersign
        self._app_port = app_port
        self._app_host = app_host
        self._environment = environment
        self._tell_wishes = tell_wishes
        self._strangers = threading.BoundedSemaphore(MOST_STRANGERS)
        self._preparing_ssh = threading.Lock()

    def serve(self, listener: socket.socket) -> None:
        while True:
            self._strangers.acquire()
            try:
                gateway = listener.accept()[0]
                threading.Thread(target=self._answer, args=[gateway], daemon=True).start()
            except (OSError, RuntimeError):  # The run is out of files or threads, which may pass.
                self._strangers.release()
                time.sleep(0.1)

    def _answer(self, gateway: socket.socket) -> None:
        with gateway, suppress(OSError, RuntimeError):
            try:
                hello = self._read_hello(gateway)
            finally:
                self._strangers.release()
            try:
                if "ssh_keys" in hello:
                    self._join_sshd(gateway, hello["ssh_keys"])  # type: ignore[arg-type]  # The gateway is trusted.
                elif "port" in hello:
                    self._join_port(gateway, hello["port"])  # type: ignore[arg-type]
                elif "wishes" in hello and self._tell_wishes:
                    self._reply(gateway)
                    self._tell_wishes(gateway)
            except Refused as refusal:
                self._reply(gateway, error=str(refusal))

    def _read_hello(self, gateway: socket.socket) -> dict[str, object]:
        """Return nothing unless it has the credential."""
        line, deadline = b"", time.monotonic() + HELLO_SECONDS
        while not line.endswith(b"\n") and len(line) < MAX_HELLO_BYTES:
            gateway.settimeout(max(deadline - time.monotonic(), 0.001))
            if not (more := gateway.recv(16384)):
                return {}
            line += more
        gateway.settimeout(None)
        with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
            hello = json.loads(line)
            if hmac.compare_digest(hashlib.sha256(hello["credential"].encode()).hexdigest(), self._digest):
                return dict(hello)
        return {}

    def _reply(self, gateway: socket.socket, **fields: str) -> None:
        gateway.sendall(json.dumps({"countersign": self._countersign, **fields}).encode().ljust(ANSWER_BYTES))

    def _join_port(self, gateway: socket.socket, port: int) -> None:
        # A server on "localhost" may have taken either address.
        with connect(LOOPBACK, port) if port else connect([self._app_host], self._app_port() or 0) as server:
            self._reply(gateway)
            join(gateway, server)

    def _join_sshd(self, gateway: socket.socket, keys: list[str]) -> None:
        ours, theirs = socket.socketpair()
        keys_file = SSH_STATE / f"keys-{os.urandom(8).hex()}"
        with ours:
            try:
                with theirs, self._preparing_ssh:
                    sshd, host_key = prepare_ssh(self._environment)
                    keys_file.write_text("".join(f"{key}\n" for key in keys))
                    pid = start_sshd(sshd, keys_file, theirs)
            except (OSError, subprocess.SubprocessError) as error:
                raise Refused(f"SSH cannot start: {error}"[:150]) from None
            try:
                self._reply(gateway, host_key=host_key)
                join(gateway, ours, note_bytes=Traffic().add)
            finally:
                with suppress(OSError):
                    (SSH_STATE / "used").touch()  # A copy may have taken hours, and kept its files' old dates.
                    keys_file.unlink()
                ours.close()
                with suppress(ChildProcessError):  # A pod's process 1 may have reaped it first.
                    os.waitpid(pid, 0)


class Traffic:
    """Marks the session as used while a copy runs. sftp and scp run inside sshd, so no process shows them."""

    def __init__(self) -> None:
        self.since, self.count = time.monotonic(), 0

    def add(self, count: int) -> None:
        self.count += count
        if time.monotonic() - self.since >= BUSY_SECONDS:
            if self.count >= BUSY_BYTES:
                with suppress(OSError):
                    (SSH_STATE / "used").touch()
            self.since, self.count = time.monotonic(), 0


def listen(port: int) -> socket.socket:
    """On every address of a pod."""
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    return socket.create_server(("", port), family=family, dualstack_ipv6=both, backlog=1024)


def connect(hosts: list[str], port: int) -> socket.socket:
    for host in hosts:
        with suppress(OSError):
            server = socket.create_connection((host, port), timeout=HELLO_SECONDS)
            server.settimeout(None)
            return server
    raise Refused(NOBODY_LISTENS)


def join(gateway: socket.socket, server: socket.socket, note_bytes: Callable[[int], None] | None = None) -> None:
    """Pass bytes both ways, until the server has finished or the gateway has gone."""
    for end in (gateway, server):
        if end.family != socket.AF_UNIX:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

    def pass_inward() -> None:
        copy(gateway, server, note_bytes)
        # The server may take no more. To hang up on a gateway that still sends would lose what it has yet to read,
        # such as why its upload was refused.
        with suppress(OSError):
            while gateway.recv(CHUNK_BYTES):
                pass
        shut(server, socket.SHUT_RDWR)

    inward = threading.Thread(target=pass_inward, daemon=True)
    inward.start()
    copy(server, gateway, note_bytes)
    shut(gateway, socket.SHUT_WR)
    shut(server, socket.SHUT_RDWR)
    inward.join()


def copy(source: socket.socket, sink: socket.socket, note_bytes: Callable[[int], None] | None) -> None:
    with suppress(OSError):
        while chunk := source.recv(CHUNK_BYTES):
            if note_bytes:
                note_bytes(len(chunk))
            sink.sendall(chunk)


def shut(connection: socket.socket, how: int) -> None:
    with suppress(OSError):
        connection.shutdown(how)


def prepare_ssh(environment: Mapping[str, str]) -> tuple[str, str]:
    """Return the path of sshd, and the public half of the host key."""
    if pwd.getpwuid(os.getuid()).pw_name != SSH_USER:
        raise Refused("This session runs without a sandbox, so it has no SSH. Use JupyterLab's terminal.")
    sshd = shutil.which("sshd", path=os.pathsep.join(["/usr/sbin", "/usr/local/sbin", *os.get_exec_path()]))
    if not (sshd and shutil.which("ssh-keygen")):
        raise Refused("This image has no SSH server. It needs the package openssh-server.")
    if not (SSH_STATE / "environment").exists():
        shutil.rmtree(SSH_STATE, ignore_errors=True)
        SSH_STATE.mkdir(mode=0o700)
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", str(SSH_STATE / "host_key")]
        subprocess.run(keygen, check=True, timeout=HELLO_SECONDS, env={"PATH": os.defpath})  # noqa: S603 - fixed
        names = [name for name in environment if name.isidentifier() and name.isascii() and name not in NOT_PASSED_ON]
        exports = "".join(f"export {name}={shlex.quote(environment[name])}\n" for name in names)
        (SSH_STATE / "environment").write_bytes(os.fsencode(exports))
    return sshd, (SSH_STATE / "host_key.pub").read_text().strip()


def start_sshd(sshd: str, keys_file: Path, connection: socket.socket) -> int:
    options = {**SSHD_OPTIONS, "AuthorizedKeysFile": keys_file, "HostKey": SSH_STATE / "host_key"}
    return os.posix_spawn(
        sshd,
        [sshd, "-i", "-e", "-f", os.devnull, *(f"-o{name}={value}" for name, value in options.items())],
        {},  # A person's LD_LIBRARY_PATH could hand it another OpenSSL than it was built for.
        file_actions=[(os.POSIX_SPAWN_DUP2, connection.fileno(), stream) for stream in (0, 1)],
        setpgroup=0,  # conda's Python has no `setsid` here. sshd gives each command a session itself.
        setsigmask=[],  # A pod's process 1 blocks the signals that it waits for.
        setsigdef=[signal.SIGPIPE],
    )
