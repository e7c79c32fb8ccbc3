"""A collection as a zip file, made while it is sent, with names that are safe on Linux, macOS and Windows."""

import re
import stat
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo
from itertools import count
from pathlib import PurePosixPath
from typing import IO, cast
from unicodedata import normalize

from apps.core.csv_export import csv_chunks
from apps.sessions.collecting.models import File, Submission, SubmissionPiece
from gsharectl.transfer.entries import shown
from gsharectl.transfer.stream import Reader

LIST_NAME, LEFT_OUT_NAME = "students.csv", "left-out.csv"
LIST_HEADER = ["name", "email", "outcome", "note", "read_at", "files", "bytes", "left_out", "changed_late", "folder"]
_MAX_NAME_BYTES = 240  # Of 255, which leaves room for a number.
_CHUNK_BYTES = 256 * 1024
_NOT_PORTABLE = re.compile(r'[<>:"/\\|?*]|[. ]$')
_DEVICE = re.compile(r"^(?=(con|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]) *(\.|$))", re.IGNORECASE)
_ZIP_TIMES = (1980, 1, 1, 0, 0, 0), (2107, 12, 31, 23, 59, 58)


class Names:
    """Gives each file and folder a path that no other has, even where capitals and accents' encodings count alike."""

    def __init__(self, *reserved: str) -> None:
        self._taken = {_folded(name) for name in reserved}
        self._last_numbers: dict[str, int] = {}
        self._folders = {"": ""}

    def of_file(self, path: str) -> str:
        *above, name = path.split("/")
        given = place = ""
        for step in above:
            given += f"{step}/"
            if given not in self._folders:
                self._folders[given] = f"{self.new(step, inside=place)}/"
            place = self._folders[given]
        return self.new(name, inside=place)

    def new(self, name: str, *, inside: str = "") -> str:
        suffix = PurePosixPath(name).suffix if len(name.rpartition(".")[2]) < 20 else ""
        stem = name.removesuffix(suffix).encode()[: _MAX_NAME_BYTES - len(suffix.encode())].decode(errors="ignore")
        path = inside + _portable(stem + suffix)
        key = _folded(path)
        while _folded(path) in self._taken:
            number = self._last_numbers[key] = self._last_numbers.get(key, 1) + 1
            path = inside + _portable(f"{stem} ({number}){suffix}")
        self._taken.add(_folded(path))
        return path


def folders_for(submissions: Sequence[Submission]) -> dict[Submission, str]:
    """In the order in which a file manager lists them."""
    names = Names(LIST_NAME, LEFT_OUT_NAME)
    labels = {
        row: f"{row.user.name[:40]} ({row.user.email})" if row.user.name else row.user.email for row in submissions
    }
    # With a dot in front, a student's folder would be hidden from whoever marks it.
    return {row: names.new(shown(labels[row]).lstrip(". -") or "_") for row in sorted(labels, key=labels.__getitem__)}


def list_rows(folders: dict[Submission, str], zone: tzinfo) -> Iterator[Sequence[object]]:
    for row, folder in folders.items():
        taken_at = row.taken_at and row.taken_at.astimezone(zone)
        counts = row.file_count, row.size_bytes, row.left_out_count, row.changed_late_count
        outcome = row.get_outcome_display(), row.note
        yield row.user.name, row.user.email, *outcome, taken_at, *counts, folder if row.file_count else ""


def archive(submissions: Sequence[Submission], zone: tzinfo, made_at: datetime) -> Iterator[bytes]:
    """It holds one person's listing and one piece at a time, and the zip's own index."""
    folders, outlet = folders_for(submissions), _Outlet()
    with zipfile.ZipFile(cast(IO[bytes], outlet), "w") as zipped:
        for member, chunks in _members(folders, zone, made_at):
            with zipped.open(member, "w") as sink:
                for chunk in chunks:
                    sink.write(chunk)
                    yield from outlet.drain(at_least=_CHUNK_BYTES)
    yield from outlet.drain(at_least=1)


def _members(
    folders: dict[Submission, str], zone: tzinfo, made_at: datetime
) -> Iterator[tuple[zipfile.ZipInfo, Iterator[bytes] | Iterator[memoryview]]]:
    yield _member(LIST_NAME, made_at.astimezone(zone)), csv_chunks(LIST_HEADER, list_rows(folders, zone))
    if incomplete := [row for row in folders if row.left_out_count]:
        rows = ((row.user.email, *omission) for row in incomplete for omission in _whole(row).left_out)
        yield _member(LEFT_OUT_NAME, made_at.astimezone(zone)), csv_chunks(["email", "path", "reason"], rows)
    for submission in (row for row in folders if row.file_count):
        names, reader, at = Names(), Reader(_pieces_of(submission)), 0
        for file in _whole(submission).files:
            for _ in reader.pieces(file.offset - at):  # Of a file that changed while it was read.
                pass
            path = f"{folders[submission]}/{names.of_file(file.path)}"
            yield _member(path, file.modified_at.astimezone(zone), file), reader.pieces(file.size_bytes)
            at = file.offset + file.size_bytes


def _whole(submission: Submission) -> Submission:
    """Another instance, so that its listing is let go again."""
    return Submission.objects.get(pk=submission.pk)


def _pieces_of(submission: Submission) -> Iterator[bytes]:
    for number in count():
        yield zlib.decompress(SubmissionPiece.objects.get(submission=submission, number=number).content)


def _member(path: str, modified_at: datetime, file: File | None = None) -> zipfile.ZipInfo:
    earliest, latest = _ZIP_TIMES
    member = zipfile.ZipInfo(path, min(max(modified_at.timetuple()[:6], earliest), latest))
    member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, file.size_bytes if file else 0
    member.external_attr = (stat.S_IFREG | (0o755 if file and file.is_executable else 0o644)) << 16
    return member


def _portable(name: str) -> str:
    return _DEVICE.sub("_", _NOT_PORTABLE.sub("_", name))


def _folded(path: str) -> str:
    return normalize("NFD", path).casefold()


class _Outlet:
    """What `zipfile` writes to. Since it cannot seek, each file's size follows the file."""

    def __init__(self) -> None:
        self._held = bytearray()

    def write(self, data: bytes) -> int:
        self._held += data
        return len(data)

    def flush(self) -> None:
        pass

    def drain(self, *, at_least: int) -> Iterator[bytes]:
        if len(self._held) >= at_least:
            chunk, self._held = bytes(self._held), bytearray()
            yield chunk
