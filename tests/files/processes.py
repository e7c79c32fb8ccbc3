import os
from contextlib import suppress
from pathlib import Path

import psutil

from apps.runtimes.files import program


def file_server_at(socket_file):
    """The innermost process that holds it, which is the server and not its sandbox."""
    holders = []
    for process in psutil.process_iter(["cmdline"]):
        if program.PYTHON_ARGUMENTS[-1] in (process.info["cmdline"] or ()):
            with suppress(OSError):  # Another test's has just ended.
                held = map(os.path.realpath, Path(f"/proc/{process.pid}/fd").iterdir())
                holders += [process] if str(socket_file) in held else []
    return max(holders, key=lambda process: len(process.parents()))
