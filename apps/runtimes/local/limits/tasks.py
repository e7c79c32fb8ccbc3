"""Keeping a run to its number of processes and its CPU weight, without a cgroup."""

import math
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from psutil import Process

from apps.runtimes.breaches import Breach, Limit
from apps.runtimes.local.limits.members import Members, is_app, name_of, proc

_SAMPLE_SECONDS = 1
_GREEDY_SAMPLES = 3
_WEIGHT_PER_STEP = 1.25  # The scheduler's own.
_MOST_STEPS = 10  # Only root can undo them.


def refused_by_kernel(limit: int) -> Breach:
    return Breach(Limit.PROCESSES, f"A process or thread could not start, because {_the_rule(limit)}")


def _the_rule(limit: int) -> str:
    return f"a run of any size may have at most {limit:,} processes and threads. Use fewer workers."


class TaskWatch:
    def __init__(self, limit: int) -> None:
        self._limit = limit

    def look(self, members: Members) -> Iterator[Breach]:
        if sum(members.measure(Process.num_threads).values()) <= self._limit:
            return
        members.hold()  # Or they would multiply faster than they are found.
        members.look()
        members.hold()
        # By what they run, since a process can leave its parent and its group.
        families: dict[tuple[str, ...], dict[Process, int]] = defaultdict(dict)
        for process, (command, threads) in members.measure(lambda p: (p.cmdline(), p.num_threads())).items():
            families[tuple(command)][process] = threads
        excess = sum(sum(family.values()) for family in families.values()) - self._limit
        ranked = sorted(families.values(), key=self._blame, reverse=True)
        victims: list[Process] = []
        for family in ranked:
            if excess > 0:
                victims += family
                excess -= sum(family.values())
        if victims:
            yield Breach(Limit.PROCESSES, f"{name_of(victims[0])} was stopped, because {_the_rule(self._limit)}")
            members.kill(victims)
        members.release()

    def _blame(self, family: dict[Process, int]) -> int:
        return sum(family.values()) + (0 if all(map(is_app, family)) else self._limit // 2)


class CpuWatch:
    """On a busy machine, it lowers the priority of a run's busy threads until together they weigh as its CPUs do."""

    def __init__(self, cpu_millis: int) -> None:
        self._cpus = cpu_millis / 1000
        self._due = 0.0
        self._greedy_samples = 0

    def look(self, members: Members) -> Iterator[Breach]:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _SAMPLE_SECONDS
            busy = [each for found in members.measure(_busy_threads).values() for each in found] if _is_busy() else []
            self._greedy_samples = self._greedy_samples + 1 if len(busy) > self._cpus else 0
            if self._greedy_samples >= _GREEDY_SAMPLES:
                steps = min(round(math.log(len(busy) / self._cpus, _WEIGHT_PER_STEP)), _MOST_STEPS)
                niceness = os.getpriority(os.PRIO_PROCESS, 0) + steps
                for thread in busy:
                    with suppress(OSError):
                        os.setpriority(os.PRIO_PROCESS, thread, max(niceness, os.getpriority(os.PRIO_PROCESS, thread)))
        yield from ()


def _is_busy() -> bool:
    with suppress(OSError):
        others = int(Path("/proc/loadavg").read_text().split()[3].split("/")[0]) - 1
        return others > (os.cpu_count() or 1)
    return False


def _busy_threads(process: Process) -> list[int]:
    busy = []
    for thread in () if is_app(process) else (proc(process) / "task").iterdir():
        with suppress(OSError):
            if (thread / "stat").read_bytes().rpartition(b") ")[2].startswith(b"R"):
                busy.append(int(thread.name))
    return busy
