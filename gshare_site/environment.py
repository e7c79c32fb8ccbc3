"""Reading settings from the environment, so that a bad value is named. An empty one counts as unset.

A reader's `about` is the variable's description in the manual. `shown` stands there for a default that varies.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import NoReturn
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured


@dataclass(frozen=True)
class Variable:
    topic: str
    default: str
    accepts: str
    about: str


VARIABLES: dict[str, Variable] = {}
_topics: list[str] = []


def topic(name: str) -> None:
    """The manual lists the variables that are read from here on under this name."""
    _topics.append(name)


def _describe(name: str, about: str, default: object, *, shown: str = "", accepts: str = "") -> None:
    if about and name not in VARIABLES:
        VARIABLES[name] = Variable(_topics[-1], shown or (f"`{default}`" if default != "" else ""), accepts, about)


def text(name: str, default: str = "", *, about: str = "", shown: str = "") -> str:
    _describe(name, about, default, shown=shown)
    return os.environ.get(name) or default


def items(name: str, *, about: str = "") -> list[str]:
    _describe(name, about, "", accepts="A list, with commas")
    return [item.strip() for item in text(name).split(",") if item.strip()]


def choice(name: str, choices: list[str], default: str, *, about: str = "", shown: str = "") -> str:
    _describe(name, about, default, shown=shown, accepts=", ".join(f"`{each}`" for each in choices))
    value = text(name, default).lower()
    return value if value in choices else refuse(name, f"one of {', '.join(choices)}")


def url(name: str, schemes: list[str], default: str = "", *, about: str = "", shown: str = "") -> str:
    _describe(name, about, default, shown=shown, accepts=", ".join(f"`{each}://`" for each in schemes))
    value = text(name, default)
    with suppress(ValueError):  # Parsing it, or reading its port.
        if not value or ((parts := urlsplit(value)).scheme in schemes and parts.port != 0):
            return value
    return refuse(name, f"an address that begins with {schemes[0]}://")


def email(name: str, *, about: str = "", shown: str = "") -> str:
    value = text(name, about=about, shown=shown).strip().lower()
    return value if not value or re.fullmatch(r"[^@\s,]+@[^@\s,]+", value) else refuse(name, "one email address")


def flag(name: str, *, default: bool = False, about: str = "", shown: str = "") -> bool:
    _describe(name, about, str(default).lower(), shown=shown, accepts="`true`, `false`")
    return choice(name, ["true", "false", "1", "0"], str(default)) in ("true", "1")


def number(name: str, default: int, *, least: int, most: int, places: int = 0, about: str = "") -> int:
    """With `places`, take a decimal and return it counted in its smallest unit."""
    _describe(name, about, default, accepts=f"{least:,} to {most:,}")
    try:
        value = Decimal(text(name, str(default)))
        if least <= value <= most and value == round(value, places):
            return int(value.scaleb(places))
    except InvalidOperation:
        pass
    return refuse(name, f"a {'' if places else 'whole '}number from {least} to {most}")


def numbers(name: str, default: frozenset[int], *, least: int, most: int, about: str = "") -> frozenset[int]:
    """The word "none" is the empty set."""
    listed = ", ".join(map(str, sorted(default)))
    _describe(name, about, "", shown=listed, accepts=f"Numbers from {least:,} to {most:,} with commas, or `none`")
    if text(name).lower() == "none":
        return frozenset()
    with suppress(ValueError):
        found = frozenset(map(int, items(name))) or default
        if all(least <= each <= most for each in found):
            return found
    return refuse(name, f"whole numbers from {least} to {most} with commas between them, or none")


def require(*names: str, purpose: str) -> None:
    for name in names:
        if not text(name):
            refuse(name, f"set for {purpose}")


def refuse(name: str, expected: str) -> NoReturn:
    raise ImproperlyConfigured(f"{name} must be {expected}.")
