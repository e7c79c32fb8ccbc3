"""A run's output, in two files of bounded size: the current one and the one before it."""

from contextlib import suppress
from pathlib import Path
from typing import IO

MAX_FILE_BYTES = 1024 * 1024
MAX_LINE_BYTES = 64 * 1024


def record(output: IO[bytes], path: Path, *, secret: str) -> None:
    """Copy `output` to the log until it closes."""
    lost_lines = 0
    while line := output.readline(MAX_LINE_BYTES):
        note = f"[gShare: the disk was full, so {lost_lines:,} line(s) are missing here.]\n" if lost_lines else ""
        try:
            _append(path, note.encode() + line.replace(secret.encode(), b"[secret]"))
        except OSError:
            lost_lines += 1  # If reading stopped instead, the app would block.
        else:
            lost_lines = 0


def add(path: Path, lines: bytes) -> None:
    with suppress(OSError):
        _append(path, lines)


def tail(path: Path, max_bytes: int) -> str:
    content = b""
    for part in (_previous(path), path):
        with suppress(FileNotFoundError):
            content += part.read_bytes()
    return content[max(len(content) - max_bytes, 0) :].decode(errors="replace").lstrip("\ufffd")  # A cut character.


def _append(path: Path, line: bytes) -> None:
    with path.open("ab") as file:
        file.write(line)
        is_full = file.tell() >= MAX_FILE_BYTES
    if is_full:
        path.replace(_previous(path))
        path.touch()  # Starting a sweeper opens it, perhaps when no file can be made.


def _previous(path: Path) -> Path:
    return path.with_suffix(".previous.log")
