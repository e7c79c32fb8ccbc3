"""The daemon that starts a run's JupyterLab or job, records how it is doing, and ends all of its processes."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil

from apps.runtimes import jobs
from apps.runtimes.local import daemons, job_output, log, processes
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
        app = self._start_app()
        try:
            self._watch()
        finally:
            shutdown = Shutdown(self._run, self._find_processes, app_pid=None if self._launch.job else app.pid)
            shutdown.carry_out(grace_seconds=self._launch.grace_seconds, pause=self._pause)
            while self._state.ended_at is None:
                self._pause()
            self._recorder.join(timeout=1)

    def _start_app(self) -> subprocess.Popen[bytes]:
        """Start JupyterLab or the job, and the thread that records its output."""
        read_end, write_end = os.pipe()
        app = subprocess.Popen(  # noqa: S603 - our own module
            module_command(f"apps.runtimes.local.{'job' if self._launch.job else 'lab'}", self._run.path),
            env=os.environ | {processes.RUN_VARIABLE: self._run.run_id},
            stdout=write_end,
            stderr=write_end,
            # If this process is killed, the pipe must not break under kernels that have yet to save.
            pass_fds=[read_end],
            start_new_session=True,
        )
        os.close(write_end)
        self._state.app_pid = app.pid
        output = os.fdopen(read_end, "rb")
        if self._launch.job:
            record = partial(job_output.record, output, self._run.job_output)
            self._state.started_at = time.time()
            self._save()
        else:
            record = partial(log.record, output, self._run.log, secret=os.environ["JUPYTER_TOKEN"])
        self._recorder = threading.Thread(target=record, daemon=True)
        self._recorder.start()
        return app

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
                    self._note_end(os.waitstatus_to_exitcode(wait_status))

    def _note_end(self, exit_code: int) -> None:
        self._state.ended_at = time.time()
        if self._launch.job and not self._is_stopping():
            self._state.exit_code = exit_code if exit_code >= 0 else 128 - exit_code  # As a shell reports a signal.
            self._state.end_reason = jobs.why_exited(self._state.exit_code)
            self._recorder.join(timeout=1)  # Whoever sees the end will read the log at once.
        else:
            self._state.end_reason = self._explain(exit_code)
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
