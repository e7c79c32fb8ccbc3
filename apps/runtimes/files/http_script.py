"""One HTTP request and its answer, both streamed. As `server_script.py`, it runs in the image's Python."""

from __future__ import annotations

import re
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException, parse_headers
from urllib.parse import parse_qsl, unquote

from gsharectl.transfer.entries import FileError, Interrupted, line
from gsharectl.transfer.stream import CHUNK_BYTES, QUIET_SECONDS, in_chunks

JSON, BYTES = "application/json", "application/octet-stream"
_PAUSE_SECONDS = 600  # A download may wait this long for its reader.
_MAX_LINE_BYTES = 64 * 1024
_STATUSES = {
    "invalid": HTTPStatus.BAD_REQUEST,
    "checksum_mismatch": HTTPStatus.BAD_REQUEST,
    "read_only": HTTPStatus.FORBIDDEN,
    "permission_denied": HTTPStatus.FORBIDDEN,
    "not_found": HTTPStatus.NOT_FOUND,
    "range_not_satisfiable": HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE,
    "io_error": HTTPStatus.INTERNAL_SERVER_ERROR,
    "too_many_requests": HTTPStatus.SERVICE_UNAVAILABLE,
    "no_room": HTTPStatus.INSUFFICIENT_STORAGE,
}


class Exchange:
    """A connection that fails raises `Interrupted`, so an OSError is always the disk's."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(QUIET_SECONDS)
        if connection.family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection, self._incoming = connection, connection.makefile("rb")
        self.has_answered = False
        try:
            self.method, target, _version = self._incoming.readline(_MAX_LINE_BYTES).decode("latin-1").split(" ")
            self.headers = parse_headers(self._incoming)
        except (OSError, ValueError, HTTPException):
            self._incoming.close()
            raise Interrupted from None
        path, _, query = target.partition("?")
        self.path = unquote(path.encode("latin-1").decode(errors="surrogateescape"), errors="surrogateescape")
        self.query = dict(parse_qsl(query, keep_blank_values=True))

    @property
    def length(self) -> int | None:
        """The body's, if it is known."""
        return None if self.headers.get("Transfer-Encoding") else int(self.headers.get("Content-Length") or 0)

    def body(self) -> Iterator[bytes]:
        try:
            if self.length is not None:
                yield from self._read(self.length)
                return
            while size := int(self._incoming.readline(_MAX_LINE_BYTES).partition(b";")[0], 16):
                yield from self._read(size)
                self._incoming.readline(2)
        except (OSError, ValueError):
            raise Interrupted from None

    def answer(self, fields: dict[str, object], status: int = HTTPStatus.OK, **headers: str) -> None:
        content = line(fields)
        self.begin(status, {"Content-Type": JSON, "Content-Length": len(content), **headers})
        if self.method != "HEAD":
            self.send(content)

    def refuse(self, error: FileError, **headers: str) -> None:
        fields = {"code": error.code, "message": str(error), "details": error.details}
        self.answer({"error": fields}, _STATUSES.get(error.code, HTTPStatus.CONFLICT), **headers)

    def stream(self, pieces: Iterable[bytes], headers: Mapping[str, object]) -> None:
        """What fails before the first chunk is ready can still be refused."""
        chunks = in_chunks(pieces)
        chunk = next(chunks, b"")
        self.begin(HTTPStatus.OK, {**headers, "Transfer-Encoding": "chunked"})
        if self.method != "HEAD":
            while chunk:
                self.send(b"%x\r\n%b\r\n" % (len(chunk), chunk))
                chunk = next(chunks, b"")
            self.send(b"0\r\n\r\n")

    def begin(self, status: int, headers: Mapping[str, object]) -> None:
        lines = [f"HTTP/1.1 {status:d} {HTTPStatus(status).phrase}", "Connection: close"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        self.has_answered = True
        self._connection.settimeout(_PAUSE_SECONDS)
        self.send("\r\n".join([*lines, "", ""]).encode())

    def send(self, content: bytes) -> None:
        try:
            self._connection.sendall(content)
        except OSError:
            raise Interrupted from None

    def close(self) -> None:
        """To hang up on a caller that still sends would lose what it has yet to read, such as why it was refused."""
        with self._incoming, suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
            self._connection.settimeout(QUIET_SECONDS)
            while self._connection.recv(CHUNK_BYTES):
                pass

    def number(self, name: str, pattern: str, base: int = 10) -> int | None:
        if (text := self.query.get(name)) is not None and not re.fullmatch(pattern, text):
            raise FileError("invalid", f"{name}: this is not a number that it can be.")
        return None if text is None else int(text, base)

    def _read(self, size: int) -> Iterator[bytes]:
        while size > 0:
            if not (piece := self._incoming.read(min(size, CHUNK_BYTES))):
                raise Interrupted
            size -= len(piece)
            yield piece
