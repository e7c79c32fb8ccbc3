"""The process that is a local run's relay. As a module, it is added to a run from before there were relays."""

import json
import os
import socket
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from apps.runtimes.local import parking_helper, socket_files
from apps.runtimes.local.environment import RELAY_VARIABLE
from apps.runtimes.local.run_folder import RunFolder, State
from apps.runtimes.relay_script import Relay

Chore = Callable[[socket.socket], None]

_inherited: list[tuple[socket.socket, Mapping[socket.socket, Chore]]] = []


def inherit(listener: socket.socket, chores: Mapping[socket.socket, Chore]) -> None:
    """In a sandbox, the relay listens on a socket that was made outside. Its process also does these chores."""
    _inherited.append((listener, chores))


def start_beside(run: RunFolder, *, app_host: str = "127.0.0.1") -> None:
    """Start it with this process's surroundings. It is no child of this one, whose program might wait for it."""
    lock = json.loads(os.environ.pop(RELAY_VARIABLE))
    listener, chores = _inherited.pop() if _inherited else (socket_files.listen(run.relay_socket), {})
    sockets, supervisor_pid = [listener, *chores], os.getppid()
    if child := os.fork():
        os.waitpid(child, 0)
        for each in sockets:
            each.close()
        return
    try:
        if not os.fork():
            os.chdir("/")
            _close_all_but({each.fileno() for each in sockets})
            for each, chore in chores.items():
                threading.Thread(target=chore, args=[each], daemon=True).start()
            helper = parking_helper.start(run, supervisor_pid=supervisor_pid)
            given = {**lock, "tell_wishes": helper and helper.tell_wishes}
            Relay(**given, app_port=run.read_port, app_host=app_host, environment=os.environ).serve(listener)
    finally:
        os._exit(0)


def _close_all_but(kept: set[int]) -> None:
    """A job's log ends only when its last writer has gone."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
    for descriptor in set(range(3, max(kept) + 256)) - kept:
        with suppress(OSError):
            os.close(descriptor)


if __name__ == "__main__":
    folder = RunFolder(Path(sys.argv[1]))
    start_beside(folder, app_host=urlsplit((folder.read_state() or State()).url).hostname or "127.0.0.1")
