"""Reading credits as spreadsheets spell them."""

import re
from collections.abc import Iterable
from decimal import Decimal
from unicodedata import normalize

from django.core.exceptions import ValidationError

from apps.core.limits import MAX_CREDITS


def decimal_mark_of(column: Iterable[object]) -> str:
    """The mark that the column's clear values agree on, which settles what 1,234 means. Blank if there is none."""
    marks = {next(iter(found)) for cell in column if isinstance(cell, str) and len(found := _readings(cell)) == 1}
    return marks.pop() if len(marks) == 1 else ""


def read_micros(cell: object, decimal_mark: str) -> int:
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
