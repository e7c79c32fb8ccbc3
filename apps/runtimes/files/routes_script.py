"""What a file server does for each request. As `server_script.py`, it runs in the image's Python."""

from __future__ import annotations

import hashlib
import math
import os
import re
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from email.utils import formatdate
from http import HTTPStatus
from urllib.parse import quote

from apps.runtimes.files.archive_script import archive
from apps.runtimes.files.http_script import BYTES, JSON, Exchange
from apps.runtimes.local import folders
from gsharectl.transfer import drafts, stream
from gsharectl.transfer.entries import FILE, FOLDER, Entry, FileError, Interrupted, joined, line, names_in, shown
from gsharectl.transfer.room import Room
from gsharectl.transfer.tree import Tree, entry_of, stamp_of, type_of

SIZE_HEADER = "Gshare-Size"  # The folder's size in bytes. Only gShare and its gateways can send it.
MOST_REQUESTS = 32

# By method and `do`: the handler, and whether it changes anything.
_ROUTES = {
    ("GET", ""): ("get", False),
    ("GET", "read"): ("get_file", False),
    ("GET", "list"): ("list", False),
    ("GET", "checksum"): ("checksum", False),
    ("GET", "offset"): ("offset", False),
    ("POST", "pack"): ("pack", False),
    ("PUT", ""): ("put", True),
    ("DELETE", ""): ("delete", True),
    ("POST", "mkdir"): ("mkdir", True),
    ("POST", "compare"): ("compare", True),
    ("POST", "unpack"): ("unpack", True),
}
_RANGE = re.compile(r"bytes=([0-9]{0,19})-([0-9]{0,19})")
_CONTENT_RANGE = re.compile(r"bytes ([0-9]{1,18})-([0-9]{1,18})/([0-9]{1,18})")


class Served:
    def __init__(self, root: str, known_as: Sequence[str], read_only: bool, room: Room) -> None:
        self.root, self.known_as, self.read_only, self.room = root, known_as, read_only, room
        self.turns = threading.BoundedSemaphore(MOST_REQUESTS)


class Request:
    def __init__(self, exchange: Exchange, tree: Tree, room: Room) -> None:
        self._http, self._tree, self._room = exchange, tree, room
        self._asked = names_in(joined(*exchange.path.split("/")))

    @classmethod
    def answer_one(cls, connection: socket.socket, served: Served) -> None:
        with suppress(Interrupted), closing(Exchange(connection)) as exchange:
            has_turn = served.turns.acquire(blocking=False)
            try:
                if not has_turn:
                    raise FileError("too_many_requests", f"A folder takes {MOST_REQUESTS} requests at once.")
                cls._route(exchange, served)
            except (OSError, FileError) as error:
                if not exchange.has_answered:  # Otherwise the answer stays unfinished, which its reader sees.
                    exchange.refuse(FileError.of(error, exchange.path.strip("/")))
            finally:
                if has_turn:
                    served.turns.release()

    @classmethod
    def _route(cls, exchange: Exchange, served: Served) -> None:
        method = "GET" if exchange.method == "HEAD" else exchange.method
        if (route := _ROUTES.get((method, exchange.query.get("do", "")))) is None:
            raise FileError("invalid", "Files have no route with this method and `do`.")
        if route[1] and served.read_only:
            raise FileError("read_only", "You can only read these files.")
        served.room.size_bytes = int(exchange.headers.get(SIZE_HEADER) or 0)
        with closing(Tree(served.root, served.known_as)) as tree:
            getattr(cls(exchange, tree, served.room), f"_{route[0]}")()

    def _source(self) -> tuple[str, ...]:
        return self._tree.resolve(self._asked, follow_last=True)

    def _sink(self) -> tuple[str, ...]:
        return self._tree.resolve(self._asked, follow_last=self._http.path.endswith("/"))

    def _get(self) -> None:
        if (found := self._tree.look(names := self._source())) and type_of(found) == FOLDER:
            name = self._asked[-1] if self._asked else "files"
            self._http.stream(archive(self._tree, names, name), _attachment(f"{name}.tar"))
        else:
            self._get_file()

    def _get_file(self) -> None:
        with self._tree.reading(self._source()) as descriptor:
            found = os.fstat(descriptor)
            versions = {"ETag": f'"{stamp_of(found)}"', "Last-Modified": formatdate(found.st_mtime, usegmt=True)}
            headers, size = {**_attachment(self._asked[-1]), **versions, "Accept-Ranges": "bytes"}, found.st_size
            is_same = self._http.headers.get("If-Range") in (None, *versions.values())
            part = _range_in(self._http.headers.get("Range", ""), size) if is_same else None
            at, end = part or (0, size)
            if part and at >= end:
                refusal = FileError("range_not_satisfiable", f"The file has {size:,} bytes.")
                self._http.refuse(refusal, **{"Content-Range": f"bytes */{size}"})
                return
            headers.update({"Content-Range": f"bytes {at}-{end - 1}/{size}"} if part else {})
            self._http.begin(
                HTTPStatus.PARTIAL_CONTENT if part else HTTPStatus.OK, {**headers, "Content-Length": end - at}
            )
            while self._http.method == "GET" and (piece := os.pread(descriptor, min(end - at, stream.CHUNK_BYTES), at)):
                self._http.send(piece)
                at += len(piece)

    def _list(self) -> None:
        """It is JSON with an entry on each line, so that it can be read whole or as it comes."""
        depth = self._http.number("depth", "[0-9]{1,4}")
        entries = self._tree.walk(self._source(), depth=math.inf if depth is None else depth)

        def lines() -> Iterator[bytes]:
            yield b'{"results":[\n' + line(next(entries)._asdict())
            yield from (b"," + line(entry._asdict()) for entry in entries)
            yield b"]}\n"

        self._http.stream(lines(), {"Content-Type": JSON})

    def _checksum(self) -> None:
        def lines(descriptor: int) -> Iterator[bytes]:
            size = os.fstat(descriptor).st_size
            yield line({"size": size, "sha256": (yield from stream.hashing(descriptor, 0, size))})

        with self._tree.reading(self._source()) as descriptor:
            self._http.stream(lines(descriptor), {"Content-Type": JSON})

    def _offset(self) -> None:
        found = self._tree.look(drafts.draft_of(self._file_to_write()))
        self._http.answer({"offset": found.st_size if found and type_of(found) == FILE else 0})

    def _put(self) -> None:
        mode, modified_ns = self._http.number("mode", "0?[0-7]{3}", 8), self._http.number("modified_ns", "[0-9]{1,19}")
        if (modified_ns or 0) >= 2**63:
            raise FileError("invalid", "modified_ns: this is not a number that it can be.")
        offset, size = self._part_to_write()
        with drafts.drafting(self._tree, names := self._file_to_write(), self._room) as draft:
            if offset > draft.size:
                raise FileError("wrong_offset", f"Only {draft.size:,} bytes have arrived so far.", offset=draft.size)
            draft.begin(offset, size)
            digest = hashlib.sha256()
            for piece in self._http.body():
                digest.update(piece)
                draft.write(piece)
            if size is not None and draft.size < size:
                self._http.answer({"offset": draft.size}, HTTPStatus.ACCEPTED)
                return
            sha256 = _sha256_of(draft) if offset else digest.hexdigest()
            if self._http.query.get("sha256", sha256).lower() != sha256:
                draft.discard()
                raise FileError("checksum_mismatch", "What arrived has another SHA-256, so it was thrown away.")
            draft.finish(next(each for each in (mode, draft.former_mode, 0o644) if each is not None), modified_ns)
            entry = entry_of(joined(*names), os.fstat(draft.descriptor))
        self._http.answer({**entry._asdict(), "sha256": sha256})

    def _file_to_write(self) -> tuple[str, ...]:
        if self._http.path.endswith("/"):
            raise FileError("invalid", "Give the file's name too, and not only its folder.")
        return self._sink()

    def _part_to_write(self) -> tuple[int, int | None]:
        """Where the body begins, and the size of the whole file."""
        if (header := self._http.headers.get("Content-Range")) is None:
            return 0, self._http.length
        if found := _CONTENT_RANGE.fullmatch(header):
            first, last, size = map(int, found.groups())
            if last < size and last + 1 - first == self._http.length:
                return first, size
        raise FileError("invalid", "Content-Range has to be `bytes FIRST-LAST/SIZE`, and agree with Content-Length.")

    def _mkdir(self) -> None:
        names = self._tree.resolve(self._asked, follow_last=True)
        drafts.put_folder(self._tree, names, Entry("", FOLDER, mode=0o777), self._room)
        self._http.answer({})

    def _delete(self) -> None:
        if not (names := self._tree.resolve(self._asked, follow_last=False)):
            raise FileError("invalid", "Name what to delete. The folder itself goes with its session or volume.")
        if (found := self._tree.look(names)) is None:
            raise FileError("not_found", f"{shown(joined(*names))}: No such file or directory.")
        folder, name = self._tree.place(names)
        if type_of(found) != FOLDER:
            os.unlink(name, dir_fd=folder)
        elif self._http.query.get("recursive") == "true":
            folders.delete_in(folder, name)
        else:
            os.rmdir(name, dir_fd=folder)
        self._room.forget()
        self._http.answer({})

    def _compare(self) -> None:
        entries = [Entry.parse(row) for row in stream.batch_in(stream.Reader(self._http.body()))]
        self._http.stream(stream.compare(self._tree, self._sink(), entries, self._room), {"Content-Type": BYTES})

    def _pack(self) -> None:
        orders = stream.batch_in(stream.Reader(self._http.body()))
        self._http.stream(stream.pack(self._tree, self._source(), orders), {"Content-Type": BYTES})

    def _unpack(self) -> None:
        self._http.answer(stream.unpack(self._tree, self._sink(), stream.Reader(self._http.body()), self._room))


def _attachment(name: str) -> dict[str, str]:
    encoded = quote(name.encode(errors="replace"), safe="")
    return {"Content-Type": BYTES, "Content-Disposition": f"attachment; filename*=UTF-8''{encoded}"}


def _range_in(header: str, size: int) -> tuple[int, int] | None:
    """Its start and end. Several ranges, or nonsense, get the whole file."""
    if not (found := _RANGE.fullmatch(header)) or not any(found.groups()):
        return None
    if not found[1]:
        return max(size - int(found[2]), 0), size
    return int(found[1]), min(int(found[2] or size) + 1, size)


def _sha256_of(draft: drafts.Draft) -> str:
    digest = hashlib.sha256()
    for at in range(0, draft.size, stream.CHUNK_BYTES):
        digest.update(os.pread(draft.descriptor, stream.CHUNK_BYTES, at))
    return digest.hexdigest()
