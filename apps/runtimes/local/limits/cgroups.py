"""A run's cgroups, made below the one that its supervisor is in. The supervisor stays outside their limits."""

import errno
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from apps.runtimes.local.limits.caps import Caps

MEMORY, PIDS, CPU = CONTROLLERS = ("memory", "pids", "cpu")
PREFIX = "gshare-"
_V2 = ""  # Its line in /proc/self/cgroup names no controller.
_V1_MEMORY = ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes")
_JOIN = 'while [ "$1" != -- ]; do echo 0 >"$1" || exit 125; shift; done; shift; exec "$@"'


@dataclass
class Cgroups:
    folders: dict[str, Path] = field(default_factory=dict)  # By controller. What is missing here is measured.
    version: int = 0

    @classmethod
    def make(cls, name: str, caps: Caps, *, proc: Path = Path("/proc/self")) -> Self:
        own, made = _own_folders(proc), cls()
        if _V2 in own:
            with suppress(OSError):
                made._make_v2(own[_V2], PREFIX + name, caps)
        for controller in CONTROLLERS:
            if controller in own:
                made._add(controller, own[controller] / (PREFIX + name), _settings_v1(caps), version=1)
        return made

    @property
    def paths(self) -> list[Path]:
        return sorted(set(self.folders.values()))

    def command(self, argv: list[str]) -> list[str]:
        """One that joins before it runs anything, so that no child of it is ever outside."""
        members = [str(path / "cgroup.procs") for path in self.paths]
        return ["/bin/sh", "-c", _JOIN, "sh", *members, "--", *argv] if members else argv

    def memory_kills(self) -> int:
        return self._counter(MEMORY, "memory.events" if self.version == 2 else "memory.oom_control", "oom_kill")

    def refused_forks(self) -> int:
        return self._counter(PIDS, "pids.events", "max")

    def _counter(self, controller: str, file: str, key: str) -> int:
        with suppress(KeyError, OSError):
            return int(dict(line.split() for line in (self.folders[controller] / file).read_text().splitlines())[key])
        return 0

    def _make_v2(self, own: Path, name: str, caps: Caps) -> None:
        is_own_scope = own.name == f"{name}.scope"
        if is_own_scope:  # A cgroup that hands controllers down can hold no process itself.
            (own / "supervisor").mkdir(exist_ok=True)
            for pid in (own / "cgroup.procs").read_text().split():
                with suppress(ProcessLookupError):
                    (own / "supervisor" / "cgroup.procs").write_text(pid)
            offered = (own / "cgroup.controllers").read_text().split()
            if usable := [controller for controller in CONTROLLERS if controller in offered]:
                (own / "cgroup.subtree_control").write_text(" ".join(f"+{controller}" for controller in usable))
        else:
            usable = (own / "cgroup.subtree_control").read_text().split()
        for controller in CONTROLLERS:
            if controller in usable:
                self._add(controller, own / name, _settings_v2(caps), version=2)

    def _add(self, controller: str, folder: Path, settings: dict[str, dict[str, int]], *, version: int) -> None:
        (file, value), *optional = settings[controller].items()
        try:
            folder.mkdir(exist_ok=True)
            (folder / file).write_text(str(value))
        except OSError:
            remove({folder} - set(self.folders.values()))
            return
        for file, value in optional:
            with suppress(OSError):  # The kernel does not count swap.
                (folder / file).write_text(str(value))
        self.folders[controller] = folder
        if controller == MEMORY or not self.version:
            self.version = version


def weight(cpu_millis: int) -> int:
    """In v2's terms, where 100 is what any other service has."""
    return min(max(cpu_millis // 10, 1), 10_000)


def set_memory_limit(paths: Iterable[Path], limit: int) -> bool:
    """False if more than that is in use, in which case v1 refuses and v2 would kill."""
    for path in paths:
        if (path / "memory.max").exists():
            if (excess := int((path / "memory.current").read_text()) - limit) > 0:
                with suppress(OSError):  # It may be only cached files. Linux before 5.19 cannot be asked.
                    (path / "memory.reclaim").write_text(str(excess))
                if int((path / "memory.current").read_text()) > limit:
                    return False
            (path / "memory.max").write_text(str(limit))
        elif files := [path / name for name in _V1_MEMORY if (path / name).exists()]:
            is_raised = limit > int(files[0].read_text())
            try:
                for file in reversed(files) if is_raised else files:  # The second may never be below the first.
                    file.write_text(str(limit))
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
                return False
    return True


def remove(paths: Iterable[Path]) -> None:
    """The kernel refuses while a process is in one."""
    for path in paths:
        with suppress(OSError):
            path.rmdir()


def _settings_v1(caps: Caps) -> dict[str, dict[str, int]]:
    memory = dict.fromkeys(_V1_MEMORY, caps.memory_bytes)
    shares = weight(caps.cpu_millis) * 1024 // 100
    return {MEMORY: memory, PIDS: {"pids.max": caps.most_tasks}, CPU: {"cpu.shares": shares}}


def _settings_v2(caps: Caps) -> dict[str, dict[str, int]]:
    memory = {"memory.max": caps.memory_bytes, "memory.swap.max": 0}
    return {MEMORY: memory, PIDS: {"pids.max": caps.most_tasks}, CPU: {"cpu.weight": weight(caps.cpu_millis)}}


def _own_folders(proc: Path) -> dict[str, Path]:
    """This process's cgroups that it may write to, by controller."""
    try:
        lines, mounts = (proc / "cgroup").read_text().splitlines(), (proc / "mountinfo").read_text().splitlines()
    except OSError:
        return {}
    own = {name: Path(line.split(":", 2)[2]) for line in lines for name in line.split(":")[1].split(",")}
    found = {}
    for mount in mounts:
        place, _, details = mount.partition(" - ")
        root, point = (Path(_unescaped(part)) for part in place.split(" ")[3:5])
        kind, _, options = details.split(" ")[:3]
        for name in {"cgroup2": [_V2], "cgroup": options.split(",")}.get(kind, []):
            if name in own and own[name].is_relative_to(root):
                found[name] = point / own[name].relative_to(root)
    return {name: folder for name, folder in found.items() if os.access(folder / "cgroup.procs", os.W_OK)}


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)
