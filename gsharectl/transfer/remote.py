"""Asking a file server. The manual's page on files describes its routes."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

from gsharectl.transfer.entries import FOLDER, Entry, FileError, Interrupted, joined, names_in, shown
from gsharectl.transfer.stream import CHUNK_BYTES, Reader, in_chunks, parse_row

T = TypeVar("T")

NO_FILES_YET = "no_files_yet"  # Of a folder that nothing has been written to, and that is on no disk so far.
_MAX_ANSWER_BYTES = 64 * 2**20
_PASSING = (
    *(HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS),
    *(HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT),
)


class Way(NamedTuple):
    """For one request."""

    connection: HTTPConnection
    prefix: str  # Comes before each path, and ends in "/".
    headers: Mapping[str, str]


class Patience:
    """Paces the tries of something that is interrupted, for `seconds` since it last got anywhere."""

    def __init__(self, seconds: float, on_wait: Callable[[str], object] | None = None) -> None:
        self._seconds, self._on_wait = seconds, on_wait
        self.renew()

    def renew(self) -> None:
        self._end: float | None = None
        self._pause_seconds = 0.1

    def wait(self, cause: Interrupted) -> None:
        self._end = self._end or time.monotonic() + self._seconds
        if time.monotonic() >= self._end:
            raise cause
        if self._on_wait:
            self._on_wait(str(cause))
        time.sleep(self._pause_seconds)
        self._pause_seconds = min(self._pause_seconds * 2, 3)

    def call(self, attempt: Callable[[], T]) -> T:
        self.renew()
        while True:
            try:
                return attempt()
            except Interrupted as cause:
                self.wait(cause)


class RemoteFolder:
    """A workspace or a volume. Every call is safe to repeat, and raises `FileError` or `Interrupted`.

    A path starts at the folder's top, which is "". Links along it are followed if they stay inside. `connect` is told
    whether the request may add something.
    """

    def __init__(self, connect: Callable[[bool], Way]) -> None:
        self._connect = connect

    def walk(self, path: str = "", *, depth: int | None = None) -> Iterator[Entry]:
        """The entry itself, whose path is "", and then what is in it. No link in it is followed."""
        query = {"do": "list"} if depth is None else {"do": "list", "depth": str(depth)}
        try:
            with self._request("GET", path, query) as answer:
                reader = Reader(answer)
                reader.line()
                while (text := reader.line()) != b"]}\n":
                    yield Entry.parse(parse_row(text.lstrip(b",")))
        except FileError as error:
            if error.code != NO_FILES_YET:
                raise
            if path.strip("/"):
                raise FileError("not_found", f"{shown(path)}: No such file or directory.") from None
            yield Entry("", FOLDER, mode=0o755)

    def ls(self, path: str = "") -> Iterator[Entry]:
        """What is directly in a folder, by name. Of anything else, its own entry."""
        for entry in self.walk(path, depth=1):
            if entry.path:
                yield entry
            elif entry.problem:
                raise FileError("permission_denied", entry.problem)
            elif entry.type != FOLDER:
                yield entry._replace(path=path.rpartition("/")[2])

    def stat(self, path: str) -> Entry | None:
        with _unless_missing():
            return next(iter(list(self.walk(path, depth=0))), None)
        return None

    def stream(self, path: str) -> Iterator[bytes]:
        """A file's bytes. Of a folder, a tar archive."""
        with _as_missing(), self._request("GET", path, {}) as answer:
            yield from answer

    def read(self, path: str, *, max_bytes: int) -> bytes:
        """A longer file is refused with `too_large`."""
        with _as_missing(), self._request("GET", path, {"do": "read"}) as answer:
            return _whole(answer, max_bytes, path)

    def write(self, path: str, content: bytes | Iterable[bytes], *, mode: int | None = None) -> None:
        """Replace the file as a whole, or not at all. Missing folders are made."""
        query = {} if mode is None else {"mode": f"{mode:03o}"}
        if isinstance(content, bytes):
            query["sha256"] = hashlib.sha256(content).hexdigest()
        body = [content] if isinstance(content, bytes) else content
        self.ask("PUT", path, query, filter(None, body), adds=True)

    def make_folder(self, path: str) -> None:
        self.ask("POST", path, {"do": "mkdir"}, adds=True)

    def delete(self, path: str, *, recursive: bool = False) -> bool:
        """Return False if nothing was there. Of a link, only the link goes."""
        with _unless_missing():
            self.ask("DELETE", path, {"recursive": "true"} if recursive else {})
            return True
        return False

    def at(self, path: str) -> "RemoteEnd":
        """For `copying.copy`. A link that is written to is replaced, unless its path ends in "/"."""
        return RemoteEnd(self, path)

    def ask(
        self, method: str, path: str, query: dict[str, str], body: Iterable[bytes] | None = None, *, adds: bool = False
    ) -> dict[str, Any]:
        with self._request(method, path, query, body, adds=adds) as answer:
            return parse_row(_whole(answer, _MAX_ANSWER_BYTES, path))

    def exchange(self, path: str, step: str, body: Iterable[bytes], *, adds: bool) -> Iterator[bytes]:
        with _as_missing(), self._request("POST", path, {"do": step}, body, adds=adds) as answer:
            yield from answer

    @contextmanager
    def _request(
        self, method: str, path: str, query: dict[str, str], body: Iterable[bytes] | None = None, *, adds: bool = False
    ) -> Iterator[Iterator[bytes]]:
        names = names_in(joined(*(name for name in path.split("/") if name != ".")))
        target = quote(joined(*names) + "/" * (bool(names) and path.endswith("/")), errors="surrogateescape")
        connection, prefix, headers = self._connect(adds)
        with closing(connection):
            with _on_the_network():
                connection.putrequest(method, f"{prefix}{target}?{urlencode(query)}")
                for name, value in {**headers, **({} if body is None else {"Transfer-Encoding": "chunked"})}.items():
                    connection.putheader(name, value)
                connection.endheaders()
            if body is not None:
                _send(connection, body)
            with _on_the_network():
                response = connection.getresponse()
            with response:
                if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                    raise _refusal(response)
                yield _chunks(response)


class RemoteEnd(NamedTuple):
    folder: RemoteFolder
    path: str

    def walk(self) -> Iterator[Entry]:
        return self.folder.walk(self.path)

    def compare(self, orders: Iterable[bytes]) -> Iterator[bytes]:
        return self.folder.exchange(self.path, "compare", in_chunks(orders), adds=True)

    def pack(self, orders: Iterable[bytes]) -> Iterator[bytes]:
        return self.folder.exchange(self.path, "pack", in_chunks(orders), adds=False)

    def unpack(self, chunks: Iterable[bytes]) -> dict[str, Any]:
        return self.folder.ask("POST", self.path, {"do": "unpack"}, chunks, adds=True)


def _send(connection: HTTPConnection, body: Iterable[bytes]) -> None:
    """A server that stops listening may have said why."""
    for chunk in body:
        try:
            connection.send(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        except TimeoutError:
            raise Interrupted("The connection has stalled.") from None
        except OSError:
            return
    with suppress(OSError):
        connection.send(b"0\r\n\r\n")


def _chunks(response: HTTPResponse) -> Iterator[bytes]:
    with _on_the_network():
        while chunk := response.read1(CHUNK_BYTES):
            yield chunk
    if response.length:
        raise Interrupted("The connection ended in the middle of a file.")


def _whole(chunks: Iterable[bytes], max_bytes: int, path: str) -> bytes:
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > max_bytes:
            raise FileError("too_large", f"{shown(path)} has more than {max_bytes:,} bytes.")
    return bytes(content)


def _refusal(response: HTTPResponse) -> FileError | Interrupted:
    code, message = "unreachable", f"Something other than gShare answered HTTP {response.status}."
    with suppress(OSError, HTTPException, ValueError, LookupError, TypeError, RecursionError):
        error = json.loads(response.read(CHUNK_BYTES))["error"]
        code, message = str(error["code"]), shown(str(error["message"]))
    return Interrupted(message) if response.status in _PASSING else FileError(code, message)


@contextmanager
def _on_the_network() -> Iterator[None]:
    try:
        yield
    except (OSError, HTTPException) as error:
        raise Interrupted(f"The connection was lost: {getattr(error, 'strerror', None) or error}.") from None


@contextmanager
def _as_missing() -> Iterator[None]:
    try:
        yield
    except FileError as error:
        raise FileError("not_found", str(error)) if error.code == NO_FILES_YET else error from None


@contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except FileError as error:
        if error.code not in ("not_found", NO_FILES_YET):
            raise
