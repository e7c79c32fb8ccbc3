"""CSV downloads that stream, and that a spreadsheet opens without running or rewriting anything in them."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any, TypeVar

from django.db.models import QuerySet

from apps.core.downloads import Download

BATCH_SIZE = 2000
CUT_SHORT = "An error cut this file short. Download it again."

_Item = TypeVar("_Item")

_FORMULA_SIGN = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"  # Some editions take the full-width ones too.
_NUMBER = r"[\s($€£¥]*[.,]?\d[\d\s.,:/%e+)$€£¥-]*(?:[ap]m\s*)?"  # Or a date or a time in figures.
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DATE_IN_WORDS = rf"(?=.*\d)[\d\s.,/-]*{_MONTH}[\d\s.,/-]*"
_VALUE = rf"(?i:{_NUMBER}|{_DATE_IN_WORDS}|true|false|#[a-z/0]+[!?]?)$"
# Where semicolons part columns, a spreadsheet overlooks our quotes, and begins a cell after each one and each line.
_NEEDS_APOSTROPHE = re.compile(rf"^(?=[\t\r\n]|\s*{_FORMULA_SIGN}|{_VALUE})|(?<=[;\t\r\n])(?=[ \"]*{_FORMULA_SIGN})")


class CsvResponse(Download):
    """A `str` is text, whatever it looks like. Give amounts as `Decimal`, and None for an empty cell.

    The database connection is let go between batches, so `rows` must not keep a cursor open: see `in_batches`.
    """

    def __init__(self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        super().__init__(name, "csv", csv_chunks(header, iter(rows)), content_type="text/csv; charset=utf-8")


def in_batches(rows: QuerySet[Any, _Item], key_of: Callable[[_Item], object]) -> Iterator[list[_Item]]:
    """In the order of their primary keys, with a short query of its own for each batch."""
    rest = rows = rows.order_by("pk")
    while batch := list(rest[:BATCH_SIZE]):
        yield batch
        if len(batch) < BATCH_SIZE:
            return
        rest = rows.filter(pk__gt=key_of(batch[-1]))


def csv_chunks(header: Sequence[str], rows: Iterator[Sequence[object]]) -> Iterator[bytes]:
    yield codecs.BOM_UTF8 + _encoded([header])  # Without the mark, Excel assumes a Windows encoding.
    try:
        while chunk := _encoded(islice(rows, BATCH_SIZE)):
            yield chunk
    except Exception:
        # The status is long sent. Raising breaks the connection, but a proxy or a script may keep what it has.
        yield _encoded([[CUT_SHORT]])
        raise


def _encoded(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _NEEDS_APOSTROPHE.sub("'", value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return value
