"""A small file of text that can be rewritten on a full disk, since it has its room from the start."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

LOCK_SECONDS = 5


def create(path: Path, text: str, *, size: int = 0) -> None:
    path.write_bytes(text.encode().ljust(size))


def rewrite(path: Path, text: str, *, is_durable: bool = False) -> None:
    """In place, because a draft to swap it for would need room of its own. Spaces cover the rest of the old text."""
    with path.open("r+b") as file:
        _lock(file, fcntl.LOCK_EX)
        length = len(file.read().rstrip())
        file.seek(0)
        file.write(text.encode().ljust(length))
        file.flush()
        fcntl.flock(file, fcntl.LOCK_UN)
        if is_durable:
            os.fsync(file.fileno())


def read(path: Path) -> str:
    """A missing file reads as empty."""
    try:
        with path.open("rb") as file:
            _lock(file, fcntl.LOCK_SH)
            content = file.read()
            # Closing is not enough: a child that another thread is just starting shares the open file.
            fcntl.flock(file, fcntl.LOCK_UN)
    except FileNotFoundError:
        return ""
    return content.decode(errors="replace").rstrip()


def _lock(file: BinaryIO, kind: int) -> None:
    """Raises an OSError if its holder has been stopped."""
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(file, kind | fcntl.LOCK_NB)
        time.sleep(0.005)
    raise TimeoutError(f"{file.name} stays locked")
