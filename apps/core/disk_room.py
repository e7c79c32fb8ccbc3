"""How much room a disk has left. The local runtime uses this too, so it needs nothing of Django."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

MIB = 2**20
# A disk counts as full with less than this left or, if it is small, with less than a twentieth.
LEAST_FREE_BYTES = 256 * MIB
LEAST_FREE_FILES = 1000
_SMALL_DISKS_PART = 20


@dataclass(frozen=True)
class Room:
    path: Path
    size_bytes: int
    free_bytes: int
    most_files: int  # 0 where files are not counted, as on btrfs.
    free_files: int

    @classmethod
    def at(cls, path: Path) -> Self:
        found = os.statvfs(path)
        files = (found.f_files, found.f_favail) if found.f_favail >= 0 else (0, 0)  # CephFS gives -1 for no limit.
        return cls(path, found.f_blocks * found.f_frsize, found.f_bavail * found.f_frsize, *files)

    @property
    def is_full(self) -> bool:
        return self._lacks_bytes(1) or self._lacks_files(1)

    @property
    def is_ample(self) -> bool:
        """Far enough from full that one more write does not make it so again."""
        return not (self._lacks_bytes(2) or self._lacks_files(2))

    @property
    def least_free_bytes(self) -> int:
        return min(LEAST_FREE_BYTES, self.size_bytes // _SMALL_DISKS_PART)

    def __str__(self) -> str:
        inodes = f", but only {self.free_files} inodes" if self._lacks_files(2) else ""
        return f"{self.free_bytes // MIB:,} MiB free{inodes}"

    def _lacks_bytes(self, times: int) -> bool:
        return self.free_bytes < times * self.least_free_bytes

    def _lacks_files(self, times: int) -> bool:
        return self.free_files < times * min(LEAST_FREE_FILES, self.most_files // _SMALL_DISKS_PART)
