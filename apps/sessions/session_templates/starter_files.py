"""Starter files in memory, from an archive or a stored project. Nothing is written."""

import hashlib
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, NamedTuple

from django.core.exceptions import ValidationError

from apps.core.errors import Refusal
from apps.core.wording import listed
from apps.runtimes.setup_script import OWN_FOLDER
from apps.sessions.projects import contents
from apps.sessions.projects.models import Project
from apps.sessions.session_templates.limits import MAX_STARTER_BYTES, MAX_STARTER_FILES
from gsharectl.transfer.entries import shown

_CLUTTER = {".git", "__MACOSX", ".DS_Store", "Thumbs.db", ".ipynb_checkpoints", "__pycache__"}
_RESERVED = {OWN_FOLDER, "volumes"}  # In a home folder, these are gShare's.
_UTF8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1


class TooManyFiles(Refusal):
    code = "starter_files_too_large"

    def __init__(self) -> None:
        super().__init__(
            f"A template hands out at most {MAX_STARTER_FILES:,} files and {MAX_STARTER_BYTES // 2**20} MiB. "
            "Keep data in a volume, and tick that in the template."
        )


class File(NamedTuple):
    content: bytes
    mode: int


@dataclass
class Bundle:
    """Files by path, within the limits."""

    files: dict[str, File] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    _size_bytes: int = 0

    def wants(self, path: str) -> bool:
        return _CLUTTER.isdisjoint(path.split("/"))

    def check_room(self, path: str, size_bytes: int) -> None:
        """Before a file is read."""
        replaced = self.files.get(path)
        total = self._size_bytes + size_bytes - (len(replaced.content) if replaced else 0)
        if total > MAX_STARTER_BYTES or len(self.files) + (replaced is None) > MAX_STARTER_FILES:
            raise TooManyFiles

    def add(self, path: str, content: bytes, *, mode: int = 0) -> None:
        """Whatever its mode was, its new owner can change it."""
        path = unicodedata.normalize("NFC", path)  # A Mac spells accents otherwise than a notebook does.
        if not self.wants(path):
            return
        if (top := path.partition("/")[0]) in _RESERVED:
            raise ValidationError(f"A session keeps ~/{top} for itself. Give that folder another name.")
        self.check_room(path, len(content))
        self._drop(path)
        self.files[path] = File(content, 0o755 if mode & stat.S_IXUSR else 0o644)
        self._size_bytes += len(content)

    def remove(self, path: str) -> None:
        """A file, or a folder with all that is in it."""
        path = unicodedata.normalize("NFC", path)
        for each in [each for each in self.files if f"{each}/".startswith(f"{path}/")]:
            self._drop(each)

    def add_zip(self, archive: IO[bytes], *, name: str, into: str = "") -> None:
        try:
            with zipfile.ZipFile(archive) as zipped:
                for member in zipped.infolist():
                    self._add_member(zipped, member, into)
        except (zipfile.BadZipFile, zlib.error, NotImplementedError, EOFError, OSError, UnicodeError):
            raise ValidationError(f"{shown(name)} is not a zip archive that can be read. Make it again.") from None

    def add_project(self, project: Project) -> None:
        listing = project.listing
        if project.size_bytes > MAX_STARTER_BYTES:
            raise TooManyFiles
        self.left_out += [path for path, entry in listing.items() if "link" in entry]
        for path, file in files_in(project):
            self.add(path, file.content, mode=file.mode)

    @property
    def notice(self) -> str:
        names = listed([shown(path) for path in self.left_out], most=5) if self.left_out else ""
        return names and f"Links and submodules are not handed out: {names}."

    def _drop(self, path: str) -> None:
        if file := self.files.pop(path, None):
            self._size_bytes -= len(file.content)

    def _add_member(self, zipped: zipfile.ZipFile, member: zipfile.ZipInfo, into: str) -> None:
        name, mode = _name_of(member), member.external_attr >> 16
        path = "/".join(part for part in f"{into}/{name}".split("/") if part not in ("", "."))
        if name.endswith("/") or not self.wants(path):
            return
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise ValidationError(f"{shown(path)} has a password. Make the archive again without one.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # Others unpack without a bound.
            raise ValidationError(f"{shown(path)} is packed in an unusual way. Make the archive again with Deflate.")
        if stat.S_ISLNK(mode):
            self.left_out.append(path)
            return
        self.check_room(path, member.file_size)
        with zipped.open(member) as packed:
            self.add(path, packed.read(member.file_size + 1), mode=mode)


def tidied(folder: str) -> str:
    names = [name for name in folder.replace("\\", "/").split("/") if name not in ("", ".")]
    if ".." in names:
        raise ValidationError({"folder": "Give a folder without “..”."})
    return "/".join(names)


def _name_of(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, and some programs on Windows write backslashes."""
    name = member.filename
    if not member.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def files_in(project: Project, paths: list[str] | None = None) -> Iterator[tuple[str, File]]:
    """All of its files, or these, one at a time."""
    listing = project.listing
    entries = {path: listing[path] for path in (listing if paths is None else paths) if "mode" in listing[path]}
    pieces = contents.pieces_of(project, [digest for entry in entries.values() for digest in entry["pieces"]])
    for path, entry in entries.items():
        yield path, File(b"".join(next(pieces) for _ in entry["pieces"]), entry["mode"])


@lru_cache(maxsize=16)  # A project never changes, and a whole class asks for the same one.
def checksums_of(project: Project) -> dict[str, str]:
    return {path: hashlib.sha256(file.content).hexdigest() for path, file in files_in(project)}
