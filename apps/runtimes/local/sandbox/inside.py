"""The first code in a run's sandbox. It waits for the supervisor's word, and then becomes JupyterLab or the job."""

import json
import os
import runpy
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from apps.runtimes import activity
from apps.runtimes.local import readiness, relay, relocation
from apps.runtimes.local.environment import SANDBOX_VARIABLE
from apps.runtimes.local.run_folder import Launch, RunFolder
from apps.runtimes.local.sandbox import gate
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS

POLL_SECONDS = 0.03


def enter(run: RunFolder) -> None:
    supervisor = socket.socket(fileno=os.dup(0))
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    supervisor.send(gate.HERE)
    if supervisor.recv(gate.MAX_MESSAGE_BYTES) != gate.GO:
        sys.exit(1)

    given = json.loads(os.environ.pop(SANDBOX_VARIABLE))
    run.furnish(Launch(**given["launch"]))
    if relocation.carry_out(relocation.Move(**given["move"])):
        supervisor.send(gate.SETTLED)
    relay_listener, activity_listener = (socket.socket(fileno=number) for number in given["listeners"])
    relay.inherit(
        relay_listener,
        {activity_listener: _answer_about_activity, supervisor: partial(_say_when_app_answers, run)},
    )


def _say_when_app_answers(run: RunFolder, supervisor: socket.socket) -> None:
    launch = run.read_launch()
    if not launch.job:
        while not ((port := run.read_port()) and readiness.answers(port, launch.base_path)):
            time.sleep(POLL_SECONDS)
        with suppress(OSError):
            supervisor.send(gate.ANSWERS + str(port).encode())


def _answer_about_activity(listener: socket.socket) -> None:
    """Only from here can its terminals and its JupyterLab be seen."""
    while True:
        try:
            with listener.accept()[0] as asker:
                subprocess.run(  # noqa: S603 - our own script
                    [sys.executable, *activity.PYTHON_ARGUMENTS],
                    stdin=asker.fileno(),
                    stdout=asker.fileno(),
                    env={},
                    timeout=REQUEST_TIMEOUT_SECONDS,
                )
        except (OSError, subprocess.SubprocessError):  # The run is out of files or processes, which may pass.
            time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    module = sys.argv.pop(1)
    enter(RunFolder(Path(sys.argv[1])))
    runpy.run_module(module, run_name="__main__")
