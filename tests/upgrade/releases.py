"""The released versions of gShare, taken from git."""

import subprocess
import sys
from contextlib import contextmanager

import requests

from tests.support import needs
from tests.support.server import CHECKOUT
from tests.support.waiting import wait_for

RELEASES = [
    "38ac4314751bc97f616cc5b9b4be1abe8357b68a",
]
# For a kernel. It prints the port.
SERVE_HOME = """
import http.server, threading
web = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=web.serve_forever, daemon=True).start()
print(web.server_port)
"""


def await_relay(api, session):
    def is_open():
        return requests.post(
            f"{api.url}/sessions/{session['id']}/connect", json={"port": 1}, headers=api.headers, timeout=60
        ).ok

    wait_for(is_open, interval=0.5, what="the sweep to give it a relay")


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
