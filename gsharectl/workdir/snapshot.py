"""A folder as the API lists it, and a note of the last time that it was sent. Losing that note only costs time."""

import hashlib
import json
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gsharectl.workdir import scanning

PIECE_BYTES = 256 * 1024
# A file that is this new could change again and keep its times, which some file systems count in two seconds.
_SETTLED_AFTER_NS = 2 * 10**9

Entry = dict[str, Any]


class ChangedMeanwhileError(Exception):
    """Its argument is the file's path."""


class Snapshot:
    def __init__(self, folder: Path, server: str) -> None:
        self._folder, self._note = folder, _note_for(folder, server)
        self.base, self._earlier = _read_note(self._note)
        self._marks: dict[str, str] = {}
        self._sizes: dict[str, int] = {}  # Of the pieces that were read now.
        self.entries: dict[str, Entry] = {}
        settled = time.time_ns() - _SETTLED_AFTER_NS
        for path, status in scanning.scan(folder).items():
            mark = f"{status.st_ino} {status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            earlier_mark, entry = self._earlier.get(path) or ("", {})
            self.entries[path] = entry if mark == earlier_mark else self._entry(path, status)
            self._marks[path] = mark if status.st_ctime_ns < settled else ""

    def changes(self) -> dict[str, Entry | None]:
        """Since `base`. What is removed comes first, so that any first part of them makes a valid project."""
        earlier = self._earlier if self.base else {}
        gone: dict[str, Entry | None] = dict.fromkeys(earlier.keys() - self.entries.keys())
        return gone | {
            path: now for path, now in self.entries.items() if path not in earlier or earlier[path][1] != now
        }

    def size_of(self, digests: Iterable[str]) -> int:
        """At most."""
        return sum(self._sizes.get(digest, PIECE_BYTES) for digest in digests)

    def pieces(self, digests: Iterable[str]) -> Iterator[bytes]:
        wanted = set(digests)
        for path, entry in self.entries.items():
            for number, digest in enumerate(entry.get("pieces", ())):
                if digest in wanted:
                    wanted.remove(digest)
                    yield self._piece(path, number, digest)

    def remember_as(self, project_id: str) -> None:
        files = {path: [self._marks[path], entry] for path, entry in self.entries.items()}
        draft = self._note.with_suffix(f".{os.urandom(4).hex()}")
        with suppress(OSError):
            self._note.parent.mkdir(0o700, parents=True, exist_ok=True)
            try:
                draft.write_text(json.dumps([project_id, files]))
                draft.replace(self._note)
            finally:
                draft.unlink(missing_ok=True)

    def _entry(self, path: str, status: os.stat_result) -> Entry:
        if stat.S_ISDIR(status.st_mode):
            return {}
        try:
            if stat.S_ISLNK(status.st_mode):
                return {"link": os.readlink(self._folder / path)}  # noqa: PTH115 - as it is written
            pieces = []
            with (self._folder / path).open("rb") as file:
                for start in range(0, status.st_size, PIECE_BYTES):  # No further, since a log may be growing.
                    if piece := file.read(min(PIECE_BYTES, status.st_size - start)):
                        pieces.append(digest := hashlib.sha256(piece).hexdigest())
                        self._sizes[digest] = len(piece)
        except FileNotFoundError:
            raise ChangedMeanwhileError(path) from None
        return {"mode": stat.S_IMODE(status.st_mode) & 0o777, "pieces": pieces}

    def _piece(self, path: str, number: int, digest: str) -> bytes:
        with suppress(FileNotFoundError), (self._folder / path).open("rb") as file:
            file.seek(number * PIECE_BYTES)
            piece = file.read(self._sizes.get(digest, PIECE_BYTES))
            if hashlib.sha256(piece).hexdigest() == digest:
                return piece
        with suppress(OSError):
            self._note.unlink()  # In case its times lied.
        raise ChangedMeanwhileError(path)


def _note_for(folder: Path, server: str) -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    name = hashlib.sha256(os.fsencode(f"{server} {folder}")).hexdigest()[:32]
    return (base if base.is_absolute() else Path.home() / ".cache") / "gsharectl/projects" / f"{name}.json"


def _read_note(path: Path) -> tuple[str | None, dict[str, tuple[str, Entry]]]:
    with suppress(OSError, ValueError):
        match json.loads(path.read_bytes()):
            case [str(project_id), dict(files)]:
                return project_id, files
    return None, {}
