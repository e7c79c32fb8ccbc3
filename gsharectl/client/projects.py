import base64
import json
import os
import posixpath
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypedDict, TypeVar, cast

from gsharectl.api import Row
from gsharectl.client.subject import Subject, given
from gsharectl.errors import Exit, Failure
from gsharectl.workdir.snapshot import PIECE_BYTES, ChangedMeanwhileError, Entry, Snapshot

T = TypeVar("T")

TRIES = 3
# With one file's pieces or a piece more, a request stays within the API's 2 MiB.
_BATCH_BYTES = 1200 * 1024
_BATCH_PIECES = 2000


class Project(TypedDict):
    id: str
    file_count: int
    size_bytes: int
    created_at: str
    used_at: str


class Projects(Subject[Project]):
    path, prefix, noun = "/projects", "prj", "project"

    def send(self, folder: str | os.PathLike[str]) -> Project:
        """Send a folder as it is now, less what is ignored. The result can be any job's `workdir`."""
        if not (root := Path(folder).expanduser().resolve()).is_dir() or not os.fspath(folder):
            raise Failure(Exit.USAGE, f"There is no folder {os.fspath(folder)!r} to send.")
        restless = ""
        for _ in range(TRIES):
            try:
                snapshot = Snapshot(root, self._api.url)
                project = self._send(snapshot)
            except ChangedMeanwhileError as error:
                restless = str(error)
            else:
                snapshot.remember_as(project["id"])
                return project
        raise Failure(Exit.THIS_COMPUTER, f"{restless} keeps changing while it is sent. Name it in .gshareignore.")

    def _called(self, name: str) -> Project:
        raise Failure(Exit.NOT_FOUND, f"A project has no name, and {name!r} is not the id of one.")

    def _send(self, snapshot: Snapshot) -> Project:
        try:
            return self._send_changes(snapshot)
        except Failure as failure:
            if failure.code != "base_gone":
                raise
        snapshot.base = None
        return self._send_changes(snapshot)

    def _send_changes(self, snapshot: Snapshot) -> Project:
        """Many changes take several requests, each of which builds on the project that the one before it made."""
        changes, base, project = snapshot.changes(), snapshot.base, Row()
        self._remark_on_links(changes)
        for batch in list(_batches(changes.items(), lambda change: len(json.dumps(change)))) or [[]]:
            body = given(base=base, files=dict(batch))
            digests = {digest for _, entry in batch if entry for digest in entry.get("pieces", ())}
            if digests and len(digests) < 100 and snapshot.size_of(digests) <= PIECE_BYTES:  # Spares two requests.
                body["contents"] = list(_encoded(snapshot.pieces(digests)))
            project = self._save(body, snapshot)
            base = project["id"]
        return cast(Project, project)

    def _save(self, body: Row, snapshot: Snapshot) -> Row:
        for _ in range(TRIES):
            try:
                return self._api.post(self.path, body)
            except Failure as failure:
                if failure.code != "pieces_missing":
                    raise
                missing = cast(Row, failure.details)["missing"]
            if (size := snapshot.size_of(missing)) > 8 * 2**20:
                self._api.remark(f"Sending {size // 2**20} MiB of the project.")
            for contents in _batches(_encoded(snapshot.pieces(missing)), len, most=_BATCH_PIECES):
                self._api.post(f"{self.path}/pieces", {"contents": contents})
        return self._api.post(self.path, body)

    def _remark_on_links(self, changes: dict[str, Entry | None]) -> None:
        for path, entry in changes.items():
            target = entry.get("link", "") if entry else ""
            if target and posixpath.normpath(posixpath.join(posixpath.dirname(path), target)).startswith(("/", "..")):
                self._api.remark(f"{path} is a link to {target}, outside the project. Only the link is sent.")


def _encoded(pieces: Iterable[bytes]) -> Iterator[str]:
    return (base64.b64encode(zlib.compress(piece, 3)).decode() for piece in pieces)


def _batches(items: Iterable[T], size_of: Callable[[T], int], *, most: int = 0) -> Iterator[list[T]]:
    batch, size = list[T](), 0
    for item in items:
        batch.append(item)
        if (size := size + size_of(item)) >= _BATCH_BYTES or len(batch) == most:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
