"""What a run writes, and where, as far as can be seen at once and without counting a folder."""

import os
import stat
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from psutil import Process

from apps.runtimes.local.limits.members import Members, proc

_File = tuple[int, int]  # A device and an inode.


class Writes:
    """Its totals only rise."""

    def __init__(self, paths: Mapping[str, str]) -> None:
        self._paths = paths
        self._sizes: dict[_File, int] = {}
        self._homes: dict[_File, str | None] = {}
        self._written = 0
        self.seen: Counter[str] = Counter()  # How much the files that it has open have grown, by folder.
        self.unplaced = 0  # What else it wrote, as into files that were open too briefly to be seen.
        self.unlinked: Counter[str] = Counter()  # What it now holds in files that have no name, by folder.

    def look(self, members: Members) -> None:
        sizes, grown = {}, 0
        self.unlinked = Counter()
        for process, files in members.measure(lambda each: list(_open_files(each))).items():
            for link, found in files:
                if (file := (found.st_dev, found.st_ino)) in sizes:
                    continue
                sizes[file] = size = found.st_blocks * 512
                if file not in self._sizes:
                    self._homes[file] = self._home_of(process, link)
                if (name := self._homes[file]) is not None:
                    growth = max(size - self._sizes.get(file, size), 0) if _is_writable(link) else 0
                    self.seen[name] += growth
                    grown += growth
                    self.unlinked[name] += 0 if found.st_nlink else size
        self._sizes, self._homes = sizes, {file: self._homes[file] for file in sizes}
        written = sum(members.measure(_written_bytes).values())
        self.unplaced += max(written - self._written - grown, 0)
        self._written = written

    def _home_of(self, process: Process, link: Path) -> str | None:
        """A sandbox has other paths, so a folder is known by its inode."""
        names = {}
        for name, path in self._paths.items():
            with suppress(OSError):
                names[_identity(path)] = name
        with suppress(OSError):
            for parent in link.readlink().parents:
                with suppress(OSError):
                    if (folder := _identity(f"{proc(process)}/root{parent}")) in names:
                        return names[folder]
        return None


def _identity(path: str) -> _File:
    found = Path(path).stat()
    return found.st_dev, found.st_ino


def _open_files(process: Process) -> Iterator[tuple[Path, os.stat_result]]:
    for link in (proc(process) / "fd").iterdir():
        with suppress(OSError):
            if stat.S_ISREG((found := link.stat()).st_mode):
                yield link, found


def _is_writable(link: Path) -> bool:
    with suppress(OSError):
        return bool(link.lstat().st_mode & stat.S_IWUSR)
    return False


def _written_bytes(process: Process) -> int:
    """Its children's too, once it has waited for them."""
    return int(process.io_counters().write_bytes) if hasattr(process, "io_counters") else 0  # macOS has no such count.
