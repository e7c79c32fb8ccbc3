"""A project's listing: what is at each path. It is checked so that unpacking it writes only inside one folder."""

import json
import re
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, TypedDict

from django.core.exceptions import ValidationError

from apps.core.errors import Refusal
from apps.core.limits import MAX_PATH_LENGTH
from apps.core.wording import listed
from apps.sessions.projects.limits import MAX_LISTING_BYTES, MAX_PROJECT_BYTES, MAX_PROJECT_FILES

_DIGEST = re.compile(r"[0-9a-f]{64}")
_NOT_IN_A_NAME = re.compile("[\0\ud800-\udfff]")
_MAX_NAME_BYTES = 255
_FORMS = 'Give {"mode", "pieces"} for a file, {"link"} for a link, {} for a folder, or null to remove it.'


class Entry(TypedDict, total=False):
    """A file has a mode, pieces and, once it is stored, a size. A folder has nothing."""

    mode: int
    pieces: list[str]
    size: int
    link: str


Listing = dict[str, Entry]
Changes = Mapping[str, Entry | None]


class ProjectTooLarge(Refusal):
    code = "project_too_large"


def pack(listing: Listing) -> bytes:
    """Equal listings give equal bytes."""
    packed = json.dumps(listing, sort_keys=True, separators=(",", ":")).encode()
    if len(packed) > MAX_LISTING_BYTES:
        raise ProjectTooLarge(f"A project's list of paths and pieces has at most {MAX_LISTING_BYTES // 2**20} MiB.")
    return packed


def unpack(stored: bytes) -> Listing:
    return dict(json.loads(zlib.decompress(stored)))


def pieces_in(entries: Changes) -> Iterator[str]:
    return (digest for entry in entries.values() if entry for digest in entry.get("pieces", ()))


def check_changes(changes: Mapping[str, Any]) -> None:
    for path, entry in changes.items():
        names = path.split("/")
        if not _is_text(path) or any(name in ("", ".", "..") or len(name.encode()) > _MAX_NAME_BYTES for name in names):
            _refuse(path, f"A path is relative, has no . or .. in it, and has at most {MAX_PATH_LENGTH:,} characters.")
        if not (entry is None or (isinstance(entry, dict) and _is_entry(entry))):
            _refuse(path, _FORMS)


def check_whole(listing: Listing) -> None:
    if len(listing) > MAX_PROJECT_FILES:
        raise ProjectTooLarge(f"A project has at most {MAX_PROJECT_FILES:,} files.")
    if size_of(listing) > MAX_PROJECT_BYTES:
        largest = sorted(listing, key=lambda path: listing[path].get("size", 0), reverse=True)[:5]
        most = MAX_PROJECT_BYTES // 2**20
        raise ProjectTooLarge(f"A project has at most {most} MiB. Its largest files are {listed(largest)}.")
    for folder in folders_in(listing):
        if listing.get(folder):
            _refuse(folder, "Other paths lie in it, so it cannot be a file or a link.")


def folders_in(listing: Listing) -> set[str]:
    folders = {path for path, entry in listing.items() if not entry}
    parents = {path.rpartition("/")[0] for path in listing}
    while parents := parents - {""}:
        folders |= parents
        parents = {path.rpartition("/")[0] for path in parents}
    return folders


def size_of(listing: Listing) -> int:
    return sum(entry.get("size", 0) for entry in listing.values())


def _is_entry(entry: dict[str, Any]) -> bool:
    if entry.keys() == {"mode", "pieces"}:
        mode, pieces = entry["mode"], entry["pieces"]
        is_mode = type(mode) is int and 0 <= mode <= 0o777
        return is_mode and isinstance(pieces, list) and all(isinstance(p, str) and _DIGEST.fullmatch(p) for p in pieces)
    return not entry or (entry.keys() == {"link"} and _is_text(entry["link"]))


def _is_text(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= MAX_PATH_LENGTH and not _NOT_IN_A_NAME.search(value)


def _refuse(path: str, why: str) -> NoReturn:
    raise ValidationError({"files": f"{path[:100]!a}: {why}"})
