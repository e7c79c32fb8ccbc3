"""What the file browser asks of a folder's server. Names pass through here, and the bytes of files never do."""

from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any, cast

from apps.audit import services as audit
from apps.core.errors import Forbidden
from apps.sessions.models import Session
from apps.sessions.workspaces.folders import Folder
from apps.sessions.workspaces.services.file_servers import files_of
from gsharectl.transfer.entries import FOLDER, Entry, FileError, joined
from gsharectl.transfer.remote import RemoteFolder

MAX_LISTED = 10_000
LOOK_SECONDS = 2  # The page asks again by itself, so it need not hold a thread for a whole start.


@dataclass(frozen=True)
class Contents:
    is_folder: bool
    entries: list[Entry]  # Their paths start at the top. Of a file, it is its own.
    is_cut: bool = False


def look(folder: Folder, path: str) -> Contents:
    """Raises `FileError` or `Interrupted`, as do the others. Folders come first, and hidden names last."""
    with closing(cast(Any, files_of(folder, wait_seconds=LOOK_SECONDS).walk(path, depth=1))) as walk:
        found: list[Entry] = list(islice(walk, MAX_LISTED + 2))
    if not found or found[0].problem:
        raise FileError("permission_denied", found[0].problem if found else "The file server listed nothing.")
    if found[0].type != FOLDER:
        return Contents(is_folder=False, entries=[found[0]._replace(path=path)])
    entries = [entry._replace(path=joined(path, entry.path)) for entry in found[1 : MAX_LISTED + 1]]
    entries.sort(key=lambda entry: (entry.name.startswith("."), entry.type != FOLDER, entry.name.casefold()))
    return Contents(is_folder=True, entries=entries, is_cut=len(found) > MAX_LISTED + 1)


def make_folder(folder: Folder, path: str) -> None:
    _to_change(folder).make_folder(path)


def delete(folder: Folder, path: str) -> bool:
    """With all that is in it. Return False if nothing was there."""
    return _to_change(folder).delete(path, recursive=True)


def check_writable(folder: Folder) -> None:
    if not folder.writable:
        raise Forbidden(f"You can only read the files of “{folder.row}”.")


def _to_change(folder: Folder) -> RemoteFolder:
    """Recorded as a ticket is, and without the path, since a group's admins read the audit log."""
    check_writable(folder)
    kind = "session" if isinstance(folder.row, Session) else "volume"
    audit.record(f"{kind}.open_files", folder.row, actor=folder.user, scope=folder.group)
    return files_of(folder)
