"""Ending a run's processes in an order that lets each of them save.

Signalling all at once would not: JupyterLab kills its kernels when it is terminated, and a job is hung up on
as soon as the shell or the kernel that holds its terminal exits.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from signal import SIGCONT, SIGHUP, SIGKILL, SIGTERM

from psutil import Process

from apps.runtimes.local import processes
from apps.runtimes.local.run_folder import RunFolder

SHELLS = frozenset({"bash", "csh", "dash", "fish", "ksh", "sh", "tcsh", "zsh"})


class Shutdown:
    def __init__(
        self, run: RunFolder, find: Callable[[], set[Process]], *, app_pid: int | None, init_pid: int | None = None
    ) -> None:
        self._run = run
        self._find = find
        self._app_pid = app_pid
        self._init_pid = init_pid
        self._known: set[Process] = set()
        self._asked: set[Process] = set()
        self._asked_later: set[Process] = set()

    def carry_out(self, *, grace_seconds: int, pause: Callable[[], None]) -> None:
        """Return once no process is left, calling `pause` between looks."""
        deadline = time.monotonic() + grace_seconds
        for _ in self._ask_in_turn():
            if time.monotonic() >= deadline or self._run.kill_requested():
                break
            pause()
        while remaining := self._remaining():
            processes.send(remaining, SIGKILL)
            pause()

    def _ask_in_turn(self) -> Iterator[None]:
        """Yield for as long as there is something to wait for."""
        everyone = self._all_but_app()
        jobs = everyone - processes.select(everyone, _is_interactive_shell)
        asked_first = jobs - _terminal_holders(jobs)
        self._asked_later = everyone - asked_first
        self._ask(asked_first)
        while processes.select(self._still_saving(), processes.has_terminal):
            yield

        self._ask(self._all_but_app())
        while self._still_saving():
            yield

        while remaining := self._remaining():
            self._ask(remaining)
            yield

    def _ask(self, candidates: set[Process]) -> None:
        # Only once each, since a second signal would interrupt the handler of the first.
        # A sandbox's process 1 has nothing to save, and exits after the last of the others.
        new = {process for process in candidates - self._still_saving() if process.pid != self._init_pid}
        self._asked |= new
        shells = processes.select(new, _is_interactive_shell)
        processes.send(shells, SIGHUP)  # They ignore SIGTERM.
        # Parents first, or a script could see its child end, and exit before its own handler has run.
        oldest_first = sorted(new - shells, key=lambda process: process.pid)
        processes.send(oldest_first, SIGTERM, SIGCONT)  # A job suspended with Ctrl-Z has to wake to save.

    def _still_saving(self) -> set[Process]:
        # What a process starts once it has been asked, such as tar, is part of how it saves.
        # What JupyterLab starts is a kernel in place of one that has just ended.
        savers = {process for process in self._asked if process.pid != self._app_pid}
        self._asked |= processes.with_descendants(savers) - self._asked_later
        self._asked = processes.alive(self._asked)
        return self._asked

    def _remaining(self) -> set[Process]:
        self._known = processes.with_descendants(self._known | self._still_saving() | self._find())
        return self._known

    def _all_but_app(self) -> set[Process]:
        return {process for process in self._remaining() if process.pid != self._app_pid}


def _is_interactive_shell(process: Process) -> bool:
    has_no_script = all(argument.startswith("-") for argument in process.cmdline()[1:])
    return process.name() in SHELLS and has_no_script and processes.has_terminal(process)


def _terminal_holders(jobs: set[Process]) -> set[Process]:
    """The jobs whose exit would hang up on another, such as tmux, or a kernel during `!python train.py`."""
    holder_pids = set()
    for job in processes.select(jobs, processes.has_terminal):
        with suppress(*processes.OUT_OF_REACH):
            leader = Process(os.getsid(job.pid))
            holder_pids.add(leader.ppid())
            if leader != job and leader.name() in SHELLS:
                holder_pids.add(leader.pid)
    return {job for job in jobs if job.pid in holder_pids}
