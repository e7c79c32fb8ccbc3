"""The released versions of gShare, taken from git."""

import subprocess
import sys
from contextlib import contextmanager

from tests.support import needs
from tests.support.server import CHECKOUT

RELEASES = [
    "38ac4314751bc97f616cc5b9b4be1abe8357b68a",
]


def export(commit, folder):
    archive = subprocess.run([needs.program("git"), "archive", commit], cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        needs.missing(f"this checkout lacks the released commit {commit}; try `git fetch --unshallow`")
    folder.mkdir()
    subprocess.run([needs.program("tar"), "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@contextmanager
def running_code_of(release, server):
    """Python looks beside manage.py first, so none of the present code is loaded."""
    present = server.command
    server.command = [sys.executable, str(release / "manage.py")]
    try:
        yield
    finally:
        server.kill()
        server.command = present
