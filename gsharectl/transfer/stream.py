"""The three steps of copying a batch of entries, each at the end that has the disk.

1. `compare`: the receiver says what it holds of each file, whole or as a draft, with the SHA-256 of that.
2. `pack`: the sender checks that against its own file, and sends what is left. Each entry is a line of JSON. A file's
   bytes follow, and then a line with their SHA-256.
3. `unpack`: the receiver checks those, and only then puts the file in its place.

A step that hashes for long yields b"" meanwhile, which `in_chunks` turns into blank lines to keep a connection open.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from gsharectl.transfer import drafts
from gsharectl.transfer.entries import (
    FILE,
    FOLDER,
    LINK,
    MOST_AT_ONCE,
    Entry,
    FileError,
    Interrupted,
    Problem,
    joined,
    line,
    names_in,
    shown,
)
from gsharectl.transfer.room import Room
from gsharectl.transfer.tree import Tree, entry_of, stamp_of, type_of

CHUNK_BYTES = 512 * 1024
MAX_LINE_BYTES = 128 * 1024
QUIET_SECONDS = 60  # After so long without a byte, either end takes the other for gone.
_HEARTBEAT_SECONDS = 2
END = line({"end": True})


class Reader:
    """Lines of JSON with bytes between them."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._chunk, self._at = iter(chunks), b"", 0

    def rows(self) -> Iterator[dict[str, Any]]:
        """Up to `END`, without which a stream that was cut short could pass for a whole one."""
        while not (row := self.row()).get("end"):
            yield row

    def row(self) -> dict[str, Any]:
        return parse_row(self.line())

    def line(self) -> bytes:
        text = b""
        while not text.endswith(b"\n"):
            self._fill()
            end = self._chunk.find(b"\n", self._at) + 1 or len(self._chunk)
            text, self._at = (text + self._chunk[self._at : end]).lstrip(), end
            if len(text) > MAX_LINE_BYTES:
                raise FileError("invalid", f"A line can have {MAX_LINE_BYTES:,} bytes.")
        return text

    def pieces(self, size: int) -> Iterator[memoryview]:
        while size:
            self._fill()
            piece = memoryview(self._chunk)[self._at : self._at + size]
            self._at, size = self._at + len(piece), size - len(piece)
            yield piece

    def _fill(self) -> None:
        while self._at == len(self._chunk):
            if (chunk := next(self._chunks, None)) is None:
                raise Interrupted("The connection ended in the middle of a copy.")
            self._chunk, self._at = chunk, 0


def parse_row(text: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(text), dict):
            return row
    raise FileError("invalid", "A line is not a JSON object.")


def batch_in(reader: Reader) -> list[dict[str, Any]]:
    rows = []
    for row in reader.rows():
        rows.append(row)
        if len(rows) > MOST_AT_ONCE:
            raise FileError("invalid", f"A request can name {MOST_AT_ONCE:,} entries.")
    return rows


def in_chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Gather small pieces, but not for long."""
    held: list[bytes] = []
    size, due = 0, time.monotonic() + _HEARTBEAT_SECONDS
    for piece in pieces:
        is_due = time.monotonic() >= due
        if piece or is_due:
            held.append(piece or b"\n")
            size += len(held[-1])
        if is_due or size >= CHUNK_BYTES // 2:
            yield b"".join(held)
            held, size, due = [], 0, time.monotonic() + _HEARTBEAT_SECONDS
    if held:
        yield b"".join(held)


def hashing(descriptor: int, start: int, end: int) -> Generator[bytes, None, str]:
    digest = hashlib.sha256()
    while start < end and (piece := os.pread(descriptor, min(end - start, CHUNK_BYTES), start)):
        digest.update(piece)
        start += len(piece)
        yield b""
    return digest.hexdigest()


def compare(tree: Tree, top: tuple[str, ...], entries: Sequence[Entry], room: Room) -> Iterator[bytes]:
    """What cannot fit is refused before anything is yielded, and so before anything is sent."""
    candidates, needed = [], 0
    for entry in (each for each in entries if each.type == FILE):
        with suppress(OSError, FileError):  # `unpack` says what is in the way.
            names = top + names_in(entry.path)
            whole, draft = _size_of(tree, names), _size_of(tree, drafts.draft_of(names)) if names else None
            needed += entry.size - (whole or 0) - (draft or 0)
            if draft and draft <= entry.size:
                candidates.append((entry.path, drafts.draft_of(names), True))
            elif whole == entry.size:
                candidates.append((entry.path, names, False))
    room.check(needed)
    for path, names, is_draft in candidates:
        with suppress(OSError, FileError), tree.reading(names) as descriptor:
            # The connection that was cut may have yet to notice.
            deadline = time.monotonic() + QUIET_SECONDS + drafts.LOCK_SECONDS
            while is_draft and not drafts.try_lock(descriptor, fcntl.LOCK_SH) and time.monotonic() < deadline:
                time.sleep(0.05)
                yield b""
            found = os.fstat(descriptor)
            sha256 = yield from hashing(descriptor, 0, found.st_size)
            yield line({"path": path, "offset": found.st_size, "sha256": sha256, "stamp": stamp_of(found)})
    yield END


def pack(tree: Tree, top: tuple[str, ...], orders: Sequence[Mapping[str, Any]]) -> Iterator[bytes]:
    """An order is an entry, with `held` if `compare` gave a line for it."""
    for entry, held in [(Entry.parse(order), _held_in(order)) for order in orders]:
        if entry.type != FILE:
            yield line(entry._asdict())
            continue
        try:
            with tree.reading(top + names_in(entry.path)) as descriptor:
                yield from _pack_file(descriptor, entry.path, held)
        except (OSError, FileError) as error:
            yield line({"path": entry.path, "error": _described(error, joined(*top, entry.path))})
    yield END


def unpack(tree: Tree, top: tuple[str, ...], reader: Reader, room: Room) -> dict[str, Any]:
    """One entry's failure spoils no other, unless it is for want of room."""
    problems, unchanged = [], 0
    for count, row in enumerate(reader.rows(), 1):
        if count > MOST_AT_ONCE:
            raise FileError("invalid", f"A request can name {MOST_AT_ONCE:,} entries.")
        entry = Entry.parse({"type": FILE, **row})
        names = top + names_in(entry.path)
        body = _Body(reader, entry, row) if entry.type == FILE and "error" not in row else None
        try:
            _raise_senders(row)
            if body:
                unchanged += _unpack_file(tree, names, entry, body, room)
            elif entry.type in (FOLDER, LINK):
                (drafts.put_folder if entry.type == FOLDER else drafts.put_link)(tree, names, entry, room)
        except (OSError, UnicodeError, FileError) as error:
            if (failure := FileError.of(error, joined(*names))).code == "no_room":
                raise failure from None
            problems.append(Problem(entry.path, failure.code, str(failure)))
        if body:
            body.skip()
    return {"unchanged": unchanged, "problems": [problem._asdict() for problem in problems]}


class _Body:
    """A file's bytes in a stream, from `offset` on."""

    def __init__(self, reader: Reader, entry: Entry, row: Mapping[str, Any]) -> None:
        self.offset, self.stamp = row.get("offset", 0), row.get("stamp")
        if type(self.offset) is not int or not 0 <= self.offset <= entry.size:
            raise FileError("invalid", "An offset lies outside its file.")
        self.pieces = reader.pieces(entry.size - self.offset)
        self._reader = reader
        self._last_line: dict[str, Any] | None = None

    def skip(self) -> dict[str, Any]:
        """Pass over what is left, and return the line that follows."""
        if self._last_line is None:
            for _ in self.pieces:
                pass
            self._last_line = self._reader.row()
        return self._last_line


def _pack_file(descriptor: int, path: str, held: tuple[int, str, str]) -> Iterator[bytes]:
    """Once it has yielded a line it raises no OSError, since the bytes that it promised have to follow."""
    before, (offset, held_sha256, stamp) = os.fstat(descriptor), held
    if offset > before.st_size or held_sha256 != (yield from hashing(descriptor, 0, offset)):
        offset, stamp = 0, ""
    yield line({**entry_of(path, before)._asdict(), "offset": offset, "stamp": stamp})
    digest, at, end = hashlib.sha256(), offset, before.st_size
    try:
        while at < end and (piece := os.pread(descriptor, min(end - at, CHUNK_BYTES), at)):
            digest.update(piece)
            at += len(piece)
            yield piece
        is_sound = at == end
        if is_sound and stamp_of(os.fstat(descriptor)) != stamp_of(before):
            # A log that has only grown is sound as far as it was sent.
            is_sound = digest.hexdigest() == (yield from hashing(descriptor, offset, end))
            is_sound = is_sound and (not offset or held_sha256 == (yield from hashing(descriptor, 0, offset)))
        if not is_sound:
            raise FileError("changed", f"{shown(path)} changed while it was read.")
    except (OSError, FileError) as error:
        for start in range(at, end, CHUNK_BYTES):
            yield bytes(min(end - start, CHUNK_BYTES))
        yield line({"error": _described(error, path)})
    else:
        yield line({"sha256": digest.hexdigest()})


def _unpack_file(tree: Tree, names: tuple[str, ...], entry: Entry, body: _Body, room: Room) -> bool:
    """Return whether the file was there already."""
    if body.offset == entry.size and (found := tree.look(names)) and stamp_of(found) == body.stamp:
        _raise_senders(body.skip())
        with tree.reading(names) as descriptor:
            drafts.set_metadata(descriptor, entry.mode, entry.modified_ns)
        return True
    with drafts.drafting(tree, names, room) as draft:
        if body.offset and (stamp_of(os.fstat(draft.descriptor)), draft.size) != (body.stamp, body.offset):
            raise FileError("changed", f"{shown(joined(*names))} changed while it was copied.")
        draft.begin(body.offset, entry.size)
        digest = hashlib.sha256()
        for piece in body.pieces:
            digest.update(piece)
            draft.write(piece)
        if (last_line := body.skip()).get("sha256") != digest.hexdigest():
            draft.discard()
            _raise_senders(last_line)
            raise FileError("checksum_mismatch", f"{shown(joined(*names))} was damaged on its way.")
        draft.finish(entry.mode, entry.modified_ns)
    return False


def _size_of(tree: Tree, names: tuple[str, ...]) -> int | None:
    found = tree.look(names)
    return found.st_size if found and type_of(found) == FILE else None


def _held_in(order: Mapping[str, Any]) -> tuple[int, str, str]:
    held = order.get("held")
    if not (isinstance(held, dict) and type(held.get("offset")) is int and held["offset"] >= 0):
        return 0, "", ""
    return held["offset"], str(held.get("sha256")), str(held.get("stamp"))


def _described(error: Exception, path: str) -> list[str]:
    failure = FileError.of(error, path)
    return [failure.code, str(failure)]


def _raise_senders(row: Mapping[str, Any]) -> None:
    if isinstance(error := row.get("error"), list) and error:
        raise FileError(str(error[0]), shown(str(error[-1])))
