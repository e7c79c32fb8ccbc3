"""What one cell holds: text, an address, a name or an amount."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from unicodedata import normalize

from django.core.exceptions import ValidationError

from apps.core.limits import MAX_CREDITS

_ADDRESS = re.compile(r"[^\s@,;|<>]+@[^\s@,;|<>]+")
_NAMED_ADDRESS = re.compile(r"([^<>]*)<([^<>]+)>")
_SUFFIXES = {"jr", "sr", "ii", "iii", "iv", "phd", "md", "msc", "bsc", "mba"}
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]+")  # Kana, Chinese characters and Hangul.
_STROKES = str.maketrans("\u0131łøđ", "ilod")


def text_of(cell: object) -> str:
    if cell is None:
        return ""
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    visible = re.sub("[\x00-\x08\x0e-\x1b\u200b\u200e\u200f\ufeff]", "", text)
    return " ".join(normalize("NFC", visible).split())


def words_of(text: str) -> list[str]:
    """Without case, accents and punctuation."""
    plain = (char for char in normalize("NFKD", text.casefold()) if unicodedata.category(char)[0] != "M")
    return re.findall(r"[^\W_]+", "".join(plain).translate(_STROKES))


def key_of(text: str) -> str:
    return "".join(words_of(text))


def address_in(text: str) -> str:
    if named := _NAMED_ADDRESS.fullmatch(text):
        text = named[2]
    return text.lower().removeprefix("mailto:").removeprefix("#")  # Brightspace puts # before a login.


def is_address(text: str) -> bool:
    return "@" in text and bool(_ADDRESS.fullmatch(address_in(text)))


def resembles_address(text: str) -> bool:
    """Also one that is mistyped."""
    return "@" in text or bool(re.search(r"\w\w[.,][a-z]{2,4}$", text))


def name_beside_address(text: str) -> str:
    named = _NAMED_ADDRESS.fullmatch(text)
    return named[1].strip("\"' ") if named else ""


def full_name(first: str, last: str) -> str:
    if _UNSPACED.fullmatch(first + last):
        return last + first
    return f"{first} {last}".strip()


def in_spoken_order(name: str) -> str:
    """Turns “One, Ada” round, and leaves “Ada One, Jr.” alone."""
    parts = [part.strip() for part in name.split(",")]
    if len(parts) != 2 or key_of(parts[1]) in _SUFFIXES:
        return name
    return full_name(parts[1], parts[0])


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
