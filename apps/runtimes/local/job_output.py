"""A job's output, in a few files of bounded size, each named for the offset at which it begins."""

from contextlib import suppress
from io import BufferedReader
from pathlib import Path

from apps.runtimes.jobs import Output

FILE_BYTES = 2**20
FILES_KEPT = 10


def record(output: BufferedReader, folder: Path) -> None:
    """Copy `output` to the folder until it closes."""
    start = size = 0
    while piece := output.read1(FILE_BYTES):
        # On a full disk the piece is dropped. If reading stopped instead, the job would block.
        with suppress(OSError):
            folder.mkdir(exist_ok=True)
            with (folder / str(start)).open("ab") as file:
                file.write(piece)
                size = file.tell()
            if size >= FILE_BYTES:
                start += size
                for old in _starts(folder)[:-FILES_KEPT]:
                    (folder / str(old)).unlink()


def read(folder: Path, cursor: str, *, is_final: bool) -> Output:
    """As in a pod, a line comes only once it is whole, or the job has ended."""
    offset, content = int(cursor or 0), b""
    for start in _starts(folder):
        with suppress(FileNotFoundError), (folder / str(start)).open("rb") as file:
            if start > offset + len(content):  # What came before it is gone, or was still being written.
                if content:
                    break
                offset = start
            file.seek(offset + len(content) - start)
            content += file.read()
    if not is_final:
        content = content[: max(content.rfind(b"\n"), content.rfind(b"\r")) + 1]
    return Output(content.decode(errors="replace"), str(offset + len(content)))


def _starts(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in folder.glob("[0-9]*"))
