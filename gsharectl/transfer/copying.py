"""Copying a file or a tree from one end to another, in batches, until all of it has arrived."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from gsharectl.transfer import stream
from gsharectl.transfer.entries import (
    DRAFT_SUFFIX,
    FILE,
    FOLDER,
    MOST_AT_ONCE,
    OTHER,
    Entry,
    FileError,
    Interrupted,
    Problem,
    line,
    names_in,
    shown,
)
from gsharectl.transfer.remote import Patience
from gsharectl.transfer.room import Room
from gsharectl.transfer.stream import END, Reader
from gsharectl.transfer.tree import Tree

_TRIES = 3  # For a file that is changing, being written by another copy, or damaged on its way.
_WORTH_ANOTHER_TRY = ("changed", "busy", "checksum_mismatch")


class End(Protocol):
    """A path on some disk. `stream` describes the steps."""

    def walk(self) -> Iterator[Entry]: ...
    def compare(self, orders: Iterable[bytes]) -> Iterator[bytes]: ...
    def pack(self, orders: Iterable[bytes]) -> Iterator[bytes]: ...
    def unpack(self, chunks: Iterable[bytes]) -> dict[str, Any]: ...


@dataclass
class Copied:
    """What a copy did. Paths are below what was copied."""

    files: int = 0  # Those that are now in place, links included.
    unchanged: int = 0  # Of those, the files that were there already.
    size_bytes: int = 0
    skipped: list[Problem] = field(default_factory=list)  # Pipes, sockets, devices and drafts.
    problems: list[Problem] = field(default_factory=list)


@dataclass(frozen=True)
class LocalEnd:
    """`name` in `folder`, or with no name the folder itself. No link is followed from `folder` down."""

    folder: Path
    name: str = ""

    def walk(self) -> Iterator[Entry]:
        with self._tree() as tree:
            yield from tree.walk(names_in(self.name), depth=math.inf)

    def compare(self, orders: Iterable[bytes]) -> Iterator[bytes]:
        entries = [Entry.parse(row) for row in Reader(orders).rows()]
        with self._tree() as tree:
            yield from stream.compare(tree, names_in(self.name), entries, Room(str(self.folder)))

    def pack(self, orders: Iterable[bytes]) -> Iterator[bytes]:
        with self._tree() as tree:
            yield from stream.in_chunks(stream.pack(tree, names_in(self.name), list(Reader(orders).rows())))

    def unpack(self, chunks: Iterable[bytes]) -> dict[str, Any]:
        with self._tree() as tree:
            return stream.unpack(tree, names_in(self.name), Reader(chunks), Room(str(self.folder)))

    @contextmanager
    def _tree(self) -> Iterator[Tree]:
        try:
            with closing(Tree(str(self.folder))) as tree:
                yield tree
        except OSError as error:
            raise FileError.of(error, str(self.folder / self.name)) from None


def copy(
    source: End,
    sink: End,
    *,
    only_contents: bool = False,
    patience: Patience | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Copied:
    """Make `sink` what `source` is, with its modes, times and links. Whatever else a folder there holds stays.

    Repeating it sends only what is still missing. With `only_contents`, the sink's own mode and time are left alone.
    `progress` is given the bytes done so far, and all that there are.
    """
    run = _Run(source, sink, patience or Patience(0), progress)
    entries = run.worth_copying(run.patience.call(lambda: list(source.walk())))
    run.total_bytes = sum(entry.size for entry in entries)
    folders = [entry for entry in entries if entry.type == FOLDER]
    # A folder may be read-only, so it gets its mode last, and the deepest first.
    opening = [entry._replace(modified_ns=None) if entry.type == FOLDER else entry for entry in entries]
    if only_contents and opening[:1] and opening[0].type == FOLDER:
        opening[0], folders = opening[0]._replace(mode=0o777), folders[1:]
    run.send(opening)
    failed = {problem.path for problem in run.copied.problems}
    run.send([entry for entry in reversed(folders) if entry.path not in failed])
    run.find_clashes([entry.path for entry in entries if entry.type != FOLDER and entry.path not in failed])
    return run.copied


@dataclass
class _Run:
    source: End
    sink: End
    patience: Patience
    progress: Callable[[int, int], object] | None
    copied: Copied = field(default_factory=Copied)
    total_bytes: int = 0
    done_bytes: int = 0

    def worth_copying(self, entries: Iterable[Entry]) -> list[Entry]:
        kept = []
        for entry in entries:
            if entry.problem:
                self.copied.problems.append(Problem(entry.path, "unreadable", shown(entry.problem)))
            elif entry.type == OTHER:
                self._skip(entry, "special_file", "a pipe, a socket or a device")
            elif entry.type != FOLDER and entry.name.startswith(".") and entry.name.endswith(DRAFT_SUFFIX):
                self._skip(entry, "draft", "part of a copy that has not finished")
            else:
                kept.append(entry)
        return kept

    def send(self, entries: Sequence[Entry]) -> None:
        for start in range(0, len(entries), MOST_AT_ONCE):
            batch = entries[start : start + MOST_AT_ONCE]
            problems = self._insist(batch)
            for _ in range(_TRIES - 1):
                again = {path for path, problem in problems.items() if problem.code in _WORTH_ANOTHER_TRY}
                if again:
                    problems = {path: problem for path, problem in problems.items() if path not in again}
                    problems |= self._insist([entry for entry in batch if entry.path in again])
            arrived = [entry for entry in batch if entry.type != FOLDER and entry.path not in problems]
            self.copied.files += len(arrived)
            self.copied.size_bytes += sum(entry.size for entry in arrived)
            self.copied.problems += problems.values()
            self.done_bytes += sum(entry.size for entry in batch)
            self._report(0)

    def find_clashes(self, paths: Sequence[str]) -> None:
        """A disk that ignores case, as a Mac's does, keeps only one of README and readme."""
        sent = Counter(map(_folded, paths))
        if alike := [path for path in paths if sent[_folded(path)] > 1]:
            kept = self.patience.call(lambda: Counter(_folded(entry.path) for entry in self.sink.walk()))
            for path in (each for each in alike if kept[_folded(each)] < sent[_folded(each)]):
                message = f"{shown(path)} differs from another name only in ways that the target's disk ignores."
                self.copied.problems.append(Problem(path, "name_clash", message))

    def _insist(self, batch: Sequence[Entry]) -> dict[str, Problem]:
        self.patience.renew()
        most_held = 0
        while True:
            try:
                held = self._compare(batch)
                if (held_bytes := sum(each["offset"] for each in held.values())) > most_held:
                    most_held = held_bytes
                    self.patience.renew()
                orders = [line(entry._asdict() | {"held": held.get(entry.path)}) for entry in batch]
                with closing(self._counted(self.source.pack([*orders, END]), held_bytes)) as chunks:
                    return self._take_in(self.sink.unpack(chunks))
            except Interrupted as cause:
                self.patience.wait(cause)

    def _compare(self, batch: Sequence[Entry]) -> dict[str, dict[str, Any]]:
        if not (files := {entry.path: line(entry._asdict()) for entry in batch if entry.type == FILE}):
            return {}
        rows = Reader(self.sink.compare([*files.values(), END])).rows()
        sound = (row for row in rows if isinstance(row.get("path"), str) and type(row.get("offset")) is int)
        return {row["path"]: row for row in sound if row["path"] in files}

    def _take_in(self, receipt: dict[str, Any]) -> dict[str, Problem]:
        try:
            self.copied.unchanged += int(receipt["unchanged"])
            found = [
                Problem(str(each["path"]), str(each["code"]), str(each["message"])) for each in receipt["problems"]
            ]
        except (LookupError, TypeError, ValueError):
            raise FileError("invalid", "The other end did not say what it has received.") from None
        return {problem.path: problem._replace(message=shown(problem.message)) for problem in found}

    def _counted(self, chunks: Iterable[bytes], passed: int) -> Generator[bytes, None, None]:
        for chunk in chunks:
            yield chunk
            self._report(passed := passed + len(chunk))

    def _report(self, in_this_batch: int) -> None:
        if self.progress:
            self.progress(min(self.done_bytes + in_this_batch, self.total_bytes), self.total_bytes)

    def _skip(self, entry: Entry, code: str, what: str) -> None:
        if not entry.path:
            raise FileError("wrong_type", f"It is {what}, which cannot be copied.")
        self.copied.skipped.append(Problem(entry.path, code, f"{shown(entry.path)} is {what}."))


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()
