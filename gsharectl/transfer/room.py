"""How much more may be written to a folder."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable

from gsharectl.transfer.entries import FileError

_DISK_SECONDS = 1
_COUNT_SECONDS = 30
_REST_AFTER_COUNT = 20  # Times as long as the count took.


class Room:
    """Safe to share between threads.

    `size_bytes` holds where the disk is larger than that. `count` then says what the folder holds, and whether that is
    all of it. `keep_free_bytes` of the disk are left to others.
    """

    def __init__(
        self, root: str, *, count: Callable[[], tuple[int, bool]] | None = None, keep_free_bytes: int = 0
    ) -> None:
        self.size_bytes = 0
        self._root, self._count, self._keep_free_bytes = root, count, keep_free_bytes
        self._lock = threading.Lock()
        self._free, self._capacity, self._used = math.inf, math.inf, 0
        self._disk_due = self._count_due = -math.inf

    def check(self, more_bytes: int, *, replacing: int = 0) -> None:
        """`replacing` is what goes once they are written. The disk has to hold both until then."""
        with self._lock:
            self._check(more_bytes, more_bytes - replacing)

    def take(self, more_bytes: int, *, replacing: int = 0) -> None:
        """As `check`, for what is written now."""
        with self._lock:
            self._check(more_bytes, more_bytes - replacing)
            self._free, self._used = self._free - more_bytes, self._used + more_bytes

    def give(self, freed_bytes: int) -> None:
        with self._lock:
            self._used -= freed_bytes

    def forget(self) -> None:
        """After a deletion of unknown size."""
        with self._lock:
            self._used, self._count_due = 0, -math.inf

    def _check(self, more: int, growth: int) -> None:
        if time.monotonic() >= self._disk_due or more > self._free:  # Nobody is refused on old figures.
            self._measure_disk()
        if more > self._free:
            raise FileError("no_room", f"The disk is full: {amount(more)} is needed, and {amount(self._free)} is free.")
        if self._count and growth > 0 and 0 < self.size_bytes < self._capacity:
            if time.monotonic() >= self._count_due or self._used + growth > self.size_bytes:
                self._count_files(self._count)
            if self._used + growth > self.size_bytes:
                raise self._too_much(growth)

    def _measure_disk(self) -> None:
        found = os.statvfs(self._root)
        if found.f_blocks:  # Some file systems give no figures.
            self._capacity = found.f_blocks * found.f_frsize
            self._free = max(found.f_bavail * found.f_frsize - self._keep_free_bytes, 0)
        self._disk_due = time.monotonic() + _DISK_SECONDS

    def _count_files(self, count: Callable[[], tuple[int, bool]]) -> None:
        began = time.monotonic()
        used, is_whole = count()
        self._used = used if is_whole else max(used, self._used)
        self._count_due = time.monotonic() + max(_COUNT_SECONDS, _REST_AFTER_COUNT * (time.monotonic() - began))

    def _too_much(self, more: int) -> FileError:
        state = f"It holds {amount(self._used)} of its size of {amount(self.size_bytes)}"
        return FileError("no_room", f"{state}, so {amount(more)} more does not fit. Delete files, or grow it.")


def amount(size_bytes: float) -> str:
    for power, unit in ((4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if size_bytes >= 1024**power:
            return f"{size_bytes / 1024**power:.1f} {unit}"
    return f"{size_bytes:.0f} B"
