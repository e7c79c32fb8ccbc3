"""An entry's values before and after, with names for ids, and in the units that people use.

A value's unit is read from the end of its name, as in `hourly_rate_micros`, so a new column needs nothing here.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from django.template.defaultfilters import filesizeformat

from apps.audit.models import AuditEntry
from apps.audit.reading.things import noun_of
from apps.core.amounts import format_credits, format_memory, format_milli
from apps.core.ids import ID_PATTERN
from apps.core.names import in_words
from apps.core.wording import counted, format_duration, format_moment

NOTHING = "none"

_UNITS: dict[str, Callable[[int], str]] = {
    "_micros": lambda micros: f"{format_credits(micros)} credits",
    "_millis": lambda millis: counted(format_milli(millis), "CPU"),
    "_milli": lambda milli: f"{milli / 10:g}% of a card" if milli < 1000 else counted(format_milli(milli), "card"),
    "_mib": format_memory,
    "_gib": lambda gib: f"{gib:,} GiB",
    "_bytes": filesizeformat,
    "_seconds": lambda seconds: format_duration(timedelta(seconds=seconds)),
    "percent": lambda percent: f"{percent}%",
}
_TYPED_BY_PEOPLE = {"name", "note", "reason"}
_EXACT_CREDITS = re.compile(r"-?\d{1,18}\.\d{6}")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)")
_EMPTY: tuple[object, ...] = (None, "", [], {})


class Fact(NamedTuple):
    key: str
    value: str
    was: str | None = None  # If it changed.

    @property
    def label(self) -> str:
        return in_words(self.key.removeprefix("is_"))

    @property
    def text(self) -> str:
        return self.value if self.was is None else f"{self.was} → {self.value}"


def facts_of(entry: AuditEntry, names: Mapping[str, str]) -> list[Fact]:
    facts = []
    for key, value in sorted((entry.before | entry.after).items()):
        if key in entry.before and key in entry.after and entry.before[key] != value:
            facts.append(Fact(key, _spelled(key, value, names), _spelled(key, entry.before[key], names)))
        elif value not in _EMPTY and value != entry.target_id and not (_is_id(value) and value not in names):
            facts.append(Fact(key, _spelled(key, value, names)))
    return facts


def _with_article(noun: str) -> str:
    return f"{'an' if re.match('[aeioAEIO]|SSH', noun) else 'a'} {noun}"


def _spelled(key: str, value: object, names: Mapping[str, str]) -> str:
    if value in _EMPTY:
        return NOTHING
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return next((spell(value) for unit, spell in _UNITS.items() if key.endswith(unit)), str(value))
        case list():
            return ", ".join(_spelled(key, each, names) for each in value)
        case dict():
            return ", ".join(f"{name}: {_spelled(name, each, names)}" for name, each in value.items())
        case str() if key not in _TYPED_BY_PEOPLE:
            return _spelled_text(value, names)
    return str(value)


def _spelled_text(text: str, names: Mapping[str, str]) -> str:
    if _is_id(text):
        return names.get(text) or f"({_with_article(noun_of(text) or 'record')})"
    if _EXACT_CREDITS.fullmatch(text):
        return _UNITS["_micros"](int(text.replace(".", "")))
    if _MOMENT.fullmatch(text):
        with suppress(ValueError, OverflowError):
            return format_moment(datetime.fromisoformat(text))
    return text


def _is_id(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(ID_PATTERN, value) is not None
