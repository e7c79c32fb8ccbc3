"""Each run has a new host key. gShare vouches for it, so nobody is asked to."""

import fcntl
import re
from pathlib import Path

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
        fcntl.flock(lock, fcntl.LOCK_EX)  # Or parallel connections would drop each other's lines.
        lines = file.read_bytes().splitlines() if file.exists() else []
        if line not in lines:
            others = [other for other in lines if not other.startswith(f"{host} ".encode())]
            files.replace(file, b"\n".join([*others, line][-MAX_HOSTS:]) + b"\n")
