"""The process that is a local run's relay. As a module, it is added to a run from before there were relays."""

import json
import os
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

from apps.runtimes.local.environment import RELAY_VARIABLE
from apps.runtimes.local.run_folder import RunFolder, State
from apps.runtimes.relay_script import Relay


def start_beside(run: RunFolder, *, app_host: str = "127.0.0.1") -> None:
    """Start it with this process's surroundings. It is no child of this one, whose program might wait for it."""
    lock = json.loads(os.environ.pop(RELAY_VARIABLE))
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.chdir(run.relay_socket.parent)  # A socket's path can have only about 100 bytes.
        Path(run.relay_socket.name).unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(run.relay_socket.name)
        listener.listen(1024)
        if not os.fork():
            _close_all_but(listener.fileno())
            Relay(**lock, app_port=run.read_port, app_host=app_host, environment=os.environ).serve(listener)
    finally:
        os._exit(0)


def _close_all_but(kept: int) -> None:
    """A job's log ends only when its last writer has gone."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
    os.closerange(3, kept)
    os.closerange(kept + 1, kept + 256)


if __name__ == "__main__":
    folder = RunFolder(Path(sys.argv[1]))
    start_beside(folder, app_host=urlsplit((folder.read_state() or State()).url).hostname or "127.0.0.1")
