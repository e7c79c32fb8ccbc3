"""Writing so that readers find the old file or the whole new one, and a copy that was cut short can carry on.

A file is written beside its place, under a name that follows from its own. Whoever writes there holds its lock.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gsharectl.transfer.entries import DRAFT_SUFFIX, FILE, FOLDER, PERMISSIONS, Entry, FileError, joined, shown
from gsharectl.transfer.room import Room
from gsharectl.transfer.tree import Tree, type_of, wrong_type

LOCK_SECONDS = 10
ENTRY_BYTES = 4096  # What even an empty file counts as, since a disk can run out of inodes.
_LONGEST_NAME_BYTES = 128  # Some file systems allow far less than 255.
_TO_WRITE = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK


def draft_of(names: tuple[str, ...]) -> tuple[str, ...]:
    name = os.fsencode(names[-1])
    stem = names[-1] if len(name) <= _LONGEST_NAME_BYTES else hashlib.sha256(name).hexdigest()
    return (*names[:-1], f".{stem}{DRAFT_SUFFIX}")


class Draft:
    def __init__(self, folder: int, names: tuple[str, ...], room: Room, replaced: os.stat_result | None) -> None:
        self._folder, self._names, self._room = folder, names, room
        self._name = draft_of(names)[-1]
        # A sparse file frees less than its size, and one with another name frees nothing.
        self._replacing = min(replaced.st_size, replaced.st_blocks * 512) if replaced and replaced.st_nlink <= 1 else 0
        self.former_mode = replaced.st_mode & PERMISSIONS if replaced and type_of(replaced) == FILE else None
        self.descriptor = self._open()
        self.size = os.fstat(self.descriptor).st_size
        self._has_ended = False

    def begin(self, offset: int, size: int | None) -> None:
        """Keep its first `offset` bytes. `size` is the whole file's, if that is known."""
        if offset < self.size:
            os.ftruncate(self.descriptor, offset)
            self._room.give(self.size - offset)
            self.size = offset
        os.lseek(self.descriptor, offset, os.SEEK_SET)
        self._room.take(0 if self._replacing or offset else ENTRY_BYTES)
        self._room.check(max((size or 0) - offset, 0), replacing=self._replacing)

    def write(self, piece: bytes | memoryview) -> None:
        try:
            # Until it is larger than the file that it replaces, the folder does not grow.
            is_within = self.size + len(piece) <= self._replacing
            self._room.take(len(piece), replacing=len(piece) if is_within else self._replacing)
            rest = memoryview(piece)
            while rest:
                rest = rest[os.write(self.descriptor, rest) :]
        except (OSError, FileError):
            self.discard()  # Or it would keep the disk full for whatever else writes there.
            raise
        self.size += len(piece)

    def finish(self, mode: int, modified_ns: int | None) -> None:
        set_metadata(self.descriptor, mode, modified_ns)
        try:
            os.close(os.dup(self.descriptor))  # NFS reports a failed write only on closing.
        except OSError:
            self.discard()
            raise
        if not self._is_named(self.descriptor):
            raise FileError("changed", f"{shown(joined(*self._names))} was disturbed while it was written.")
        os.rename(self._name, self._names[-1], src_dir_fd=self._folder, dst_dir_fd=self._folder)
        self._has_ended = True
        self._room.give(self._replacing)

    def discard(self) -> None:
        if not self._has_ended and self._is_named(self.descriptor):
            with suppress(OSError):
                os.unlink(self._name, dir_fd=self._folder)
            self._room.give(self.size)
        self._has_ended = True

    def close(self) -> None:
        if not self.size:
            self.discard()
        with suppress(OSError):
            os.close(self.descriptor)

    def _open(self) -> int:
        deadline = time.monotonic() + LOCK_SECONDS
        while time.monotonic() < deadline:
            try:
                descriptor = os.open(self._name, _TO_WRITE, 0o600, dir_fd=self._folder)
            except OSError as error:  # A link may be in the way, or the draft of another user.
                try:
                    os.unlink(self._name, dir_fd=self._folder)
                except OSError:
                    raise error from None
                continue
            if not try_lock(descriptor):
                time.sleep(0.02)
            elif self._is_named(descriptor):
                if stat.S_ISREG((found := os.fstat(descriptor)).st_mode) and found.st_nlink <= 1:
                    return descriptor
                os.unlink(self._name, dir_fd=self._folder)  # Writing to it would change something else.
            os.close(descriptor)
        raise FileError("busy", f"Another copy is writing {shown(joined(*self._names))}.")

    def _is_named(self, descriptor: int) -> bool:
        with suppress(OSError):
            named = os.stat(self._name, dir_fd=self._folder, follow_symlinks=False)
            return os.path.samestat(named, os.fstat(descriptor))
        return False


@contextmanager
def drafting(tree: Tree, names: tuple[str, ...], room: Room) -> Iterator[Draft]:
    """The tree must not be used meanwhile."""
    replaced = _replaceable(tree, names)
    draft = Draft(tree.folder(names[:-1], make=True), names, room, replaced)
    try:
        yield draft
    finally:
        draft.close()


def put_link(tree: Tree, names: tuple[str, ...], entry: Entry, room: Room) -> None:
    """Its target is kept as it is, wherever that leads."""
    if not entry.target or "\0" in entry.target:
        raise FileError("invalid", f"{shown(joined(*names))} is a link to nothing that can be named.")
    replaced = _replaceable(tree, names)
    folder, name = tree.place(names, make=True)
    if replaced is None:
        room.take(ENTRY_BYTES)
        os.symlink(entry.target, name, dir_fd=folder)
    elif not stat.S_ISLNK(replaced.st_mode) or os.readlink(name, dir_fd=folder) != entry.target:
        draft = draft_of(names)[-1]
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)
        os.symlink(entry.target, draft, dir_fd=folder)
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    if entry.modified_ns is not None:
        with suppress(OSError):
            os.utime(name, ns=(entry.modified_ns, entry.modified_ns), dir_fd=folder, follow_symlinks=False)


def put_folder(tree: Tree, names: tuple[str, ...], entry: Entry, room: Room) -> None:
    """Without a time it is only made ready to be filled. With one it gets its mode too, which may be read-only."""
    if tree.look(names) is None:
        room.take(ENTRY_BYTES)
        folder, name = tree.place(names, make=True)
        with suppress(FileExistsError):
            os.mkdir(name, entry.mode | stat.S_IRWXU, dir_fd=folder)
    with tree.reading(names, FOLDER) as descriptor:
        present = os.fstat(descriptor).st_mode
        mode = present & PERMISSIONS | stat.S_IRWXU if entry.modified_ns is None else entry.mode
        if names:  # The top is the storage's.
            set_metadata(descriptor, mode | present & (stat.S_ISGID | stat.S_ISVTX), entry.modified_ns)


def set_metadata(descriptor: int, mode: int, modified_ns: int | None) -> None:
    """It may be another user's, or on a disk that keeps no modes."""
    found = os.fstat(descriptor)
    with suppress(OSError):
        if stat.S_IMODE(found.st_mode) != mode:
            os.fchmod(descriptor, mode)
    with suppress(OSError):
        if modified_ns is not None and modified_ns != found.st_mtime_ns:
            os.utime(descriptor, ns=(found.st_atime_ns, modified_ns))


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # Some network file systems have no locks.
    return True


def _replaceable(tree: Tree, names: tuple[str, ...]) -> os.stat_result | None:
    found = tree.look(names)
    if found and not (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)):
        raise wrong_type(names, found, FILE)
    return found
