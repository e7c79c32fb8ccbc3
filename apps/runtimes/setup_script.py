"""Runs a template's setup command beside JupyterLab, and prints how it ended to the run's log.

This file is sent with the run and runs in JupyterLab's own Python: standard library only, 3.8 or later.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

OWN_FOLDER = ".gshare"
HANDOUTS = f"{OWN_FOLDER}/handouts.json"  # What has been handed out to this workspace.
LOG = f"{OWN_FOLDER}/setup.log"
DONE = f"{OWN_FOLDER}/setup-done"
ENDED = "gShare: The setup command ended: "  # Followed by JSON.
FILES_SECONDS = 10 * 60
TIME_LIMIT_SECONDS = 30 * 60
_TAIL_BYTES = 2000


def main(command: str, digest: str, edition: int) -> None:
    """`edition` is that of the starter files, which the command may need."""
    if os.fork():  # So that JupyterLab neither waits for it nor has to collect it.
        return
    os.chdir(Path.home())
    try:
        exit_code, output = (0, "") if _read(DONE) == digest else _run(command, digest, edition)
    except OSError as error:
        exit_code, output = 1, f"It could not be run: {error}."
    os.write(2, f"\n{ENDED}{json.dumps({'exit_code': exit_code, 'output': output})}\n".encode())


def _run(command: str, digest: str, edition: int) -> tuple[int, str]:
    deadline = time.monotonic() + FILES_SECONDS
    while _edition() < edition:
        if time.monotonic() > deadline:
            return 1, "It was not run, because the starter files did not arrive."
        time.sleep(0.3)
    Path(OWN_FOLDER).mkdir(exist_ok=True)
    with Path(LOG).open("w+b") as log:
        shell = [shutil.which("bash") or "/bin/sh", "-e", "-c", command]
        process = subprocess.Popen(  # noqa: S603 - running it is the point
            shell, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        try:
            exit_code, last_words = process.wait(TIME_LIMIT_SECONDS), ""
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            exit_code, last_words = 124, f"\nIt was stopped after {TIME_LIMIT_SECONDS // 60} minutes."
        tail = os.pread(log.fileno(), _TAIL_BYTES, max(os.fstat(log.fileno()).st_size - _TAIL_BYTES, 0))
    if exit_code:
        return exit_code, tail.decode(errors="replace") + last_words
    Path(DONE).write_text(digest)
    return 0, ""


def _edition() -> int:
    with suppress(ValueError, LookupError, TypeError):
        return int(json.loads(_read(HANDOUTS))["edition"])
    return 0


def _read(path: str) -> str:
    with suppress(OSError, ValueError):
        return Path(path).read_text()
    return ""
