"""A virtual environment in the workspace, so that what a person installs is theirs and outlives the run.

It borrows the server's packages, or those of an environment that an admin offers, which makes it instant to create.
The person's own come first, and pip changes nothing outside the environment it runs in.

This file also runs in such an environment's Python: standard library only, 3.8 or later.
"""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

VERSION = sysconfig.get_python_version()
ROOM_NEEDED_BYTES = 2**20
SET_UP_SECONDS = 120

# The server's scripts of these names would run, and install, in the server's environment.
COMMAND_MODULES = {
    "pip": "pip",
    "pip3": "pip",
    f"pip{VERSION}": "pip",
    "ipython": "IPython",
    "ipython3": "IPython",
}


def prepare(home: Path, *, lender: str = "") -> Path:
    """Create the environment or bring it up to date with this Python's, and return its folder."""
    # One for each version of Python and each lender, since compiled packages do not carry over.
    prefix = home / ".gshare" / "-".join(filter(None, [f"python{VERSION}", lender]))
    # On a full disk, rewriting it would only empty its files. The last run's will do to make room with.
    if shutil.disk_usage(home).free >= ROOM_NEEDED_BYTES:
        try:
            _write(prefix, with_path_files=bool(lender))
        except (OSError, ValueError, subprocess.SubprocessError) as error:  # The person has to get in to mend it.
            print(f"gShare: your own Python could not be set up in {prefix}: {error}", file=sys.stderr)  # noqa: T201
    return prefix


def prepare_from(environment: Path, home: Path) -> Path:
    command: list[str | Path] = [environment / "bin" / "python", "-I", Path(__file__), home, environment.name]
    return Path(os.fsdecode(subprocess.check_output(command)).splitlines()[-1])  # noqa: S603 - this file


def _write(prefix: Path, *, with_path_files: bool) -> None:
    scripts = prefix / "bin"
    for name in ("python", "python3", f"python{VERSION}"):
        (scripts / name).unlink(missing_ok=True)  # The interpreter may have moved since the last run.
    venv.create(prefix, symlinks=True)

    packages = prefix / "lib" / f"python{VERSION}" / "site-packages"
    borrowed = [entry for entry in sys.path if Path(entry).name in {"site-packages", "dist-packages"}]
    if with_path_files:  # The server's would lead to gShare's own code.
        borrowed = [f"import site; site.addsitedir({entry!r})" for entry in borrowed]
    (packages / "gshare-server.pth").write_text("".join(f"{entry}\n" for entry in borrowed))

    if not importlib.util.find_spec("pip") and not (packages / "pip").exists():
        # A server installed by uv or pipx has no pip to lend. Without one the session is still of use.
        subprocess.run([scripts / "python", "-I", "-m", "ensurepip"], check=False, timeout=SET_UP_SECONDS)  # noqa: S603
    for command, module in COMMAND_MODULES.items():
        script = scripts / command
        script.write_text(f'#!/bin/sh\nexec "$(dirname "$0")/python" -m {module} "$@"\n')
        script.chmod(0o755)


if __name__ == "__main__":
    print(prepare(Path(sys.argv[1]), lender=sys.argv[2]))  # noqa: T201
