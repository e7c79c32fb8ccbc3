"""Turning a CSV or xlsx file into rows of cells, or saying why that cannot be done."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import chardet
from django.core.exceptions import ValidationError
from openpyxl import load_workbook
from openpyxl.cell.read_only import EMPTY_CELL

MAX_FILE_BYTES = 2_000_000  # With its form, this fits in a request's body.
MAX_UNPACKED_BYTES = 20_000_000
MAX_XML_ELEMENTS = 500_000  # They, and not the bytes, take the time. A filled cell is two to four.
MAX_STYLE_ELEMENTS = 100_000  # These take several times as long.
MAX_CELL_LENGTH = 1000  # Longer than any valid value. A workbook can show one huge text in every cell.
MAX_LINES = 50_000
MAX_COLUMNS = 100
MAX_SHEETS = 30
HEADER_LINES = 50
SCORE_OF_A_LIST = 3  # A sheet of notes can have an address or two.
UNCALCULATED = object()  # The value of a formula that was saved without one.

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
ENCODINGS = {
    "cp1252": "Western European",
    "cp1251": "Cyrillic",
    "cp949": "Korean",
    "cp932": "Japanese",
    "gb18030": "Simplified Chinese",
    "cp950": "Traditional Chinese",
    "cp1250": "Central European",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp1257": "Baltic",
}
_COLOUR_CODE = re.compile(r"(\x1b|_x001B_)\[[0-9;]*[mK]")  # From a terminal. The second spelling is Excel's.
SAVE_AGAIN = "Save it as xlsx or CSV, and try again."

Cells = list[Any]
Score = Callable[[Cells], int]  # How much a row looks like part of a list of people.


@dataclass
class Table:
    lines: list[Cells]  # The first is the spreadsheet's row 1.
    notes: list[str] = field(default_factory=list)
    is_text: bool = False
    legacy_encoding: str = ""  # One of ENCODINGS, if it was read in one.


def read_table(data: bytes, score: Score, *, encoding: str = "", sheet: str = "") -> Table:
    if not data.strip():
        raise ValidationError("The file is empty.")
    if len(data) > MAX_FILE_BYTES:
        raise ValidationError(f"A file can have at most {MAX_FILE_BYTES:,} bytes.")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise ValidationError("The file is protected by a password. Save a copy without one.")
        raise ValidationError(f"This is an xls file, Excel's old format. {SAVE_AGAIN}")
    if not data.startswith(b"PK\x03\x04"):
        return _read_text(data, score, encoding)
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions.
            return _read_workbook(data, score, sheet)
    except ValidationError:
        raise
    except Exception:  # openpyxl lets through whatever its parsers raise.
        raise ValidationError(f"The xlsx file is damaged or cut short. {SAVE_AGAIN}") from None


def samples(data: bytes) -> dict[str, str]:
    """The first name that is not ASCII, in each legacy encoding that fits the whole file."""
    found = {}
    for encoding in ENCODINGS:
        with suppress(UnicodeDecodeError, StopIteration):
            cells = re.split(r'[,;\t|"\r\n]', data.decode(encoding))
            found[encoding] = next(cell for cell in cells if not cell.isascii())[:40]
    return found


def _decode(data: bytes, chosen: str) -> tuple[str, str]:
    """Return the text and its encoding. `chosen` takes the place of a guess, so Unicode stays Unicode."""
    detected = chardet.detect(
        re.sub(rb"[\x1a\x1b]", b" ", data),  # DOS's end mark or a colour code would make a short list look binary.
        max_bytes=MAX_FILE_BYTES,
        include_encodings=[*_UNICODE, *ENCODINGS],
        compat_names=False,
    )["encoding"]
    detected = "cp950" if detected == "big5hkscs" else detected  # chardet has one name for all of Big5.
    encoding = detected if detected in _UNICODE else chosen or detected
    with suppress(UnicodeDecodeError):
        if encoding and "\0" not in (text := data.decode(encoding)):
            return text, encoding
    cause = f"is not text in {encoding or 'a known encoding'}"
    if b"\0" in data:
        cause = "has NUL bytes, so it is damaged or not text"
    raise ValidationError(f"The file {cause}. Save it as xlsx or as CSV UTF-8.")


def _read_text(data: bytes, score: Score, chosen: str) -> Table:
    text, encoding = _decode(data, chosen)
    text = _COLOUR_CODE.sub("", text)  # Before the cells are split, since one can hold a semicolon.
    text, delimiters = text.rstrip("\x1a"), ",;\t|"
    if hint := re.match(r'"?sep=([,;\t|])"?[,;]*(\r\n|\r|\n)', text, re.IGNORECASE):  # Excel shows no row for it.
        text, delimiters = text[hint.end() :], hint[1]

    def reader(delimiter: str, *, strict: bool) -> Iterator[Cells]:
        tidied = re.sub(rf'" +(?={re.escape(delimiter)}|\r|\n|$)', '"', text)
        return csv.reader(io.StringIO(tidied, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)

    def fit(delimiter: str) -> tuple[int, int]:
        total, widest = 0, 0
        with suppress(csv.Error):  # The reading below says in which row.
            for cells in islice(reader(delimiter, strict=False), HEADER_LINES):
                total, widest = total + score(cells[:MAX_COLUMNS]), max(widest, len(cells))
        return total, widest

    lines: list[Cells] = []
    try:
        for cells in reader(max(delimiters, key=fit), strict=True):
            lines.append(cells[:MAX_COLUMNS])
            _check_length(lines)
    except csv.Error:
        raise ValidationError(
            f"Row {len(lines) + 1} has a quotation mark that is not closed, or a huge cell."
        ) from None
    table = Table(lines, is_text=True, legacy_encoding=encoding if encoding in ENCODINGS else "")
    if table.legacy_encoding and not chosen:
        table.notes.append(
            f"Read as {ENCODINGS[encoding]} text ({encoding}), which is a guess. "
            "Check the names, and choose another encoding if they look wrong."
        )
    return table


def _unpack(data: bytes) -> list[bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValidationError(f"The file unpacks to more than {MAX_UNPACKED_BYTES:,} bytes. Keep only the people.")
        if "[Content_Types].xml" not in archive.namelist():
            kind = "an ods file" if "content.xml" in archive.namelist() else "a zip archive, not an xlsx file"
            raise ValidationError(f"This is {kind}. {SAVE_AGAIN}")
        parts = {}
        for member in archive.infolist():
            with archive.open(member) as part:
                parts[member.filename] = part.read(member.file_size)  # Or more than it claims would be inflated.
    elements = {name: part.count(b"<") - part.count(b"</") for name, part in parts.items()}
    if sum(elements.values()) > MAX_XML_ELEMENTS or elements.get("xl/styles.xml", 0) > MAX_STYLE_ELEMENTS:
        raise ValidationError("The workbook has too many cells or styles. Copy only the people to a new one, or a CSV.")
    return list(parts.values())


def _read_workbook(data: bytes, score: Score, wanted: str) -> Table:
    def load(*, data_only: bool) -> Any:
        return load_workbook(io.BytesIO(data), read_only=True, data_only=data_only, keep_links=False)

    has_formulas = any(re.search(rb"[<:]f[\s/>]", part) for part in _unpack(data))
    values, formulas = load(data_only=True), load(data_only=False) if has_formulas else None
    names = [sheet.title for sheet in values.worksheets if sheet.sheet_state == "visible"][:MAX_SHEETS]
    if wanted and wanted not in names:
        raise ValidationError(f"There is no sheet “{wanted}”, only {', '.join(names)}.")

    def lines_of(name: str) -> Iterator[Cells]:
        return _lines(values[name], formulas[name] if formulas else None)

    scores = {name: sum(map(score, islice(lines_of(name), HEADER_LINES))) for name in ([wanted] if wanted else names)}
    enough = max(1, min(SCORE_OF_A_LIST, max(scores.values())))
    found = [name for name in scores if scores[name] >= enough]
    if len(found) > 1:
        raise ValidationError(f"Several sheets have email addresses: {', '.join(found)}. Name the sheet to import.")
    name = (found or list(scores))[0]
    lines: list[Cells] = []
    for cells in lines_of(name):
        lines.append(cells)
        _check_length(lines)
    return Table(lines, [f"Read the sheet “{name}”."] if len(names) > 1 else [])


def _lines(values: Any, formulas: Any) -> Iterator[Cells]:
    """`formulas` is the same sheet as it was typed, or None if the workbook has none."""

    def rows_of(sheet: Any) -> Any:
        sheet.reset_dimensions()  # What a sheet claims about its size is often wrong.
        return sheet.iter_rows(max_col=MAX_COLUMNS)

    typed_rows = rows_of(formulas) if formulas else None
    for shown in rows_of(values):
        typed = next(typed_rows) if typed_rows else shown
        yield [] if all(cell is EMPTY_CELL for cell in shown) else list(map(_value, shown, typed))


def _value(shown: Any, typed: Any) -> object:
    if isinstance(shown.value, str):
        text = _COLOUR_CODE.sub("", shown.value[:MAX_CELL_LENGTH])
        return text.replace("_x000D_", " ")  # Excel's spelling of a carriage return.
    return UNCALCULATED if typed.data_type == "f" and shown.value is None and shown.data_type == "n" else shown.value


def _check_length(lines: list[Cells]) -> None:
    if len(lines) > MAX_LINES:
        raise ValidationError(f"The sheet goes on past row {MAX_LINES:,}. Copy only the rows with people to a new one.")
