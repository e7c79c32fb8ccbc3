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
from apps.runtimes.local.run_folder import MOST_RECORDED_PROCESSES, RunFolder, State
from apps.runtimes.local.shutdown import Shutdown

POLL_SECONDS = 0.2
HEARTBEAT_SECONDS = 5
MOVED = "gShare's data folder was moved or deleted while it ran."
TIMED_OUT = "It reached its maximum runtime."


class Supervisor:
    def __init__(self, run: RunFolder) -> None:
        self._given = run
        # By way of the working folder, its end is recorded even if the data folder has been moved.
        os.chdir(run.path)
        self._run = RunFolder(Path())
        self._launch = run.read_launch()
        self._job_output = job_output.Recorder(self._run.job_output)
        self._began = time.monotonic()
        self._state = State(heartbeat_at=time.time())
        self._next_heartbeat = 0.0
        self._terminated = False
        self._own_reason = ""
        self._is_saved = True
        self._is_shutting_down = False

    def supervise(self) -> None:
        signal.signal(signal.SIGTERM, self._note_termination)
        processes.adopt_orphans()
        # From here on the run counts as created, so it is never started a second time.
        self._run.write_state(self._state)
        app = self._start_app()
        try:
            self._watch()
        finally:
            self._reap()
            self._is_shutting_down = True
            if self._own_reason == MOVED and self._state.ended_at is None:
                self._state.end_reason = MOVED  # At once, so that a restore lists it even while it saves.
                self._save()
            shutdown = Shutdown(self._run, self._find_processes, app_pid=None if self._launch.job else app.pid)
            shutdown.carry_out(grace_seconds=self._launch.grace_seconds, pause=self._pause)
            while self._state.ended_at is None:
                self._pause()
            self._recorder.join(timeout=1)
            # Without its end on record, a job that has finished would count as cut short, and might run again.
            while not self._is_saved and self._run.is_whole():
                self._pause()

    def _start_app(self) -> subprocess.Popen[bytes]:
        """Start JupyterLab or the job, and the thread that records its output."""
        read_end, write_end = os.pipe()
        app = subprocess.Popen(  # noqa: S603 - our own module
            module_command(f"apps.runtimes.local.{'job' if self._launch.job else 'lab'}", self._given.path),
            env=os.environ | {processes.RUN_VARIABLE: self._given.run_id},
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
            record = partial(self._job_output.record, output)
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
        base_path, port = self._launch.base_path, self._run.read_port()
        if port is None:
            return None
        connection = HTTPConnection("127.0.0.1", port, timeout=2)
        with closing(connection), suppress(OSError, HTTPException):
            connection.request("GET", f"{base_path}api")
            if connection.getresponse().status == HTTPStatus.OK:
                return f"http://127.0.0.1:{port}{base_path}"
        return None

    def _pause(self) -> None:
        time.sleep(POLL_SECONDS)
        self._reap()
        self._job_output.write()
        if time.monotonic() >= self._next_heartbeat or not self._is_saved:
            self._save()

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                pid, wait_status = child
                if pid == self._state.app_pid and self._state.ended_at is None:
                    self._note_end(os.waitstatus_to_exitcode(wait_status))

    def _note_end(self, exit_code: int) -> None:
        self._state.ended_at = time.time()
        if self._launch.job and self._ended_by_itself(exit_code):
            self._state.exit_code = exit_code if exit_code >= 0 else 128 - exit_code  # As a shell reports a signal.
            self._state.end_reason = jobs.why_exited(self._state.exit_code)
            self._recorder.join(timeout=1)  # Whoever sees the end will read the log at once.
        else:
            self._state.end_reason = self._explain(exit_code)
            self._state.timed_out = self._own_reason == TIMED_OUT
        self._state.unwritten_output = self._job_output.give_up()
        self._save()

    def _ended_by_itself(self, exit_code: int) -> bool:
        """A stop that was asked for, but had not begun, takes nothing from a job that has finished."""
        return not (self._is_shutting_down or self._terminated) and (exit_code == 0 or self._given.is_whole())

    def _explain(self, exit_code: int) -> str:
        if self._own_reason or not self._given.is_whole():
            return self._own_reason or MOVED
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
        self._state.processes = processes.identify(processes.own_descendants())[:MOST_RECORDED_PROCESSES]
        try:
            self._run.write_state(self._state, is_durable=self._state.ended_at is not None)
        except OSError:
            self._is_saved = False  # A file system that copies on write needs room even for this. It is tried again.
        else:
            self._is_saved = True

    def _find_processes(self) -> set[psutil.Process]:
        return processes.own_descendants() | processes.marked(self._given.run_id)

    def _is_stopping(self) -> bool:
        if self._terminated or self._run.stop_requested():
            return True
        self._own_reason = self._reason_to_stop()
        return bool(self._own_reason)

    def _reason_to_stop(self) -> str:
        if not self._given.is_whole():
            return MOVED  # Its home is no longer where it was told, so what it wrote there would be lost.
        limit = self._run.read_time_limit()
        return TIMED_OUT if limit is not None and time.monotonic() - self._began >= limit else ""

    def _note_termination(self, *_: object) -> None:
        self._terminated = True


if __name__ == "__main__":
    supervisor = Supervisor(RunFolder(Path(sys.argv[1])))
    daemons.detach()
    supervisor.supervise()
