import os
import posixpath
import re
import socket
import ssl
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPSConnection
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from gsharectl import credentials
from gsharectl.api import Api, Row
from gsharectl.client import lookup
from gsharectl.client.lookup import Ref
from gsharectl.client.volumes import Volumes
from gsharectl.errors import Exit, Failure
from gsharectl.transfer import copying
from gsharectl.transfer.copying import Copied, End, LocalEnd
from gsharectl.transfer.entries import FOLDER, Entry, FileError, Interrupted, joined, shown
from gsharectl.transfer.remote import Patience, RemoteFolder, Way
from gsharectl.transfer.stream import QUIET_SECONDS

LocalPath = str | os.PathLike[str]
Progress = Callable[[int, int], object]

PATIENCE_SECONDS = 300  # A file server's first start on a node may have to download an image.
_TICKET_SECONDS = 1800  # Half of its life.
_HOME = re.compile(r"\A(~|/home/jovyan)(/|\Z)")
_EXITS = {"not_found": Exit.NOT_FOUND, "invalid": Exit.USAGE, "unreachable": Exit.UNREACHABLE}
_COLLECTIONS = {"ses": "/sessions", "vol": "/volumes", "job": "/jobs", "swp": "/sweeps"}


class _Place(NamedTuple):
    folder: RemoteFolder
    path: str
    typed: str  # What followed the colon.
    route: str  # The same for every name of one workspace or volume.


def is_remote(text: str) -> bool:
    """As for scp, `./a:b` is a file on this computer."""
    return bool(re.match(r"[^/:]+:", text))


def name_of_copy(source: str) -> str:
    """What it is called once it is in a folder. Empty if it stands for what is in it."""
    return _name_of(_HOME.sub("", source.partition(":")[2]) if is_remote(source) else source)


class Files:
    """A `remote` is `NAME:path`. NAME is a session, a volume, or a job or a sweep, which stands for its outputs."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._found: dict[str, tuple[RemoteFolder, str, str]] = {}
        self._last_news = ""

    def ls(self, remote: Ref, *, recursive: bool = False) -> list[Entry]:
        """List what is in a folder, by name, or give a file's own entry."""
        place = self._place(remote, to_read=True)

        def listing() -> list[Entry]:
            entries = list(place.folder.walk(place.path)) if recursive else []
            return entries[1:] or list(place.folder.ls(place.path))

        with _as_failure():
            return self._patience().call(listing)

    def upload(
        self, source: LocalPath, remote: Ref, *, recursive: bool = True, progress: Progress | None = None
    ) -> Copied:
        """Copy a file or a folder there. Repeating it sends only what is missing."""
        path = Path(os.path.realpath(source))
        if not path.exists():
            raise Failure(Exit.THIS_COMPUTER, f"{shown(os.fspath(source))}: No such file or directory.", "not_found")
        end = LocalEnd(path) if path.is_dir() else LocalEnd(path.parent, path.name)
        with _as_failure():
            return self._to_remote(end, os.fspath(source), path.is_dir(), self._place(remote), recursive, progress)

    def download(
        self, remote: Ref, target: LocalPath = ".", *, recursive: bool = True, progress: Progress | None = None
    ) -> Copied:
        """Copy a file or a folder to this computer. Nothing is written outside `target`."""
        place, typed = self._place(remote, to_read=True), os.fspath(target)
        with _as_failure():
            is_folder = self._is_folder(place, recursive)
            path = Path(os.path.realpath(typed))
            name = _name_inside(place.typed, typed, is_folder=is_folder, into_folder=path.is_dir)
            sink = LocalEnd(path, name) if name or not _name_of(place.typed) else LocalEnd(path.parent, path.name)
            try:
                sink.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise Failure(Exit.THIS_COMPUTER, str(FileError.of(error, typed))) from None
            return self._copy(place.folder.at(place.path), sink, place.typed, progress)

    def copy(self, source: Ref, target: Ref, *, recursive: bool = True, progress: Progress | None = None) -> Copied:
        """Copy from one remote to another, by way of this computer."""
        place, into = self._place(source, to_read=True), self._place(target)
        with _as_failure():
            is_folder, end = self._is_folder(place, recursive), place.folder.at(place.path)
            if is_folder and _lands_inside(place, into):  # Each repeat would copy the last copy too.
                raise Failure(Exit.USAGE, f"{shown(place.typed)} cannot be copied into itself.", "into_itself")
            return self._to_remote(end, place.typed, is_folder, into, recursive, progress)

    def read(self, remote: Ref, *, max_bytes: int = 64 * 2**20) -> bytes:
        """Give a small file's bytes."""
        place = self._place(remote, to_read=True)
        with _as_failure():
            return self._patience().call(lambda: place.folder.read(place.path, max_bytes=max_bytes))

    def remove(self, remote: Ref, *, recursive: bool = False) -> None:
        """Delete a file, a link or an empty folder or, with `recursive`, a folder and all that is in it."""
        place, tries = self._place(remote), count()

        def attempt() -> bool:
            is_repeat = next(tries) > 0  # The last try may have done it, and lost its answer.
            return place.folder.delete(place.path, recursive=recursive) or is_repeat

        with _as_failure():
            if not self._patience().call(attempt):
                raise FileError("not_found", f"{shown(lookup.id_or_name(remote))}: No such file or directory.")

    def _to_remote(
        self, source: End, typed: str, is_folder: bool, place: _Place, recursive: bool, progress: Progress | None
    ) -> Copied:
        if is_folder and not recursive:
            raise _needs_recursive(typed)

        def into_folder() -> bool:
            found = self._patience().call(lambda: place.folder.stat(place.path))
            return found is not None and found.type == FOLDER

        name = _name_inside(typed, place.typed, is_folder=is_folder, into_folder=into_folder)
        path = joined(place.path, name) if name else f"{place.path}/"  # So a link that the person named is followed.
        return self._copy(source, place.folder.at(path), typed, progress)

    def _copy(self, source: End, sink: End, typed: str, progress: Progress | None) -> Copied:
        only_contents = not _name_of(typed)
        copied = copying.copy(source, sink, only_contents=only_contents, patience=self._patience(), progress=progress)
        for each in copied.skipped[: lookup.MAX_LISTED]:
            self._api.remark(f"Skipped: {each.message}")
        if copied.problems:
            messages = lookup.listed([each.message for each in copied.problems], " ")
            details = {"files": copied.files, "problems": [each._asdict() for each in copied.problems]}
            raise Failure(Exit.REFUSED, f"Not everything was copied. {messages}", "not_all_copied", details)
        return copied

    def _is_folder(self, place: _Place, recursive: bool) -> bool:
        if (found := self._patience().call(lambda: place.folder.stat(place.path))) is None:
            raise FileError("not_found", f"{shown(place.path)}: No such file or directory.")
        if found.type == FOLDER and not recursive:
            raise _needs_recursive(place.typed)
        return found.type == FOLDER

    def _patience(self) -> Patience:
        return Patience(PATIENCE_SECONDS, self._say_once)

    def _say_once(self, news: str) -> None:
        if news != self._last_news:
            self._api.remark(f"{news} Trying again.")
        self._last_news = news

    def _place(self, remote: Ref, *, to_read: bool = False) -> _Place:
        name, _, typed = lookup.id_or_name(remote).partition(":")
        path = posixpath.normpath(_HOME.sub("", typed).lstrip("/"))
        if path.partition("/")[0] == "..":
            raise Failure(Exit.USAGE, f"{shown(typed)} is not a path inside the folder.")
        if name not in self._found or not _is_id(name):  # A name may have come to mean another.
            route, top = self._look_up(name, to_read)
            self._found[name] = RemoteFolder(_Ways(self._api, route)), top, route
        folder, top, route = self._found[name]
        return _Place(folder, joined(top, "" if path == "." else path), _HOME.sub("", typed), route)

    def _look_up(self, name: str, to_read: bool) -> tuple[str, str]:
        """The route that gives tickets, and the path in its folder."""
        row = {"id": found} if (found := _is_id(name)) else self._called(name, to_read)
        route = f"{_COLLECTIONS[row['id'][:3]]}/{row['id']}"
        if row["id"].startswith(("ses", "vol")):
            return f"{route}/files", ""
        if not (outputs := (row := self._api.get(route)).get("outputs")):
            advice = f" Its workspace is {row['session']}:" if row.get("session") else ""
            raise Failure(Exit.NOT_FOUND, f"{name} has no outputs, or none yet.{advice}", "no_outputs")
        return f"/volumes/{outputs['volume']}/files", outputs["path"]

    def _called(self, name: str, to_read: bool) -> Row:
        """One's own come first. Otherwise a colleague's volume could take a name, and what is copied there."""
        me = self._api.me["id"]

        def own(path: str) -> list[Row]:
            return [row for row in self._api.rows(path, owner=me, name=name) if row["name"] == name]

        sessions, volumes = own("/sessions"), [dict(row) for row in Volumes(self._api).list()]
        live = [row for row in sessions if row["state"] not in lookup.ENDED_STATES]
        named = [row for row in volumes if name in (row["name"], row["folder"])]
        rows = live + [row for row in named if row["owner"] == me]
        rows = rows or own("/sweeps") or [row for row in own("/jobs") if row.get("outputs")] or sessions or named
        rows = rows or own("/jobs")[:1]  # So that it is said to have no outputs, and not to be unknown.
        rows = lookup.newest_sweep(self._api, name, rows) if to_read else rows

        def choices() -> list[str]:
            theirs = self._api.rows("/sessions", owner=me)
            sweeps = [row for row in self._api.get("/sweeps", owner=me)["results"] if row["is_named"]]
            return [row["name"] for row in (*theirs, *volumes, *sweeps) if row.get("state") not in lookup.ENDED_STATES]

        return lookup.only("session, volume, sweep or job", name, rows, choices)


class _Ways:
    """Connections to where a ticket leads. The API token is never sent there."""

    def __init__(self, api: Api, route: str) -> None:
        self._api, self._route = api, route
        self._grant: Row = {}
        self._renew_at = 0.0
        self._tls: ssl.SSLContext | None = None

    def __call__(self, _adds: bool) -> Way:
        if time.time() >= self._renew_at:  # The other clock stands still while a laptop sleeps.
            self._grant, self._renew_at = self._api.post(self._route), time.time() + _TICKET_SECONDS
        url, headers = (
            self._grant["url"],
            {"Authorization": f"Bearer {self._grant['ticket']}", "User-Agent": "gsharectl"},
        )
        try:
            return self._connect(url, headers)
        except ssl.SSLCertVerificationError as error:
            raise FileError("unreachable", f"Cannot reach {urlsplit(url).netloc}: {error}.") from None
        except OSError as error:
            raise Interrupted(f"Cannot reach {urlsplit(url).netloc}: {error.strerror or error}.") from None

    def _connect(self, url: str, headers: Mapping[str, str]) -> Way:
        parts = urlsplit(url)
        host, is_https = parts.hostname or "", parts.scheme == "https"
        port = parts.port or (443 if is_https else 80)
        is_here = credentials.is_loopback(url) or host.endswith(".localhost")
        proxy_url = "" if is_here or proxy_bypass(host) else getproxies().get(parts.scheme, "")
        proxy = urlsplit(proxy_url if "://" in proxy_url else f"http://{proxy_url}")
        address = (proxy.hostname or "", proxy.port or 80) if proxy_url else (host, port)
        if is_https:
            self._tls = self._tls or ssl.create_default_context()
            connection: HTTPConnection = HTTPSConnection(*address, timeout=QUIET_SECONDS, context=self._tls)
        else:
            connection = HTTPConnection(*address, timeout=QUIET_SECONDS)
        login = b64encode(unquote(proxy.netloc.rpartition("@")[0]).encode()).decode()
        for_proxy = {"Proxy-Authorization": f"Basic {login}"} if login else {}
        if proxy_url and is_https:
            connection.set_tunnel(host, port, for_proxy)
        if host.endswith(".localhost"):  # It means this computer (RFC 6761), but many resolvers would ask DNS.
            plain = socket.create_connection(("localhost", port), QUIET_SECONDS)
            connection.sock = self._tls.wrap_socket(plain, server_hostname=host) if self._tls else plain
        else:
            connection.connect()
        is_relayed = proxy_url and not is_https
        return Way(connection, url if is_relayed else parts.path, {**headers, **(for_proxy if is_relayed else {})})


def _is_id(text: str) -> str | None:
    return next(filter(None, (lookup.as_id(prefix, text) for prefix in _COLLECTIONS)), None)


def _name_of(typed: str) -> str:
    """Empty for `.`, `folder/.` and a top, which stand for what is in them."""
    name = typed.rstrip("/").rpartition("/")[2]
    return "" if name in (".", "..") else name


def _name_inside(source: str, target: str, *, is_folder: bool, into_folder: Callable[[], bool]) -> str:
    """What the copy is called in the target, or "" if it is the target itself.

    Where a folder goes must not depend on what is there, or repeating the command would make a second copy inside it.
    """
    name, is_open_ended = _name_of(source), target.endswith("/") or not _name_of(target)
    if is_folder:
        return name if is_open_ended or name != _name_of(target) else ""
    return name if is_open_ended or into_folder() else ""


def _lands_inside(folder: _Place, target: _Place) -> bool:
    path = joined(target.path, _name_inside(folder.typed, target.typed, is_folder=True, into_folder=bool))
    is_below = path.startswith(f"{folder.path}/") if folder.path else bool(path)
    return is_below and folder.route == target.route


def _needs_recursive(typed: str) -> Failure:
    return Failure(Exit.USAGE, f"{shown(typed)} is a folder. Add -r to copy all that is in it.", "is_a_folder")


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except FileError as error:
        raise Failure(_EXITS.get(error.code, Exit.REFUSED), str(error), error.code) from None
    except Interrupted as cause:
        raise Failure(Exit.UNREACHABLE, f"{cause} Run it again to carry on.") from None
