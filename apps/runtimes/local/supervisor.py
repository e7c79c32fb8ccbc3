"""The daemon that starts a run's JupyterLab or job, records how it is doing, and ends all of its processes."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from apps.runtimes import jobs
from apps.runtimes.local import daemons, job_output, log, processes, readiness
from apps.runtimes.local.environment import module_command
from apps.runtimes.local.limits.keeper import Keeper
from apps.runtimes.local.run_folder import MOST_RECORDED_PROCESSES, RunFolder, State
from apps.runtimes.local.sandbox.confined import Confined
from apps.runtimes.local.sandbox.process import NotSetUp
from apps.runtimes.local.shutdown import Shutdown

POLL_SECONDS = 0.2
HEARTBEAT_SECONDS = 5
MOVED = "gShare's data folder was moved or deleted while it ran."
NO_SANDBOX = "Its sandbox could not be set up. Its log may say why."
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
        self._sandbox: Confined | None = None

    def supervise(self) -> None:
        signal.signal(signal.SIGTERM, self._note_termination)
        self._limits = Keeper(self._given.path)
        processes.adopt_orphans()
        # From here on the run counts as created, so it is never started a second time.
        self._run.write_state(self._state)
        self._start_app()
        try:
            self._watch()
        finally:
            self._reap()
            self._is_shutting_down = True
            if self._own_reason == MOVED and self._state.ended_at is None:
                self._state.end_reason = MOVED  # At once, so that a restore lists it even while it saves.
                self._save()
            app_pid = None if self._launch.job else self._state.app_pid
            shutdown = Shutdown(self._run, self._find_processes, app_pid=app_pid, init_pid=self._state.init_pid)
            shutdown.carry_out(grace_seconds=self._launch.grace_seconds, pause=self._pause)
            while self._state.ended_at is None:
                self._pause()
            self._recorder.join(timeout=1)
            if self._sandbox:
                self._sandbox.close()
            self._limits.close()
            # Without its end on record, a job that has finished would count as cut short, and might run again.
            while not self._is_saved and self._run.is_whole():
                self._pause()

    def _start_app(self) -> None:
        """Start JupyterLab or the job, and the thread that records its output."""
        read_end, write_end = os.pipe()
        module = f"apps.runtimes.local.{'job' if self._launch.job else 'lab'}"
        env = os.environ | {processes.RUN_VARIABLE: self._given.run_id}
        # If this process is killed, the pipe must not break under kernels that have yet to save.
        if self._run.sandbox_plan.exists():
            self._sandbox = Confined(
                self._run,
                self._given.run_id,
                module,
                env=env,
                output=write_end,
                keep=read_end,
                wrap=self._limits.command,
            )
            self._child = self._sandbox.outer
        else:
            self._child = subprocess.Popen(  # noqa: S603 - our own module
                self._limits.command(module_command(module, self._given.path)),
                env=env,
                stdout=write_end,
                stderr=write_end,
                pass_fds=[read_end],
                start_new_session=True,
            )
            self._state.app_pid = self._child.pid
        os.close(write_end)
        output = os.fdopen(read_end, "rb")
        if self._launch.job:
            record = partial(self._job_output.record, output)
        else:
            record = partial(log.record, output, self._run.log, secret=os.environ["JUPYTER_TOKEN"])
        self._recorder = threading.Thread(target=record, daemon=True)
        self._recorder.start()
        if self._sandbox and not self._set_up(self._sandbox):
            return
        if self._launch.job:
            self._state.started_at = time.time()
        self._save()  # A sandbox is on record before anything of the person's runs in it.
        if self._sandbox:
            self._sandbox.release()

    def _set_up(self, sandbox: Confined) -> bool:
        try:
            sandbox.wait_until_set_up()
        except NotSetUp:
            self._own_reason = NO_SANDBOX
            processes.send(processes.own_descendants(), signal.SIGKILL)
            self._recorder.join(timeout=1)
            return False
        self._state.app_pid, self._state.init_pid = sandbox.app_pid, sandbox.init.pid
        self._state.notice = sandbox.connect()
        return True

    def _watch(self) -> None:
        while self._state.ended_at is None and not self._is_stopping():
            if not self._state.url and (url := self._answering_url()):
                self._state.url = url
                self._save()
            self._pause()

    def _answering_url(self) -> str | None:
        if self._sandbox:
            port = self._sandbox.app_port
        elif (port := self._run.read_port()) and not readiness.answers(port, self._launch.base_path):
            port = None
        return f"http://127.0.0.1:{port}{self._launch.base_path}" if port else None

    def _pause(self) -> None:
        time.sleep(POLL_SECONDS)
        self._reap()
        self._log_breaches()
        self._job_output.write()
        if self._sandbox and self._state.init_pid:
            self._sandbox.listen()
            if time.monotonic() >= self._next_heartbeat:
                self._state.notice = self._sandbox.connect()
        if time.monotonic() >= self._next_heartbeat or not self._is_saved:
            self._save()

    def _log_breaches(self) -> None:
        if news := self._limits.news():
            if self._launch.job:
                self._job_output.write(news)
            else:
                log.add(self._run.log, news)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                pid, wait_status = child
                if pid == self._child.pid and self._state.ended_at is None:
                    self._note_end(os.waitstatus_to_exitcode(wait_status))
                elif self._sandbox and self._state.init_pid:
                    self._sandbox.way_out.note_exit(pid)

    def _note_end(self, exit_code: int) -> None:
        self._state.ended_at = time.time()
        if self._launch.job and self._ended_by_itself(exit_code):
            self._state.exit_code = exit_code if exit_code >= 0 else 128 - exit_code  # As a shell reports a signal.
            self._state.end_reason = jobs.why_exited(self._state.exit_code)
            self._recorder.join(timeout=1)  # Whoever sees the end will read the log at once.
        else:
            self._state.end_reason = self._explain(exit_code)
            self._state.timed_out = self._own_reason == TIMED_OUT
        self._log_breaches()
        self._state.unwritten_output = self._job_output.give_up()
        self._save()

    def _ended_by_itself(self, exit_code: int) -> bool:
        """A stop that was asked for, but had not begun, takes nothing from a job that has finished."""
        if self._own_reason == NO_SANDBOX:
            return False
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
        if exit_code < 0 or (self._sandbox and exit_code > 128):  # bubblewrap reports a signal as a shell does.
            return f"JupyterLab was killed by signal {abs(exit_code) % 128}."
        return f"JupyterLab failed with exit code {exit_code}. The session's log may say why."

    def _save(self) -> None:
        self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        self._state.heartbeat_at = time.time()
        # Whoever knows a sandbox's process 1 can find the others.
        known = [self._sandbox.init] if self._sandbox and self._state.init_pid else processes.own_descendants()
        self._state.processes = processes.identify(known)[:MOST_RECORDED_PROCESSES]
        try:
            self._run.write_state(self._state, is_durable=self._state.ended_at is not None)
        except OSError:
            self._is_saved = False  # A file system that copies on write needs room even for this. It is tried again.
        else:
            self._is_saved = True

    def _find_processes(self) -> set[psutil.Process]:
        if self._sandbox and self._state.init_pid:
            return processes.with_descendants([self._sandbox.init])
        return processes.own_descendants() | processes.marked(self._given.run_id)

    def _is_stopping(self) -> bool:
        if self._terminated or self._run.stop_requested():
            return True
        self._own_reason = self._own_reason or self._reason_to_stop()
        return bool(self._own_reason)

    def _reason_to_stop(self) -> str:
        if not self._given.is_whole():
            return MOVED  # Its home is no longer where it was told, so what it wrote there would be lost.
        if self._limits.reason_to_stop:
            return self._limits.reason_to_stop
        limit = self._run.read_time_limit()
        return TIMED_OUT if limit is not None and time.monotonic() - self._began >= limit else ""

    def _note_termination(self, *_: object) -> None:
        self._terminated = True


if __name__ == "__main__":
    supervisor = Supervisor(RunFolder(Path(sys.argv[1])))
    daemons.detach()
    supervisor.supervise()
