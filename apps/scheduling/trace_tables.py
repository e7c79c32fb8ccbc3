"""Reading a trace's CSV file, with errors that name the line."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from apps.core.text import decode

MAX_FILE_MIB = 32
SHOWN_CHARACTERS = 40
# Such as 12000, 12000.0 or 1.2E+04, but not 12.000, which could mean twelve or twelve thousand.
_NUMBER = re.compile(r"[0-9]{1,15}(\.0{1,2}|(\.[0-9]{1,14})?[eE]\+?[0-9]{1,2})?")


class BadTrace(Exception):
    """A trace that cannot be used. The message is for the person who brought it."""


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str, most: int) -> int:
        text = self.text(column)
        if _NUMBER.fullmatch(text) and (number := float(text)).is_integer() and number <= most:
            return int(number)
        raise self.error(f"{column} is {text[:SHOWN_CHARACTERS]!r}. Write a whole number from 0 to {most}, in digits.")

    def optional_number(self, column: str, most: int) -> int | None:
        return self.number(column, most) if self.text(column) else None

    def error(self, problem: str) -> BadTrace:
        return BadTrace(f"{self.path}, line {self.line}: {problem}")


def read_rows(path: Path, required: Sequence[str], most: int) -> Iterator[Row]:
    """The rows below the header, of which there must be between one and `most`."""
    records = _records(path)
    line, header = next(records, (1, []))
    header = ["_".join(cell.lower().split()) for cell in header]
    if missing := ", ".join(column for column in required if column not in header):
        raise BadTrace(f"{path} needs a header as its first line, with commas between columns. Missing: {missing}.")
    if len(named := list(filter(None, header))) != len(set(named)):
        raise BadTrace(f"{path}, line {line}: the header names a column twice.")
    count = 0
    for line, cells in records:
        row = Row(path, line, dict(zip(header, cells, strict=False)))
        if any("\ufffd" in cell for cell in cells):
            raise row.error("this is not UTF-8 text. Save the file as CSV in UTF-8.")
        if any(cells[len(header) :]) or any(header[len(cells) :]):
            raise row.error(f"it has {len(cells)} values, but the header has {len(header)}.")
        if (count := count + 1) > most:
            raise row.error(f"the file may have at most {most:,} rows.")
        yield row
    if not count:
        raise BadTrace(f"{path} has no rows below its header.")


def _records(path: Path) -> Iterator[tuple[int, list[str]]]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_MIB * 2**20 + 1)
    except OSError as error:
        raise BadTrace(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_FILE_MIB * 2**20:
        raise BadTrace(f"{path} is larger than {MAX_FILE_MIB} MiB.")
    reader = csv.reader(io.StringIO(decode(data), newline=None), skipinitialspace=True, strict=True)
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise BadTrace(f"{path}, line {reader.line_num}: this is not valid CSV ({error}).") from None
