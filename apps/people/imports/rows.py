"""Reading each row of a list of people. Nothing here asks the database."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from openpyxl.cell.cell import ERROR_CODES

from apps.accounts.models import Role
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.names import folded
from apps.core.wording import listed
from apps.people.imports import cells, vocabulary
from apps.people.imports.cells import is_address, text_of
from apps.people.imports.columns import Column, Destination, Guesser
from apps.people.imports.files import MAX_CELL_LENGTH, UNCALCULATED, Cells, Table, read_table
from apps.people.imports.header import Line, find_header, promise_of, usual_width, width_of
from apps.people.imports.vocabulary import NAMES, SKIP, Meaning

MAX_ROWS = 5000
MAX_EMAIL_LENGTH = 254
MAX_VALUES = 50  # Different roles, or statuses, that can be given a meaning.
SAMPLED_ROWS = 200
VALUE_MEANINGS = [Role.MEMBER.value, Role.GUEST.value, Role.GROUP_ADMIN.value, SKIP]


@dataclass
class Row:
    number: int
    email: str
    name: str = ""
    group: str = ""
    role: str = ""
    credits_micros: int = 0
    error: str = ""
    skipped: str = ""  # Why it is nobody to import.


@dataclass(frozen=True)
class Choices:
    """How to read a file. What is left out is guessed."""

    encoding: str = ""
    sheet: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # A `Meaning`, by a column's number or heading.
    roles: dict[str, str] = field(default_factory=dict)  # One of `VALUE_MEANINGS`, by the file's role or status.
    credits_micros: int = 0  # For everyone whom the file gives no amount.


@dataclass
class Heading:
    number: int
    heading: str
    meaning: str
    samples: list[str]


@dataclass
class Value:
    """One that the column of roles, or of statuses, has."""

    value: str
    rows: int
    meaning: str  # Blank until somebody says.
    is_status: bool


@dataclass
class Layout:
    """How a file was read."""

    columns: list[Heading] = field(default_factory=list)
    roles: list[Value] = field(default_factory=list)
    question: str = ""
    shape: str = ""  # The same for the next export from that system. A file without headings has none.

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        columns, roles = [Heading(**each) for each in stored["columns"]], [Value(**each) for each in stored["roles"]]
        return cls(columns, roles, stored["question"], stored["shape"])


@dataclass
class Roster:
    rows: list[Row]
    notes: list[str] = field(default_factory=list)  # On how the file was read.
    legacy_encoding: str = ""
    layout: Layout = field(default_factory=Layout)


Recall = Callable[[str], Choices | None]  # What was chosen before for a shape, with the columns by heading.


def read_roster(
    data: bytes, choices: Choices | None = None, *, into: Destination | None = None, recall: Recall | None = None
) -> Roster:
    choices = choices or Choices()
    table = read_table(data, promise_of, encoding=choices.encoding, sheet=choices.sheet)
    lines = [[text_of(cell)[:MAX_CELL_LENGTH] for cell in line] for line in table.lines]
    start = find_header(lines)
    header = [] if start is None else lines[start]
    body = {index: line for index, line in enumerate(lines) if any(line) and line != header and index >= (start or 0)}
    addressed = [line for line in body.values() if any(map(is_address, line))]
    if not (addressed or Meaning.EMAIL in map(vocabulary.hint_of, header)):
        raise ValidationError("The file has no email addresses. Export the list again, with a column of them.")
    if not 0 < len(body) <= MAX_ROWS:
        raise ValidationError(f"The file has {len(body):,} rows of people. An import takes 1 to {MAX_ROWS:,}.")

    sample = (addressed or list(body.values()))[:SAMPLED_ROWS]
    guesser = Guesser(_columns(header, sample), into or Destination())
    shape, roles = _shape(guesser.columns) if header else "", choices.roles
    if earlier := recall(shape) if recall and shape else None:
        headings = {folded(column.heading): str(column.number) for column in reversed(guesser.columns)}
        guesser.choose({headings[name]: meaning for name, meaning in earlier.columns.items() if name in headings})
        roles = earlier.roles | roles
        if not choices.columns:
            table.notes.append("It is read as you chose for the last file with these columns.")
    guesser.choose(choices.columns)
    guesser.guess_the_rest()

    reader = _Reader(table, guesser, body, len(header), usual_width(sample), roles, choices.credits_micros)
    columns = [
        Heading(
            each.number, each.heading[:100], str(each.meaning), [text[:60] for text in dict.fromkeys(each.values)][:3]
        )
        for each in guesser.columns
    ]
    layout = Layout(columns, reader.values(), guesser.question, shape)
    notes = [*table.notes, *guesser.notes, *_notes_on(layout.roles)]
    return Roster([] if guesser.question else reader.rows(), notes, table.legacy_encoding, layout)


def _columns(header: Line, sample: list[Line]) -> list[Column]:
    width = len(header) or max(map(len, sample))
    columns = [
        Column(index + 1, header[index] if header else "", [_at(line, index) or "" for line in sample])
        for index in range(width)
    ]
    return [column for column in columns if column.heading or column.values]


def _shape(columns: list[Column]) -> str:
    """A gradebook gains a column of marks each week, so those do not count."""
    telling = [each for each in columns if each.hint or any(re.search(r"[^\W\d]{2}", text) for text in each.values)]
    return hashlib.sha256("\n".join(sorted(folded(each.heading) for each in telling)).encode()).hexdigest()


def _notes_on(values: list[Value]) -> list[str]:
    staff = [f"“{each.value}”" for each in values if each.meaning == Role.MEMBER and vocabulary.is_staff(each.value)]
    return [f"Those with the role {listed(staff)} join as members, unless you make them leads."] if staff else []


def _at(line: Cells, index: int) -> Any:
    return line[index] if index < len(line) else None


class _Reader:
    def __init__(
        self,
        table: Table,
        guesser: Guesser,
        body: dict[int, Line],
        header_width: int,
        usual_width: int,
        roles: dict[str, str],
        credits_micros: int,
    ) -> None:
        self.table, self.body, self.header_width, self.usual_width = table, body, header_width, usual_width
        self.places = {meaning: [each.number - 1 for each in guesser.meaning(meaning)] for meaning in Meaning}
        del self.places[Meaning.IGNORE]
        self.chosen_roles = {folded(value): meaning for value, meaning in roles.items()}
        self.credits_micros = credits_micros
        self.role_for, self.has_left = cache(self._role_for), cache(self._has_left)

    def values(self) -> list[Value]:
        people = [line for line in self.body.values() if "@" in self._text(line, Meaning.EMAIL)]

        def counted(meaning: Meaning) -> list[tuple[str, int]]:
            found = Counter(self._text(line, meaning) for line in people)
            return [(text, count) for text, count in found.most_common(MAX_VALUES) if 0 < len(text) <= MAX_NAME_LENGTH]

        roles = [Value(text, count, self.role_for(text), False) for text, count in counted(Meaning.ROLE)]
        return roles + [
            Value(text, count, SKIP if self.has_left(text) else Role.MEMBER.value, True)
            for text, count in counted(Meaning.STATUS)
        ]

    def rows(self) -> list[Row]:
        amounts = (_at(self.table.lines[index], place) for index in self.body for place in self.places[Meaning.CREDITS])
        decimal_mark, rows = cells.decimal_mark_of(amounts), []
        for index, line in self.body.items():
            row = Row(index + 1, cells.address_in(self._text(line, Meaning.EMAIL)), self._name(line))
            try:
                self._check_cells(self.table.lines[index])
                row.skipped = self._why_skipped(row, line)
                if not row.skipped:
                    self._fill(row, line, self.table.lines[index], decimal_mark)
            except ValidationError as error:
                row.error = error.messages[0]
            row.email, row.name = row.email[:MAX_EMAIL_LENGTH], row.name[:MAX_NAME_LENGTH]
            rows.append(row)
        return rows

    def _text(self, line: Line, meaning: Meaning) -> str:
        return " ".join(filter(None, (_at(line, place) for place in self.places[meaning])))

    def _name(self, line: Line) -> str:
        in_parts = cells.full_name(self._text(line, Meaning.FIRST_NAME), self._text(line, Meaning.LAST_NAME))
        whole = self._text(line, Meaning.NAME) or in_parts or cells.name_beside_address(self._text(line, Meaning.EMAIL))
        return whole if whole == in_parts else cells.in_spoken_order(whole)

    def _role_for(self, text: str) -> str:
        return self.chosen_roles.get(folded(text)) or vocabulary.role_for(text)

    def _has_left(self, status: str) -> bool:
        chosen = self.chosen_roles.get(folded(status))
        return chosen == SKIP if chosen else vocabulary.has_left(status)

    def _check_cells(self, typed: Cells) -> None:
        if not any("@" in cell for cell in typed if isinstance(cell, str)) and vocabulary.is_label(
            text_of(_at(typed, 0))
        ):
            return  # Totals are formulas.
        for meaning, places in self.places.items():
            for cell in (_at(typed, place) for place in places):
                if cell is UNCALCULATED:
                    raise ValidationError(
                        "It has a formula that was saved without its value. Open the file and save it again."
                    )
                if cell in ERROR_CODES:
                    raise ValidationError(f"Its “{meaning}” is {cell}, the result of a formula that failed.")

    def _why_skipped(self, row: Row, line: Line) -> str:
        if row.name.casefold().endswith("_previewuser"):  # Blackboard gives it the instructor's address.
            return "It is a test student."
        if "@" not in row.email and self._is_nobody(row, line):
            return f"It is not a person: “{next(filter(None, line))[:40]}”."
        if self.has_left(status := self._text(line, Meaning.STATUS)):
            return f"Their status is “{status[:40]}”."
        if self.role_for(role := self._text(line, Meaning.ROLE)) == SKIP:
            return f"Their role is “{role[:40]}”."
        return ""

    def _is_nobody(self, row: Row, line: Line) -> bool:
        """When in doubt it is somebody, since an error is noticed."""
        first = next(filter(None, line))
        if vocabulary.is_label(first) or vocabulary.is_label(row.name):
            return True
        is_sparse = 2 * width_of(line) <= self.usual_width or width_of(line) == 1
        if re.fullmatch(r"[\W\d]*", row.email):  # Blank, a count or a rule.
            has_names = any(self.places[meaning] for meaning in NAMES)
            if not has_names:
                return is_sparse and not any(map(cells.resembles_address, line))
            if not row.name:
                return is_sparse or not any(map(str.isalpha, "".join(line)))
        is_remark = bool(re.search(r"\d.* |:| .*\d|^\W+$", first[:100])) and not any(map(cells.resembles_address, line))
        return is_sparse and is_remark

    def _fill(self, row: Row, line: Line, typed: Cells, decimal_mark: str) -> None:
        if self.table.is_text and self.header_width and any(line[self.header_width :]):
            raise ValidationError("It has more cells than the header. Put quotes round a value with a comma in it.")
        if not row.email:
            raise ValidationError("It has no email address.")
        if len(row.email) > MAX_EMAIL_LENGTH:
            raise ValidationError(f"An email address has at most {MAX_EMAIL_LENGTH} characters.")
        try:
            validate_email(row.email)
        except ValidationError:
            raise ValidationError(f"“{row.email}” is not an email address.") from None
        group, role = self._text(line, Meaning.GROUP), self._text(line, Meaning.ROLE)
        if max(len(row.name), len(group)) > MAX_NAME_LENGTH:
            raise ValidationError(f"The name of a person or a group has at most {MAX_NAME_LENGTH} characters.")
        if role and not self.role_for(role):
            raise ValidationError(f"Choose what the role “{role[:40]}” stands for: member, guest or group_admin.")
        row.group, row.role, row.credits_micros = group, self.role_for(role), self.credits_micros
        if self._text(line, Meaning.CREDITS):
            row.credits_micros = cells.read_micros(typed[self.places[Meaning.CREDITS][0]], decimal_mark)
