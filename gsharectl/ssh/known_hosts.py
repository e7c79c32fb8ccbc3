"""Each run has a new host key. gShare vouches for it, so nobody is asked to."""

import fcntl
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from gsharectl import files
from gsharectl.errors import Exit, Failure

MAX_HOSTS = 500
_ED25519_KEY = r"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-Za-z0-9+/]{43}"


def path() -> Path:
    return files.config_dir() / "known_hosts"


def checked_host(host: str) -> str:
    """Nothing that ssh would read as an option, or this file as a pattern or a second field."""
    if not re.fullmatch(r"\w[\w.+-]*\.gshare", host, re.ASCII):
        raise Failure(Exit.USAGE, f"{host!r} cannot be a host. Use the session's id, as in ses_01J….gshare.")
    return host.lower()


def pin(host: str, key: object) -> None:
    if not (isinstance(key, str) and re.fullmatch(_ED25519_KEY, key)):
        raise Failure(Exit.UNREACHABLE, "The session's host key is not an Ed25519 key.", "bad_host_key")
    file, line = path(), f"{host} {key}".encode()
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    with file.with_suffix(".lock").open("w") as lock:
        _lock(lock)  # Or parallel connections would drop each other's lines.
        lines = file.read_bytes().splitlines() if file.exists() else []
        if line not in lines:
            others = [other for other in lines if not other.startswith(f"{host} ".encode())]
            files.replace(file, b"\n".join([*others, line][-MAX_HOSTS:]) + b"\n")


def _lock(file: TextIO) -> None:
    for _ in range(200):
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)
    raise Failure(Exit.UNREACHABLE, f"Another gsharectl has held {file.name} for 10 seconds.", "locked")
