"""Sockets in a run's folder, whose paths may be longer than the 100 bytes or so that a socket's can be."""

import os
import socket
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path


def listen(path: Path) -> socket.socket:
    """Not for a process with threads, as it changes the working folder for a moment."""
    with chdir(path.parent):
        Path(path.name).unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(path.name)
    listener.listen(1024)
    return listener


@contextmanager
def short_path(path: Path) -> Iterator[str]:
    """Only on Linux."""
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)
