"""A virtual environment in the workspace, so that what a person installs is theirs and outlives the run.

It borrows the server's packages, which makes it instant to create. The person's own come first, and pip
changes nothing outside the environment it runs in.
"""

import importlib.util
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

VERSION = sysconfig.get_python_version()
ROOM_NEEDED_BYTES = 2**20

# The server's scripts of these names would run, and install, in the server's environment.
COMMAND_MODULES = {
    "pip": "pip",
    "pip3": "pip",
    f"pip{VERSION}": "pip",
    "ipython": "IPython",
    "ipython3": "IPython",
}


def prepare(home: Path) -> Path:
    """Create the environment or bring it up to date with the server's, and return its folder."""
    # One for each version of Python, since compiled packages do not carry over.
    prefix = home / ".gshare" / f"python{VERSION}"
    # On a full disk, rewriting it would only empty its files. The last run's will do to make room with.
    if shutil.disk_usage(home).free >= ROOM_NEEDED_BYTES:
        _write(prefix)
    return prefix


def _write(prefix: Path) -> None:
    scripts = prefix / "bin"
    for name in ("python", "python3", f"python{VERSION}"):
        (scripts / name).unlink(missing_ok=True)  # The interpreter may have moved since the last run.
    venv.create(prefix, symlinks=True)

    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(prefix)}))
    borrowed = [entry for entry in sys.path if Path(entry).name in {"site-packages", "dist-packages"}]
    (packages / "gshare-server.pth").write_text("".join(f"{entry}\n" for entry in borrowed))

    if not importlib.util.find_spec("pip") and not (packages / "pip").exists():
        # A server installed by uv or pipx has no pip to lend. Without one the session is still of use.
        subprocess.run([scripts / "python", "-I", "-m", "ensurepip"], check=False)  # noqa: S603
    for command, module in COMMAND_MODULES.items():
        script = scripts / command
        script.write_text(f'#!/bin/sh\nexec "$(dirname "$0")/python" -m {module} "$@"\n')
        script.chmod(0o755)
