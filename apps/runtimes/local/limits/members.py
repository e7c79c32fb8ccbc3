"""A run's processes, as seen from outside it: the descendants of its supervisor."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP
from typing import TypeVar

import psutil
from psutil import Process

from apps.runtimes.local import processes

_FORGET_SECONDS = 10  # An outsider's id may pass to a member between two looks.
_HELPERS = frozenset({"bwrap", "slirp4netns"})
_FIRST_PID_NAMESPACE = "pid:[4026531836]"  # The kernel fixes its number.

_Figure = TypeVar("_Figure")


class Members:
    """It reads only the processes that are new since its last look, so that looking often is cheap."""

    def __init__(self, supervisor_pid: int) -> None:
        self._supervisor_pid = supervisor_pid
        self._by_pid: dict[int, Process] = {}  # Parents come before their children.
        self._outsiders: set[int] = set()
        self._forget_at = 0.0
        self._killed: set[Process] = set()
        self._held: list[Process] = []

    def look(self) -> None:
        pids = set(psutil.pids())
        if time.monotonic() > self._forget_at:
            self._outsiders, self._forget_at = set(), time.monotonic() + _FORGET_SECONDS
        self._outsiders &= pids
        self._by_pid = {pid: each for pid, each in self._by_pid.items() if pid in pids and each.is_running()}
        self._killed &= set(self._by_pid.values())
        new: dict[int, tuple[Process, int]] = {}
        for pid in pids - self._outsiders - self._by_pid.keys():
            with suppress(*processes.OUT_OF_REACH):
                new[pid] = (process := Process(pid), process.ppid())
        while born := [pid for pid, (_, parent) in new.items() if parent in self._by_pid or self._is_top(parent)]:
            self._by_pid |= {pid: new.pop(pid)[0] for pid in born}
        # One whose parent came or went during this look is looked at again.
        while known := [pid for pid, (_, parent) in new.items() if not parent or parent in self._outsiders]:
            self._outsiders.update(known)
            new = {pid: each for pid, each in new.items() if pid not in self._outsiders}

    @property
    def living(self) -> list[Process]:
        return [process for process in self._by_pid.values() if process not in self._killed]

    def measure(self, figure: Callable[[Process], _Figure]) -> dict[Process, _Figure]:
        found = {}
        for process in self.living:
            with suppress(OSError, psutil.Error):
                found[process] = figure(process)
        return found

    def kill(self, victims: Iterable[Process]) -> None:
        """They no longer count, although a large process takes a while to give its memory back."""
        self._killed.update(victims := list(victims))
        processes.send(victims, SIGKILL)

    def hold(self) -> None:
        # Parents first and, in `release`, last: a shell that saw its command stop would put it in the background.
        statuses = self.measure(Process.status)
        running = [each for each, status in statuses.items() if status != psutil.STATUS_STOPPED]
        self._held += (running := [each for each in running if each not in self._held])
        processes.send(running, SIGSTOP)

    def release(self) -> None:
        processes.send(reversed(self._held), SIGCONT)
        self._held = []

    def _is_top(self, pid: int) -> bool:
        return pid == self._supervisor_pid


def is_app(process: Process) -> bool:
    """JupyterLab, the relay or a part of the sandbox. Passing for one only puts a process later in line."""
    with suppress(*processes.OUT_OF_REACH):
        return process.name() in _HELPERS or any(word.startswith("apps.runtimes.") for word in process.cmdline())
    return False


def name_of(process: Process) -> str:
    """A process chooses its name, and this goes into logs and notifications."""
    with suppress(*processes.OUT_OF_REACH):
        return "The process “{}”".format(re.sub(r"[^\w.+:-]", "?", process.name()[:30], flags=re.ASCII))
    return "A process"


def proc(process: Process) -> Path:
    return Path("/proc", str(process.pid))


def has_own_pids() -> bool:
    with suppress(OSError):
        return Path("/proc/self/ns/pid").readlink().name != _FIRST_PID_NAMESPACE
    return False
