"""The daemon that starts a run's JupyterLab, records how it is doing, and ends all of its processes."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil

from apps.runtimes.local import daemons, log, processes
from apps.runtimes.local.environment import module_command
from apps.runtimes.local.run_folder import RunFolder, State
from apps.runtimes.local.shutdown import Shutdown

POLL_SECONDS = 0.2
HEARTBEAT_SECONDS = 5
LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # noqa: S104 - nothing is bound here


class Supervisor:
    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._launch = run.read_launch()
        self._state = State(heartbeat_at=time.time())
        self._next_heartbeat = 0.0
        self._terminated = False

    def supervise(self) -> None:
        signal.signal(signal.SIGTERM, self._note_termination)
        processes.adopt_orphans()
        # From here on the run counts as created, so it is never started a second time.
        self._run.write_state(self._state)
        app, recorder = self._start_app()
        try:
            self._watch()
        finally:
            shutdown = Shutdown(self._run, self._find_processes, app_pid=app.pid)
            shutdown.carry_out(grace_seconds=self._launch.grace_seconds, pause=self._pause)
            while self._state.ended_at is None:
                self._pause()
            recorder.join(timeout=1)

    def _start_app(self) -> tuple[subprocess.Popen[bytes], threading.Thread]:
        """Start JupyterLab, and the thread that records its output."""
        read_end, write_end = os.pipe()
        app = subprocess.Popen(  # noqa: S603 - our own module
            module_command("apps.runtimes.local.lab", self._run.path),
            env=os.environ | {processes.RUN_VARIABLE: self._run.run_id},
            stdout=write_end,
            stderr=write_end,
            # If this process is killed, the pipe must not break under kernels that have yet to save.
            pass_fds=[read_end],
            start_new_session=True,
        )
        os.close(write_end)
        self._state.app_pid = app.pid
        recorder = threading.Thread(
            target=log.record,
            args=(os.fdopen(read_end, "rb"), self._run.log),
            kwargs={"secret": os.environ["JUPYTER_TOKEN"]},
            daemon=True,
        )
        recorder.start()
        return app, recorder

    def _watch(self) -> None:
        while self._state.ended_at is None and not self._is_stopping():
            if not self._state.url and (url := self._answering_url()):
                self._state.url = url
                self._save()
            self._pause()

    def _answering_url(self) -> str | None:
        host, port = self._launch.host, self._run.read_port()
        if port is None:
            return None
        connection = HTTPConnection(LOOPBACK_OF_WILDCARD.get(host, host), port, timeout=2)
        with closing(connection), suppress(OSError, HTTPException):
            connection.request("GET", "/api")
            if connection.getresponse().status == HTTPStatus.OK:
                return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
        return None

    def _pause(self) -> None:
        time.sleep(POLL_SECONDS)
        self._reap()
        if time.monotonic() >= self._next_heartbeat:
            self._save()

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                pid, wait_status = child
                if pid == self._state.app_pid and self._state.ended_at is None:
                    self._state.ended_at = time.time()
                    self._state.end_reason = self._explain(os.waitstatus_to_exitcode(wait_status))
                    self._save()

    def _explain(self, exit_code: int) -> str:
        if self._terminated:
            return "The session was told to stop from outside gShare, as happens when the machine shuts down."
        if self._run.stop_requested():
            return "The session was stopped."
        if exit_code == 0:
            return "JupyterLab was shut down from inside the session."
        if exit_code < 0:
            return f"JupyterLab was killed by signal {-exit_code}."
        return f"JupyterLab failed with exit code {exit_code}. The session's log may say why."

    def _save(self) -> None:
        self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        self._state.heartbeat_at = time.time()
        self._state.processes = processes.identify(processes.own_descendants())
        # A full disk must not end the session, in which its owner can make room.
        with suppress(OSError):
            self._run.write_state(self._state)

    def _find_processes(self) -> set[psutil.Process]:
        return processes.own_descendants() | processes.marked(self._run.run_id)

    def _is_stopping(self) -> bool:
        return self._terminated or self._run.stop_requested()

    def _note_termination(self, *_: object) -> None:
        self._terminated = True


if __name__ == "__main__":
    supervisor = Supervisor(RunFolder(Path(sys.argv[1])))
    daemons.detach()
    supervisor.supervise()
