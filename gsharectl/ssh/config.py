"""What OpenSSH must be told. It names no session, so nothing from the server is ever in it."""

import os
import re
import shlex
import stat
import sys
from pathlib import Path

from gsharectl import files
from gsharectl.errors import Exit, Failure
from gsharectl.ssh import known_hosts

SUFFIX = ".gshare"


def options() -> dict[str, str]:
    # By its path, because `-m` would import from whatever folder ssh is run in. An editor may start ssh with
    # another environment than the shell's.
    program = Path(__file__).absolute().parents[1] / "__main__.py"
    words = ["env", f"XDG_CONFIG_HOME={files.config_dir().parent}", sys.executable, str(program), "tunnel"]
    command = shlex.join(_without(r"[\x00-\x1f]", word) for word in words)
    return {
        "ProxyCommand": command.replace("%", "%%") + " '%h'",
        "User": "jovyan",
        "UserKnownHostsFile": _quoted(known_hosts.path()).replace("%", "%%"),
        "StrictHostKeyChecking": "yes",
        "UpdateHostKeys": "no",
        "CheckHostIP": "no",
        "ServerAliveInterval": "30",
    }


def text() -> str:
    return (
        "# Written by `gsharectl ssh-config`, which replaces this file.\n"
        "# A host with an apostrophe is left out, since it would end the quotes around %h.\n"
        f'Host *{SUFFIX} "!*\'*"\n' + "".join(f"    {name} {value}\n" for name, value in options().items())
    )


def install() -> tuple[Path, Path]:
    """Our file, and the person's, which now includes it."""
    own, theirs = files.config_dir() / "ssh_config", Path.home() / ".ssh" / "config"
    # Include takes a pattern, and only some versions of OpenSSH expand % in it.
    include = "Include " + _without(r"[%*?\[]", _quoted(own))
    files.replace(own, text().encode(errors="surrogateescape"))
    lines = theirs.read_bytes().splitlines(keepends=True) if theirs.exists() else []
    others = [line for line in lines if line.strip() != os.fsencode(include)]
    # At the top, because the first value wins, and below a Host line it would hold only for that host.
    wanted = [os.fsencode(include) + b"\n", *others]
    if wanted != lines:
        try:
            files.replace(theirs, b"".join(wanted), stat.S_IMODE(theirs.stat().st_mode) if theirs.exists() else 0o600)
        except OSError as error:
            message = f"Cannot change {theirs}: {error.strerror}. Put this at its top yourself: {include}"
            raise Failure(Exit.THIS_COMPUTER, message) from None
    return own, theirs


def _quoted(path: Path) -> str:
    return '"' + _without(r'[\x00-\x1f"\\]|\$\{', str(path)) + '"'


def _without(pattern: str, path: str) -> str:
    if found := re.search(pattern, path):
        raise Failure(Exit.THIS_COMPUTER, f"OpenSSH cannot be given a path with {found[0]!r} in it: {path}")
    return path
