"""Reading one person's folder through its file server. No link is followed, on the way to it or in it."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, cast

from apps.sessions.collecting.limits import MAX_FILES, MAX_LOOKED_AT, MAX_PATH_BYTES
from apps.sessions.collecting.models import File, LeftOut, Outcome
from gsharectl.transfer.entries import FILE, FOLDER, LINK, Entry, FileError, Interrupted, joined, line, names_in, shown
from gsharectl.transfer.remote import RemoteFolder
from gsharectl.transfer.stream import END, Reader

TOO_LARGE = "Too large for what is collected from one person."
TOO_MANY = f"Only {MAX_FILES:,} files are collected from one person."
_DEPTHS = (None, 3, 1)  # An environment or a dataset must not hide the work that lies beside it.


class NothingThere(Exception):
    """The workspace was read, and does not have the folder."""


@dataclass
class Haul:
    files: list[File] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_unread: bool = False  # Something that is there could not be read.
    has_changing: bool = False
    is_over_limit: bool = False

    def leave_out(self, entry: Entry, reason: str, *, unread: bool = False, over_limit: bool = False) -> None:
        self.left_out.append(LeftOut(shown(entry.path)[:MAX_PATH_BYTES], shown(reason)[:MAX_PATH_BYTES]))
        self.has_unread |= unread
        self.is_over_limit |= over_limit

    @property
    def outcome(self) -> Outcome:
        if self.files:
            return Outcome.PARTIAL if self.has_unread or self.is_over_limit else Outcome.COLLECTED
        if self.has_unread:
            return Outcome.UNREADABLE
        return Outcome.TOO_LARGE if self.is_over_limit else Outcome.EMPTY


def read(workspace: RemoteFolder, folder: str, *, max_bytes: int, keep: Callable[[memoryview], None]) -> Haul:
    """Give `keep` the bytes of the files, one after the other. Raises `NothingThere`, `FileError` or `Interrupted`."""
    _check_is_folder(workspace, folder)
    haul = Haul()
    if chosen := _choose(_list(workspace, folder, haul), max_bytes, haul):
        orders = [*(line(entry._asdict()) for entry in chosen), END]
        with closing(cast(Any, workspace.at(folder).pack(orders))) as chunks:
            _fetch(Reader(chunks), chosen, max_bytes, keep, haul)
    return haul


def _check_is_folder(workspace: RemoteFolder, folder: str) -> None:
    """Step by step from above, since a file server follows the links along a path that it is given."""
    above = ""
    for name in names_in(folder):
        alike = [entry for entry in workspace.ls(above) if entry.path.casefold() == name.casefold()]
        found, path = next((entry for entry in alike if entry.path == name), None), joined(above, name)
        if found is None:
            raise NothingThere(f"There is “{shown(joined(above, alike[0].path))}”, in other capitals." if alike else "")
        if found.problem:
            raise FileError("permission_denied", found.problem)
        if found.type != FOLDER:
            kind = "a link, and links are not followed" if found.type == LINK else "not a folder"
            raise NothingThere(f"“{path}” is {kind}.")
        above = path


def _list(workspace: RemoteFolder, folder: str, haul: Haul) -> list[Entry]:
    for depth in _DEPTHS:
        with closing(cast(Any, workspace.walk(folder, depth=depth))) as walk:
            entries: list[Entry] = list(islice(walk, MAX_LOOKED_AT + 2))
        if len(entries) <= MAX_LOOKED_AT + 1:
            break
    top, *inside = entries
    if top.problem:
        raise FileError("permission_denied", top.problem)
    if depth:
        haul.is_over_limit = True
        haul.notes.append(f"It holds more than {MAX_LOOKED_AT:,} files and folders, so not all were looked at.")
        for entry in inside:
            if entry.type == FOLDER and entry.path.count("/") + 1 == depth:
                haul.leave_out(entry, "What is in this folder was not looked at.")
    return inside


def _choose(entries: list[Entry], max_bytes: int, haul: Haul) -> list[Entry]:
    """If not all fit, hidden files, deep ones and large ones give way, since those are least likely to be the work."""
    files = []
    for entry in entries:
        if entry.problem:
            haul.leave_out(entry, entry.problem, unread=True)
        elif entry.type == FILE and len(shown(entry.path).encode()) > MAX_PATH_BYTES:
            haul.leave_out(entry, f"Its path has more than {MAX_PATH_BYTES} bytes.", over_limit=True)
        elif entry.type == FILE:
            files.append(entry)
        elif entry.type != FOLDER:
            haul.leave_out(entry, "Links are not followed." if entry.type == LINK else "It is a special file.")
    chosen: list[Entry] = []
    for entry in sorted(files, key=lambda each: ("/." in f"/{each.path}", each.path.count("/"), each.size)):
        if entry.size > max_bytes or len(chosen) == MAX_FILES:
            haul.leave_out(entry, TOO_LARGE if entry.size > max_bytes else TOO_MANY, over_limit=True)
        else:
            chosen.append(entry)
            max_bytes -= entry.size
    return sorted(chosen, key=lambda each: each.size)  # So that one that has grown since pushes out the fewest.


def _fetch(reader: Reader, chosen: list[Entry], max_bytes: int, keep: Callable[[memoryview], None], haul: Haul) -> None:
    offset, remaining = 0, iter(chosen)
    for asked in remaining:
        if "error" not in (row := reader.row()):
            sent = Entry.parse(row)
            if sent.path != asked.path:
                raise Interrupted("The file server sent another file than it was asked for.")
            if offset + sent.size > max_bytes:
                for entry in (asked, *remaining):
                    haul.leave_out(entry, TOO_LARGE, over_limit=True)
                return
            for piece in reader.pieces(sent.size):
                keep(piece)
            if "error" not in (row := reader.row()):
                modified = max(0, (sent.modified_ns or 0) // 10**9)
                haul.files.append(File(shown(sent.path), sent.size, bool(sent.mode & 0o100), modified, offset))
            offset += sent.size
        if "error" in row:
            code, message = row["error"]
            haul.leave_out(asked, message, unread=True)
            haul.has_changing |= code in ("changed", "not_found")
