"""A job's output, in a few files of bounded size, each named for the offset at which it begins."""

import os
import threading
import time
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

from apps.runtimes.jobs import GAP, Output

FILE_BYTES = 2**20
FILES_KEPT = 10
UNWRITTEN_BYTES = 8 * 1024
FRAME_SECONDS = 0.3  # After this long in silence, a progress bar's frame is whole.


class Recorder:
    """Copies output to a folder. What a full disk does not take waits in memory, so that the job never blocks."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._start = 0
        self._waiting = bytearray()
        self._lost_bytes = 0  # They came before those that wait.
        self._is_closed = False
        self._lock = threading.Lock()

    def record(self, output: BufferedReader) -> None:
        while piece := output.read1(FILE_BYTES):
            self.write(piece)

    def write(self, piece: bytes = b"") -> None:
        """With no piece, this tries again with what waits."""
        with self._lock:
            if not self._is_closed:
                self._waiting += piece
                with suppress(OSError):
                    self._write_waiting()
                self._keep_last(FILE_BYTES)

    def give_up(self) -> str:
        """Return the end of what still waits, for the run's state to hold. If any does, the output ends with it."""
        self.write()
        with self._lock:
            self._keep_last(UNWRITTEN_BYTES)
            self._is_closed = bool(self._waiting)
            return (self._note_of_loss() + self._waiting).decode(errors="replace")

    def _write_waiting(self) -> None:
        while self._waiting:
            self._folder.mkdir(exist_ok=True)
            note = self._note_of_loss()
            with (self._folder / str(self._start)).open("ab", buffering=0) as file:
                written = file.write(note + self._waiting)
                size = file.tell()
            if written >= len(note):
                self._lost_bytes = 0
                del self._waiting[: written - len(note)]
            if size >= FILE_BYTES:
                self._start += size
                for old in _starts(self._folder)[:-FILES_KEPT]:
                    (self._folder / str(old)).unlink()

    def _keep_last(self, count: int) -> None:
        surplus = max(len(self._waiting) - count, 0)
        self._lost_bytes += surplus
        del self._waiting[:surplus]

    def _note_of_loss(self) -> bytes:
        note = f"\n[gShare: the disk was full, so {self._lost_bytes:,} bytes of output are missing here.]\n"
        return note.encode() if self._lost_bytes else b""


def read(folder: Path, cursor: str, *, is_final: bool, unwritten: str = "") -> Output:
    """As in a pod, a line or a bar's frame comes only once it is whole, so that a secret in it can be masked."""
    offset, content, end, gap, written_at = int(cursor or 0), b"", 0, "", 0.0
    for start in _starts(folder):
        with suppress(FileNotFoundError), (folder / str(start)).open("rb") as file:
            if start > offset + len(content):  # What came before it is gone, or was still being written.
                if content:
                    break
                offset, gap = start, GAP
            file.seek(offset + len(content) - start)
            content += file.read()
            end = start + file.seek(0, os.SEEK_END)
            written_at = os.fstat(file.fileno()).st_mtime
    else:
        content += unwritten.encode()[max(offset + len(content) - end, 0) :]
    line_start, frame_start = content.rfind(b"\n") + 1, content.rfind(b"\r")
    has_settled = frame_start >= line_start and time.time() - written_at >= FRAME_SECONDS
    if not (is_final or has_settled):
        content = content[: max(line_start, frame_start)]
    return Output(gap + content.decode(errors="replace"), str(offset + len(content)), is_last=is_final)


def _starts(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in folder.glob("[0-9]*"))
