"""The server of one folder. It takes connections as a run's relay does, answers one request on each, and ends itself.

This file is sent with the pod and runs in the image's Python: standard library only, 3.8 or later.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from apps.runtimes import count_script, relay_script
from apps.runtimes.files.routes_script import Request, Served
from gsharectl.transfer.room import Room

COUNT_SECONDS = 5


class FileServer(relay_script.Relay):
    def __init__(
        self,
        *,
        digest: str,
        countersign: str,
        root: str,
        read_only: bool,
        known_as: Sequence[str] = (),
        keep_free_bytes: int = 0,
    ) -> None:
        super().__init__(digest=digest, countersign=countersign, environment={}, app_port=lambda: None)
        self._root = root
        room = Room(root, count=self._count, keep_free_bytes=keep_free_bytes)
        self._served = Served(root, known_as, read_only, room)
        self._use = threading.Lock()
        self._connections, self._used_at = 0, time.monotonic()

    def end_if_idle(self, seconds: float) -> None:
        with self._use:  # So that nobody is welcomed and then cut off.
            if not self._connections and time.monotonic() - self._used_at > seconds:
                os._exit(0)

    def _join_port(self, gateway: socket.socket, port: int) -> None:
        self._note_use(1)
        try:
            self._reply(gateway)
            Request.answer_one(gateway, self._served)
        finally:
            self._note_use(-1)

    def _join_sshd(self, gateway: socket.socket, keys: list[str]) -> None:
        raise relay_script.Refused("A file server has no SSH.")

    def _note_use(self, change: int) -> None:
        with self._use:
            self._connections, self._used_at = self._connections + change, time.monotonic()

    def _count(self) -> tuple[int, bool]:
        found = count_script.count(self._root, None, deadline=time.monotonic() + COUNT_SECONDS)
        return found[:2] if found else (0, False)


def main() -> None:
    """It listens on `port`, or on the descriptor `listener` for as long as the file `socket` has a name."""
    settings = json.loads(os.environ.pop("GSHARE_FILE_SERVER"))
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # A pod's process 1 has no default for it.
    os.umask(0o022)
    linger_seconds, socket_file = settings.pop("linger_seconds"), settings.pop("socket", None)
    listener = (
        socket.socket(fileno=settings.pop("listener")) if socket_file else relay_script.listen(settings.pop("port"))
    )
    found = Path(settings["root"]).stat()
    if settings.pop("inode", None) not in (None, [found.st_dev, found.st_ino]):
        raise SystemExit("The folder was replaced after it had been checked.")
    server = FileServer(**settings)
    threading.Thread(target=server.serve, args=[listener], daemon=True).start()
    os.write(1, b"ready\n")
    while not socket_file or _has_name(socket_file):
        server.end_if_idle(linger_seconds)
        time.sleep(0.5)


def _has_name(path: str) -> bool:
    with suppress(OSError):
        return Path(path).stat().st_nlink > 0
    return False
