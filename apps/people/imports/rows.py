"""Finding the header, and reading each row below it. Nothing here asks the database."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any
from unicodedata import normalize

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from openpyxl.cell.cell import ERROR_CODES

from apps.accounts.models import Role
from apps.core.limits import MAX_CREDITS, MAX_NAME_LENGTH
from apps.core.wording import listed
from apps.people.imports.files import HEADER_LINES, UNCALCULATED, Cells, read_table

MAX_ROWS = 5000
MAX_EMAIL_LENGTH = 254

_HEADINGS = {
    "email": "email emails mail emailaddress emailadresse mailaddress",
    "name": "name fullname displayname",
    "first": "firstname givenname",
    "last": "lastname surname familyname",
    "group": "group groups groupname",
    "role": "role",
    "credits": "credits credit",
}
_COLUMNS = {heading: column for column, headings in _HEADINGS.items() for heading in headings.split()}
_ROLES = {
    **dict.fromkeys(["member", "student"], Role.MEMBER),
    **dict.fromkeys(["groupadmin", "grouplead", "lead"], Role.GROUP_ADMIN),
    "guest": Role.GUEST,
}


@dataclass
class Row:
    number: int
    email: str
    name: str = ""
    group: str = ""
    role: str = ""
    credits_micros: int = 0
    error: str = ""


@dataclass
class Roster:
    rows: list[Row]
    notes: list[str] = field(default_factory=list)  # On how the file was read.
    legacy_encoding: str = ""
    data: bytes = b""


def read_roster(data: bytes, *, encoding: str = "", sheet: str = "") -> Roster:
    table = read_table(data, _score, encoding=encoding, sheet=sheet)
    scores = [_score(cells) for cells in table.lines[:HEADER_LINES]]
    if not any(scores):
        raise ValidationError("The file has no column headed “email”. Put that word above the addresses.")
    start = scores.index(max(scores))
    header = table.lines[start]
    columns = [_column(cell) for cell in header]
    if twice := [column for column in _HEADINGS if columns.count(column) > 1]:
        raise ValidationError(f"Two columns in row {start + 1} mean “{twice[0]}”. Rename or delete one.")
    body = [
        (number, cells, {column: cell for column, cell in zip(columns, cells, strict=False) if column and _text(cell)})
        for number, cells in enumerate(table.lines[start + 1 :], start + 2)
        if any(map(_text, cells)) and cells != header
    ]
    if not 0 < len(body) <= MAX_ROWS:
        raise ValidationError(f"The file has {len(body):,} rows below its header. An import takes 1 to {MAX_ROWS:,}.")
    mark = decimal_mark_of(values.get("credits") for _, _, values in body)
    rows = []
    for number, cells, values in body:
        row = Row(number, _address(values.get("email")))
        try:
            if table.is_text and any(map(_text, cells[len(header) :])):
                raise ValidationError("It has more cells than the header. Put quotes round a value with a comma in it.")
            _fill(row, values, mark)
        except ValidationError as error:
            row.email, row.error = row.email[:MAX_EMAIL_LENGTH], error.messages[0]
        rows.append(row)
    if ignored := [
        _text(cell)[:40] for cell, column in zip(header, columns, strict=True) if _text(cell) and not column
    ]:
        table.notes.append(f"Columns that are not used: {listed(ignored)}.")
    return Roster(rows, table.notes, table.legacy_encoding, data)


def _fill(row: Row, values: dict[str, Any], decimal_mark: str) -> None:
    if UNCALCULATED in values.values():
        raise ValidationError("It has a formula that was saved without its value. Open the file and save it again.")
    if failed := [column for column, cell in values.items() if cell in ERROR_CODES]:
        raise ValidationError(f"Its “{failed[0]}” is {values[failed[0]]}, the result of a formula that failed.")
    if not row.email:
        raise ValidationError("It has no email address.")
    if len(row.email) > MAX_EMAIL_LENGTH:
        raise ValidationError(f"An email address has at most {MAX_EMAIL_LENGTH} characters.")
    try:
        validate_email(row.email)
    except ValidationError:
        raise ValidationError(f"“{row.email}” is not an email address.") from None
    name = _text(values.get("name")) or f"{_text(values.get('first'))} {_text(values.get('last'))}".strip()
    group, role = _text(values.get("group")), _text(values.get("role"))
    if max(len(name), len(group)) > MAX_NAME_LENGTH:
        raise ValidationError(f"The name of a person or a group has at most {MAX_NAME_LENGTH} characters.")
    if role and _key(role) not in _ROLES:
        raise ValidationError(f"The role “{role[:40]}” cannot be imported. Use member, guest or group_admin.")
    row.name, row.group, row.role = name, group, str(_ROLES.get(_key(role), ""))
    if "credits" in values:
        row.credits_micros = read_micros(values["credits"], decimal_mark)


def _score(cells: Cells) -> int:
    columns = set(map(_column, cells)) - {""}
    return len(columns) if "email" in columns else 0


def _column(cell: object) -> str:
    return _COLUMNS.get(_key(re.sub(r"\([^()]*\)$", "", _text(cell))), "")


def _key(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _address(cell: object) -> str:
    text = _text(cell).lower()
    if named := re.fullmatch(r"[^<>]*<([^<>]+)>", text):
        text = named[1]
    return text.removeprefix("mailto:")


def _text(cell: object) -> str:
    if cell is None:
        return ""
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    visible = re.sub("[\x00-\x08\x0e-\x1b\u200b\u200e\u200f\ufeff]", "", text)
    return " ".join(unicodedata.normalize("NFC", visible).split())


def decimal_mark_of(column: Iterable[object]) -> str:
    """The mark that the column's clear values agree on, which settles what 1,234 means. Blank if there is none."""
    marks = {next(iter(found)) for cell in column if isinstance(cell, str) and len(found := _readings(cell)) == 1}
    return marks.pop() if len(marks) == 1 else ""


def read_micros(cell: object, decimal_mark: str) -> int:
    """Read credits as spreadsheets spell them."""
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        number = Decimal(str(cell))
    else:
        readings = _readings(str(cell))
        if not readings:
            raise ValidationError(f"The credits “{str(cell)[:40]}” are not a number of 0 or more.")
        if len(set(readings.values())) > 1 and not decimal_mark:
            raise ValidationError(
                f"The credits “{cell}” could be thousands or decimals. "
                "Leave out the thousands mark, or write four decimals."
            )
        number = readings.get(decimal_mark, next(iter(readings.values())))
    if not number.is_finite() or not 0 <= number <= MAX_CREDITS:
        raise ValidationError(f"Credits go from 0 to {MAX_CREDITS:,}.")
    return round(number.scaleb(6))


def _readings(text: str) -> dict[str, Decimal]:
    """What it means with a decimal point, and with a decimal comma, where it can mean anything."""
    text, found = " ".join(normalize("NFKC", text).split()).lstrip("+'"), {}
    for mark, other in (".,", ",."):
        whole = rf"(\d{{1,20}}|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}}){{1,5}}|(?=[{mark}]\d))"
        pattern = rf"{whole}(?:[{mark}](\d{{0,20}}))?([eE][+-]?\d\d?)?"
        if match := re.fullmatch(pattern, text, re.ASCII):
            found[mark] = Decimal(f"0{re.sub(r'[^0-9]', '', match[1])}.{match[2] or 0}{match[3] or ''}")
    return found
