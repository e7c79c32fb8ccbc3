"""Keeping a run's folders to their sizes.

Counting a large folder takes seconds, in which a fast writer could fill the disk. So the disk's own figures and the
run's open files say when a count is needed, and a run that is far past its size by those waits for the count.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from apps.runtimes import folder_sizes
from apps.runtimes.breaches import GIB, MIB, Breach, Limit, format_bytes
from apps.runtimes.folder_sizes import ALLOWANCE_BYTES, WORKSPACE, Count
from apps.runtimes.local.limits.caps import SCRATCH, Caps, Folder, LimitFiles, used_of
from apps.runtimes.local.limits.members import Members, is_app
from apps.runtimes.local.limits.writes import Writes

MOST_MARGIN_BYTES = 2 * GIB
COUNT_SECONDS = 300
FAST_BYTES = 8 * MIB  # Between two looks.
# A count rests this many times as long as it took: if the folder may have passed its size, if the run has written to
# it, and otherwise.
_SHORT_REST, _WRITERS_REST, _LONG_REST, _LEAST_LONG_REST_SECONDS = 5, 20, 100, 15
# A volume that goes on growing for so long has a writer that none of its runs' wardens can place.
_UNPLACED_COUNTS, _UNPLACED_SECONDS = 3, 3


@dataclass(frozen=True)
class Totals:
    """Since the run began."""

    disk_growth: int = 0  # Whoever caused it. What is deleted meanwhile takes nothing off.
    disk_changes: int = 0
    seen: int = 0
    unplaced: int = 0

    def own_since(self, then: "Totals") -> int:
        return self.seen - then.seen + min(self.unplaced - then.unplaced, self.disk_growth - then.disk_growth)


class FolderWatch:
    def __init__(self, name: str, folder: Folder) -> None:
        self.name, self.folder = name, folder
        self.used: int | None = None
        self._was_counted_whole = False
        self.charged = 0
        self.allowed = ALLOWANCE_BYTES
        self.has_company = False  # Since the last count, another run could write to it.
        self.step = self._free = 0
        self._disk_used = folder.disk_used
        self._now = self._at_last_count = self._at_this_count = Totals()
        self._counter: subprocess.Popen[bytes] | None = None
        self._began = self._ended = self._took = 0.0
        self._growing: list[tuple[float, int]] = []  # When each of the latest counts found it grown, and from what.

    @property
    def margin(self) -> int:
        """What a run may write while it is not known to be within its size, or while it saves."""
        return min(MOST_MARGIN_BYTES, self._free // 8)

    @property
    def must_wait(self) -> bool:
        return self._counter is not None and self._now.own_since(self._at_last_count) > self._headroom + self.margin

    @property
    def has_count(self) -> bool:
        return self._counter is not None and self._counter.poll() is not None

    def read_disk(self) -> None:
        self.step = 0
        with suppress(OSError):
            disk = os.statvfs(self.folder.path)
            self.step = (used := used_of(disk)) - self._disk_used
            self._disk_used, self._free = used, disk.f_bavail * disk.f_frsize

    def advance(self, writes: Writes) -> None:
        growth, changes = self._now.disk_growth + max(self.step, 0), self._now.disk_changes + bool(self.step)
        self._now = Totals(growth, changes, writes.seen[self.name], writes.unplaced)
        if self._counter and self.has_count:
            self._took, self._ended = time.monotonic() - self._began, time.monotonic()
            output, self._counter = self._counter.stdout.read() if self._counter.stdout else b"", None
            if count := folder_sizes.parse(output, [self.name]).get(self.name):  # A run without a sandbox has no /tmp.
                self._judge(count, writes.unlinked[self.name])
            self._at_last_count, self.has_company = self._at_this_count, self.has_company and self.step > 0
        if self._counter is None and self._is_due():
            with suppress(OSError):  # The machine is out of processes or memory. The next look tries again.
                self._start_count()

    def close(self) -> None:
        if self._counter:
            self._counter.kill()

    @property
    def _headroom(self) -> int:
        below_size = 0 if self.used is None else max(self.folder.size_bytes - self.used, 0)
        return below_size + self.allowed - self.charged

    def _is_due(self) -> bool:
        rested, growth = time.monotonic() - self._ended, self._now.disk_growth - self._at_last_count.disk_growth
        if not self._began or self._now.own_since(self._at_last_count) > self._headroom:
            return True
        if growth > self._headroom:
            return rested > _SHORT_REST * self._took or growth > self._headroom + self.margin
        if self._now.own_since(self._at_last_count) > MIB:
            return rested > _WRITERS_REST * self._took
        has_changed = self._now != self._at_last_count
        return has_changed and rested > max(_LONG_REST * self._took, _LEAST_LONG_REST_SECONDS)

    def _start_count(self) -> None:
        command = [sys.executable, *folder_sizes.PYTHON_ARGUMENTS]
        counter = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={})  # noqa: S603
        self._counter, self._began, self._at_this_count = counter, time.monotonic(), self._now
        if counter.stdin:
            with counter.stdin:
                paths, since = [self.folder.path], self.folder.began_at
                counter.stdin.write(folder_sizes.script_input(paths, seconds=COUNT_SECONDS, as_owner=True, since=since))

    def _judge(self, count: Count, unlinked: int) -> None:
        after = max(count.used_bytes + unlinked, 0 if count.is_whole else self.used or 0)
        own, size = self._now.own_since(self._at_last_count), self.folder.size_bytes
        added_at_first = min(count.changed_bytes + unlinked, self._now.disk_growth)
        before = self.used or 0
        if not self._was_counted_whole:  # What no count has reached so far may have been there all along.
            before = max(before, after - max(added_at_first - self.charged, 0))
        self._was_counted_whole |= count.is_whole
        self._growing = [*self._growing, (self._ended, before)] if after > max(before, size) else []
        most = None if not self.has_company else own if self._has_unplaced_writer(after) else self._seen_since_count
        self.charged = folder_sizes.charge(self.charged, before=before, after=after, size=size, own=most)
        self.used = after

    @property
    def _seen_since_count(self) -> int:
        return self._now.seen - self._at_last_count.seen

    def _has_unplaced_writer(self, used: int) -> bool:
        if len(self._growing) < _UNPLACED_COUNTS:
            return False
        since, used_then = self._growing[1]
        return self._ended - since >= _UNPLACED_SECONDS or used - used_then > self.margin


class DiskWatch:
    def __init__(self, caps: Caps, run_folder: Path) -> None:
        self._run_folder = run_folder
        self._files = LimitFiles(run_folder)
        self._watches = [FolderWatch(name, folder) for name, folder in caps.folders.items()]
        self._writes = Writes({name: folder.path for name, folder in caps.folders.items()})
        self._others: dict[Path, set[str]] = {}  # What each other run can write to.
        self._counts: dict[str, int] = {}
        self._is_stopping = False

    @property
    def is_urgent(self) -> bool:
        return any(watch.step > FAST_BYTES or watch.must_wait for watch in self._watches)

    def look(self, members: Members) -> Iterator[Breach]:
        for watch in self._watches:
            watch.read_disk()
        if any(watch.step or watch.has_count for watch in self._watches):
            self._writes.look(members)
            with suppress(OSError):
                self._note_sizes_and_company()
        for watch in self._watches:
            watch.advance(self._writes)
            if watch.charged > watch.allowed:
                yield from self._stop(watch, members)
        if any(watch.must_wait for watch in self._watches):
            members.hold()
        else:
            members.release()
        counts = {watch.name: watch.used for watch in self._watches if watch.used is not None}
        if counts != self._counts:
            with suppress(OSError):
                self._files.write_counts(counts)
                self._counts = counts

    def close(self) -> None:
        for watch in self._watches:
            watch.close()

    def _stop(self, watch: FolderWatch, members: Members) -> Iterator[Breach]:
        """The supervisor asks its processes to save and end. What writes on for another margin is killed."""
        if watch.allowed > ALLOWANCE_BYTES:
            members.kill(process for process in members.living if not is_app(process))
        if not self._is_stopping:
            self._is_stopping = True
            yield Breach(Limit.DISK, _why_stopped(watch), ends_run=True)
        watch.allowed = watch.charged + watch.margin

    def _note_sizes_and_company(self) -> None:
        if caps := self._files.read_caps():  # A folder may have been grown.
            for watch in self._watches:
                watch.folder = caps.folders[watch.name]
        if volumes := [watch for watch in self._watches if watch.name not in (WORKSPACE, SCRATCH)]:
            runs = set(self._run_folder.parent.iterdir()) - {self._run_folder}
            self._others = {run: self._others.get(run) or _writable_by(run) for run in runs}
            for watch in volumes:  # A run from before there were limits may have any.
                watch.has_company |= any(watch.folder.owner_id in ids or not ids for ids in self._others.values())


def _writable_by(run_folder: Path) -> set[str]:
    caps = LimitFiles(run_folder).read_caps()
    return {folder.owner_id for folder in caps.folders.values()} if caps else set()


def _why_stopped(watch: FolderWatch) -> str:
    used, size = watch.used or 0, watch.folder.size_bytes
    if watch.name == SCRATCH:
        return (
            f"Its /tmp held {format_bytes(used)}, and may hold as much as its workspace's size, {format_bytes(size)}. "
            f"Keep less there, or grow the workspace to at least {used // GIB + 1} GiB."
        )
    return folder_sizes.why_stopped(watch.name, used=used, size=size)
