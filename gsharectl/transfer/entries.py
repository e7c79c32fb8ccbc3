"""What the two ends of a copy say about a file, and about what went wrong."""

from __future__ import annotations

import errno
import json
from typing import Any, NamedTuple

FILE, FOLDER, LINK, OTHER = "file", "folder", "link", "other"
MAX_PATH_BYTES = 4096
MOST_AT_ONCE = 2000  # Entries in one request.
PERMISSIONS = 0o777  # Set-user-ID and its like are never copied.
DRAFT_SUFFIX = ".gshare-part"

_CODES = {
    errno.ENOENT: "not_found",
    errno.EACCES: "permission_denied",
    errno.EPERM: "permission_denied",
    errno.EROFS: "read_only",
    errno.ENOSPC: "no_room",
    errno.EDQUOT: "no_room",
    errno.EFBIG: "no_room",
    errno.EEXIST: "wrong_type",
    errno.EISDIR: "wrong_type",
    errno.ENOTDIR: "wrong_type",
    errno.ELOOP: "wrong_type",
    errno.ENOTEMPTY: "not_empty",
    errno.ENAMETOOLONG: "invalid",
    errno.EILSEQ: "invalid",
    errno.EINVAL: "invalid",
}


class FileError(Exception):
    """Trying again will not change it. `code` is the API's, such as `not_found` or `no_room`."""

    def __init__(self, code: str, message: str, **details: object) -> None:
        super().__init__(message)
        self.code, self.details = code, details

    @classmethod
    def of(cls, error: Exception, path: str) -> FileError:
        if isinstance(error, FileError):
            return error
        code = _CODES.get(getattr(error, "errno", None) or 0, "io_error")
        reason = "The disk is full" if code == "no_room" else getattr(error, "strerror", None) or error
        return cls(code, f"{shown(path)}: {reason}.")


class Interrupted(Exception):
    """No answer, or one that may change. Doing the same again carries on, and doubles nothing."""


class Entry(NamedTuple):
    """A name that is not UTF-8 holds surrogates, as `os.fsdecode` makes them."""

    path: str  # Below what is listed or copied, which is itself "".
    type: str  # "file", "folder", "link" or "other"
    size: int = 0
    mode: int = 0o644
    modified_ns: int | None = None
    target: str = ""  # A link's.
    problem: str = ""  # Why a folder's contents are not listed.

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @classmethod
    def parse(cls, given: Any) -> Entry:
        """The other end may be hostile, and a newer one may say more."""
        try:
            entry = cls(**{name: given[name] for name in cls._fields if name in given})
            texts = (entry.path, entry.type, entry.target, entry.problem)
            numbers = (entry.size, entry.mode, entry.modified_ns or 0)
            is_sound = all(isinstance(text, str) for text in texts) and all(type(each) is int for each in numbers)
        except (TypeError, KeyError):
            is_sound = False
        if not (is_sound and entry.size >= 0 and all(abs(number) < 2**63 for number in numbers)):
            raise FileError("invalid", "An entry is not as a listing gives them.")
        names_in(entry.path)
        return entry._replace(mode=entry.mode & PERMISSIONS)


class Problem(NamedTuple):
    """Why one entry was not copied."""

    path: str
    code: str
    message: str


def names_in(path: str) -> tuple[str, ...]:
    """The names along a path that leads only downwards."""
    names = tuple(path.split("/")) if path else ()
    try:
        length = len(path.encode(errors="surrogateescape"))
    except UnicodeError:
        raise FileError("invalid", f"{shown(path)} is no name that a file can have.") from None
    if length > MAX_PATH_BYTES:
        raise FileError("invalid", f"A path can have {MAX_PATH_BYTES:,} bytes.")
    if "\0" in path or not {"", ".", ".."}.isdisjoint(names):
        raise FileError("invalid", f"{shown(path)} is not a path inside the folder.")
    return names


def joined(*paths: str) -> str:
    return "/".join(filter(None, paths))


def shown(path: str) -> str:
    """A name can hold anything, and must neither break a line nor steer a terminal."""
    text = "".join(each if each.isprintable() else _escaped(each) for each in path)
    return text or "."


def _escaped(character: str) -> str:
    is_byte = "\udc80" <= character <= "\udcff"
    return f"\\x{ord(character) & 0xFF:02x}" if is_byte else ascii(character)[1:-1]


def line(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"
