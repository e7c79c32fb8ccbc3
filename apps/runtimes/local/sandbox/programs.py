"""Finding the programs that a sandbox takes, and talking to them."""

import os
import select
import shutil
import tempfile
from typing import IO


def find(program: str) -> str | None:
    """An ordinary user's PATH has no sbin."""
    return shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"]))


def file_in_memory() -> IO[bytes]:
    """The disk may be full, and conda's Python has no `memfd_create`."""
    return tempfile.TemporaryFile(dir="/dev/shm")


def is_readable(descriptor: int, seconds: float) -> bool:
    waiting = select.poll()
    waiting.register(descriptor, select.POLLIN)
    return bool(waiting.poll(seconds * 1000))
