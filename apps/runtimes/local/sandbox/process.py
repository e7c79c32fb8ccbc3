"""A sandbox as its supervisor holds it.

bubblewrap stays outside until the app exits, and passes on its status. Its child is the sandbox's process 1, which
stays for as long as any other does, and takes them all along if it is killed.
"""

import socket
import struct
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from apps.runtimes.local.sandbox import bubblewrap, gate
from apps.runtimes.local.sandbox.plan import Plan
from apps.runtimes.local.sandbox.programs import is_readable
from apps.runtimes.local.sandbox.way_out import WayOut

START_SECONDS = 60
_CREDENTIALS = struct.Struct("3i")
_MOST_MESSAGES = 10  # In one look.


class NotSetUp(Exception):
    """bubblewrap has printed why."""


class Sandbox:
    init: psutil.Process
    app_pid: int

    def __init__(
        self,
        plan: Plan,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        output: int | IO[bytes],
        pass_fds: Sequence[int] = (),
        wrap: Callable[[list[str]], list[str]] = list,
    ) -> None:
        self._inodes = plan.inodes
        self.is_settled = False
        self._way_out: WayOut | None = None
        self.app_port: int | None = None
        self._gate, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._gate.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        with theirs, bubblewrap.command(plan, argv) as (command, descriptors):
            self.outer = subprocess.Popen(  # noqa: S603 - our own command
                wrap(command),
                env=env,
                cwd="/",
                stdin=theirs.fileno(),
                stdout=output,
                stderr=output,
                pass_fds=[*descriptors, *pass_fds],
                start_new_session=True,
            )

    def wait_until_set_up(self, seconds: float = START_SECONDS) -> None:
        """Its program then waits for `release`. If this raises, it exits instead."""
        try:
            if not is_readable(self._gate.fileno(), seconds):
                raise NotSetUp
            message, notes, *_ = self._gate.recvmsg(gate.MAX_MESSAGE_BYTES, socket.CMSG_SPACE(_CREDENTIALS.size))
            if message != gate.HERE:
                raise NotSetUp
            self.app_pid = _CREDENTIALS.unpack(notes[0][2])[0]  # The kernel's word, and its id outside.
            self.init = psutil.Process(psutil.Process(self.app_pid).ppid())
            for place, inode in self._inodes.items():
                found = Path(f"/proc/{self.app_pid}/root{place}").stat()
                if [found.st_dev, found.st_ino] != list(inode):
                    raise NotSetUp
            self._way_out = WayOut(self.app_pid)
        except (NotSetUp, OSError, psutil.Error):
            self._gate.close()
            raise NotSetUp from None

    @property
    def way_out(self) -> WayOut:
        if self._way_out is None:
            raise NotSetUp
        return self._way_out

    def release(self) -> None:
        with suppress(OSError):
            self._gate.send(gate.GO)

    def listen(self) -> None:
        """Take in what it has said since the last look."""
        with suppress(OSError):
            for _ in range(_MOST_MESSAGES):
                message = self._gate.recv(gate.MAX_MESSAGE_BYTES, socket.MSG_DONTWAIT)
                self.is_settled |= message == gate.SETTLED
                if message.startswith(gate.ANSWERS) and (port := message.removeprefix(gate.ANSWERS)).isdigit():
                    self.app_port = int(port)

    def close(self) -> None:
        self._gate.close()
        if self._way_out:
            self._way_out.close()
