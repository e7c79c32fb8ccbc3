"""A folder as a tar archive, made while it is sent. As `server_script.py`, it runs in the image's Python."""

from __future__ import annotations

import math
import os
import tarfile
from collections.abc import Iterator

from gsharectl.transfer.entries import FILE, FOLDER, LINK, Entry, FileError, joined, names_in, shown
from gsharectl.transfer.stream import CHUNK_BYTES
from gsharectl.transfer.tree import Tree, entry_of

LEFT_OUT = "NOT-IN-THIS-ARCHIVE.txt"
_MOST_NOTES = 1000
_TYPES = {FILE: tarfile.REGTYPE, FOLDER: tarfile.DIRTYPE, LINK: tarfile.SYMTYPE}


def archive(tree: Tree, top: tuple[str, ...], name: str) -> Iterator[bytes]:
    """Everything lies in a folder `name`. It is too late to refuse by then, so a last file says what is amiss."""
    notes = []
    for entry in tree.walk(top, depth=math.inf):
        try:
            if entry.problem:
                raise FileError("unreadable", entry.problem)
            if entry.type == FILE:
                with tree.reading(top + names_in(entry.path)) as descriptor:
                    yield from _file(descriptor, joined(name, entry.path))
            elif entry.type in _TYPES:
                yield _header(entry._replace(path=joined(name, entry.path)))
        except (OSError, FileError) as error:
            notes.append(f"{FileError.of(error, entry.path)}\n")
            del notes[_MOST_NOTES:]
    if text := "".join(notes).encode():
        yield _header(Entry(LEFT_OUT, FILE, len(text))) + text + bytes(-len(text) % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _file(descriptor: int, path: str) -> Iterator[bytes]:
    entry, at, failure = entry_of(path, os.fstat(descriptor)), 0, None
    yield _header(entry)
    try:
        while at < entry.size and (piece := os.read(descriptor, min(entry.size - at, CHUNK_BYTES))):
            at += len(piece)
            yield piece
        if at < entry.size or os.fstat(descriptor).st_mtime_ns != entry.modified_ns:
            failure = FileError("changed", f"{shown(path)} changed while it was read.")
    except OSError as error:
        failure = FileError.of(error, path)
    end = entry.size + -entry.size % tarfile.BLOCKSIZE
    for start in range(at, end, CHUNK_BYTES):
        yield bytes(min(end - start, CHUNK_BYTES))
    if failure:
        raise failure


def _header(entry: Entry) -> bytes:
    member = tarfile.TarInfo(entry.path)
    member.type, member.size, member.mode, member.linkname = _TYPES[entry.type], entry.size, entry.mode, entry.target
    member.mtime = (entry.modified_ns or 0) // 10**9
    return member.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")
