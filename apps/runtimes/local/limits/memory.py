"""Keeping a run to its memory: choosing the kernel's victim under a cgroup, and doing its work without one."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from psutil import Process

from apps.runtimes.breaches import MIB, Breach, Limit, format_bytes
from apps.runtimes.local.limits.caps import LimitFiles
from apps.runtimes.local.limits.members import Members, is_app, name_of, proc

# In thousandths of the limit, which are added to what a process holds. JupyterLab goes first only if it holds more.
HANDICAP = 500
_READINGS = 2  # A process that ends or unmaps during a reading can have its pages counted twice in it.
_MAPPING = re.compile(rb"^[0-9a-f]+-\S+ \S+ \S+ (\w+):(\w+) .*?^Pss: +(\d+)", re.MULTILINE | re.DOTALL)


def killed_by_kernel(limit: int) -> Breach:
    text = f"A process was stopped, because the run needed more than its {format_bytes(limit)} of memory."
    return Breach(Limit.MEMORY, text, limit // MIB + 1)


class VictimOrder:
    def __init__(self) -> None:
        self._marked: set[Process] = set()

    def look(self, members: Members) -> Iterator[Breach]:
        self._marked &= set(members.living)
        for process in members.living:
            if process not in self._marked and not is_app(process):
                self._marked.add(process)
                with suppress(OSError):  # Children inherit it.
                    own = int(Path("/proc/self/oom_score_adj").read_text())
                    (proc(process) / "oom_score_adj").write_text(str(min(own + HANDICAP, 1000)))
        yield from ()


class MemoryWatch:
    def __init__(self, limit: int, stored: LimitFiles) -> None:
        self._limit = limit
        self._stored = stored

    def look(self, members: Members) -> Iterator[Breach]:
        for _ in range(_READINGS):
            with suppress(OSError):
                if caps := self._stored.read_caps():  # It is raised while the run is parked.
                    self._limit = caps.memory_bytes
            in_files = _own_memory_disks(members)
            files = sum(in_files.values())
            # Resident sizes count shared pages many times, but cost nothing to read.
            if files + sum(members.measure(lambda each: each.memory_info().rss).values()) <= self._limit:
                return
            held = members.measure(partial(_held_bytes, counted_devices=set(in_files)))
            if (used := files + sum(held.values())) <= self._limit:
                return
        apps = set(filter(is_app, held))
        part = f", {format_bytes(files)} of it in files in /dev/shm" if files >= MIB else ""
        why = f"the run used {format_bytes(used)} of memory{part}, and has {format_bytes(self._limit)}."
        if files + sum(held[app] for app in apps) > self._limit:  # Stopping anything less would not do.
            yield Breach(Limit.MEMORY, f"It was stopped, because {why}", used // MIB + 1, ends_run=True)
            members.kill(held)
            return
        victim = max(held.keys() - apps, key=held.__getitem__)
        yield Breach(Limit.MEMORY, f"{name_of(victim)} was stopped, because {why}", used // MIB + 1)
        victims, excess = [], used - self._limit
        for process in sorted(held.keys() - apps, key=held.__getitem__, reverse=True):
            if excess > 0:
                victims.append(process)
                excess -= held[process]
        members.kill(victims)


def _held_bytes(process: Process, counted_devices: set[int]) -> int:
    """Its part of what cannot be given back. A mapped file on a disk, such as a dataset, can."""
    try:
        lines = (proc(process) / "smaps_rollup").read_text().splitlines()[1:]
        kib = {line.split(":")[0]: int(line.split()[1]) for line in lines}
        private, shared = kib["Pss_Anon"] + kib["SwapPss"], kib["Pss_Shmem"]
    except (OSError, KeyError):  # It keeps its map to itself, or this is not Linux.
        return int(process.memory_info().rss)
    if shared and counted_devices:
        for major, minor, size in _MAPPING.findall((proc(process) / "smaps").read_bytes()):
            if os.makedev(int(major, 16), int(minor, 16)) in counted_devices:
                shared -= int(size)
    return (private + max(shared, 0)) * 1024


def _own_memory_disks(members: Members) -> dict[int, int]:
    """What each tmpfs that only the run has holds, by its device."""
    found: dict[int, int] = {}
    with suppress(OSError):
        names = members.measure(lambda process: (proc(process) / "ns/mnt").readlink())
        namespaces = {name: process for process, name in names.items()}
        namespaces.pop(Path("/proc/self/ns/mnt").readlink(), None)
        machines = _memory_disks(Path("/proc/self")) if namespaces else {}
        for process in namespaces.values():
            for point, device in _memory_disks(proc(process)).items():
                with suppress(OSError):
                    path = Path(f"{proc(process)}/root{point}")
                    if device not in machines.values() and path.stat().st_dev == device:
                        disk = os.statvfs(path)
                        found[device] = (disk.f_blocks - disk.f_bfree) * disk.f_frsize
    return found


def _memory_disks(folder: Path) -> dict[str, int]:
    mounts = [
        line.split(" ") for line in os.fsdecode((folder / "mountinfo").read_bytes()).split("\n") if " - tmpfs " in line
    ]
    return {mount[4]: os.makedev(*map(int, mount[2].split(":"))) for mount in mounts}
