"""A folder whose contents may be hostile. Each step down is by descriptor, so no link is ever followed by accident."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from gsharectl.transfer.entries import (
    FILE,
    FOLDER,
    LINK,
    MAX_PATH_BYTES,
    OTHER,
    PERMISSIONS,
    Entry,
    FileError,
    joined,
    shown,
)

_MOST_LINKS = 40
_TO_PASS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
_TO_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # A pipe put in a file's place must not hold anybody up.


class Tree:
    """For one thread. `known_as` are whole paths by which links in it name its top."""

    def __init__(self, root: str, known_as: Sequence[str] = ()) -> None:
        self.root = os.open(root, _TO_PASS)
        self._known_as = known_as
        self._last: tuple[tuple[str, ...], int] = (), os.dup(self.root)

    def close(self) -> None:
        os.close(self._last[1])
        os.close(self.root)

    def folder(self, names: tuple[str, ...], *, make: bool = False) -> int:
        """Its descriptor, which is good until the next call."""
        if names != self._last[0]:
            here = os.dup(self.root)
            try:
                for depth, name in enumerate(names, 1):
                    above, here = here, _step(here, name, make, names[:depth])
                    os.close(above)
            except BaseException:
                os.close(here)
                raise
            os.close(self._last[1])
            self._last = names, here
        return self._last[1]

    def place(self, names: tuple[str, ...], *, make: bool = False) -> tuple[int, str]:
        """The folder that it is in, and its name there."""
        return self.folder(names[:-1], make=make), names[-1] if names else "."

    def look(self, names: tuple[str, ...]) -> os.stat_result | None:
        with suppress(FileNotFoundError):
            folder, name = self.place(names)
            return os.stat(name, dir_fd=folder, follow_symlinks=False)
        return None

    def resolve(self, names: tuple[str, ...], *, follow_last: bool) -> tuple[str, ...]:
        """Follow the links along a path that a person gave, as long as they stay inside."""
        done: tuple[str, ...] = ()
        rest, links = list(names), 0
        while rest:
            if (name := rest.pop(0)) == "..":
                if not done:
                    raise _leads_outside(names)
                done = done[:-1]
            elif (target := self._target_of((*done, name)) if rest or follow_last else None) is None:
                done = (*done, name)
            elif (links := links + 1) > _MOST_LINKS:
                raise FileError("wrong_type", f"{shown(joined(*names))} leads through a loop of links.")
            else:
                if target.startswith("/"):
                    top = next((each for each in self._known_as if f"{target}/".startswith(f"{each}/")), None)
                    if top is None:
                        raise _leads_outside(names)
                    done, target = (), target[len(top) :]
                rest[:0] = [step for step in target.split("/") if step not in ("", ".")]
        return done

    def walk(self, top: tuple[str, ...], *, depth: float) -> Iterator[Entry]:
        """The top itself, and then what is in it, by name, with each folder before its contents."""
        levels = [iter([top])]
        while levels:
            if (names := next(levels[-1], None)) is None:
                levels.pop()
                continue
            path, inside = joined(*names[len(top) :]), []
            try:
                entry = self._entry(names, path)
            except (OSError, FileError) as error:
                if names == top:
                    raise
                if (failure := FileError.of(error, path)).code == "not_found":  # It was deleted just now.
                    continue
                entry = Entry(path, OTHER, problem=str(failure))
            if entry.type == FOLDER and len(levels) <= depth:
                try:
                    inside = self._names_in(names, path)
                except (OSError, FileError) as error:
                    entry = entry._replace(problem=str(FileError.of(error, path)))
            yield entry
            levels.append(_below(names, inside))

    @contextmanager
    def reading(self, names: tuple[str, ...], kind: str = FILE) -> Iterator[int]:
        found = self.look(names)
        if found and type_of(found) != kind:  # Even to open a device can have an effect.
            raise wrong_type(names, found, kind)
        folder, name = self.place(names)
        descriptor = os.open(name, _TO_READ, dir_fd=folder)
        try:
            if type_of(found := os.fstat(descriptor)) != kind:
                raise wrong_type(names, found, kind)
            yield descriptor
        finally:
            os.close(descriptor)

    def _entry(self, names: tuple[str, ...], path: str) -> Entry:
        folder, name = self.place(names)
        found = os.stat(name, dir_fd=folder, follow_symlinks=False)
        target = os.readlink(name, dir_fd=folder) if stat.S_ISLNK(found.st_mode) else ""
        return entry_of(path, found)._replace(target=target)

    def _names_in(self, names: tuple[str, ...], path: str) -> list[str]:
        with self.reading(names, FOLDER) as folder:
            inside = sorted(os.listdir(folder))  # noqa: PTH208 - by descriptor
        if inside and len(os.fsencode(path)) + max(len(os.fsencode(name)) for name in inside) >= MAX_PATH_BYTES:
            raise FileError("invalid", f"{shown(path)}: the paths in it have more than {MAX_PATH_BYTES:,} bytes.")
        return inside

    def _target_of(self, names: tuple[str, ...]) -> str | None:
        with suppress(OSError, FileError):  # Whoever then uses the path meets the same error.
            return os.readlink(names[-1], dir_fd=self.folder(names[:-1]))
        return None


def entry_of(path: str, found: os.stat_result) -> Entry:
    kind = type_of(found)
    modified_ns = max(min(found.st_mtime_ns, 2**63 - 1), 1 - 2**63)
    return Entry(path, kind, found.st_size if kind == FILE else 0, found.st_mode & PERMISSIONS, modified_ns)


def type_of(found: os.stat_result) -> str:
    return {stat.S_IFREG: FILE, stat.S_IFDIR: FOLDER, stat.S_IFLNK: LINK}.get(stat.S_IFMT(found.st_mode), OTHER)


def stamp_of(found: os.stat_result) -> str:
    """It changes whenever the file does."""
    return f"{found.st_ino:x}-{found.st_size:x}-{found.st_ctime_ns:x}"


def wrong_type(names: tuple[str, ...], found: os.stat_result, wanted: str) -> FileError:
    kind = "special file" if type_of(found) == OTHER else type_of(found)
    return FileError("wrong_type", f"{shown(joined(*names))} is a {kind}, and not a {wanted}.")


def _below(names: tuple[str, ...], inside: list[str]) -> Iterator[tuple[str, ...]]:
    return ((*names, name) for name in inside)


def _step(above: int, name: str, make: bool, names: tuple[str, ...]) -> int:
    try:
        return os.open(name, _TO_PASS | os.O_NOFOLLOW, dir_fd=above)
    except FileNotFoundError:
        if not make:
            raise
    except OSError:
        if type_of(found := os.stat(name, dir_fd=above, follow_symlinks=False)) == FOLDER:
            raise
        raise wrong_type(names, found, FOLDER) from None
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=above)
    return _step(above, name, False, names)


def _leads_outside(names: tuple[str, ...]) -> FileError:
    advice = " A volume is reached by its own name." if names[0] == "volumes" else ""
    return FileError("leads_outside", f"{shown(joined(*names))} leads out of the folder through a link.{advice}")
