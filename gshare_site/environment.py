"""Reading settings from the environment, so that a bad value is named. An empty one counts as unset."""

import os
import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import NoReturn
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured


def text(name: str, default: str = "") -> str:
    return os.environ.get(name) or default


def items(name: str) -> list[str]:
    return [item.strip() for item in text(name).split(",") if item.strip()]


def choice(name: str, choices: list[str], default: str) -> str:
    value = text(name, default).lower()
    return value if value in choices else refuse(name, f"one of {', '.join(choices)}")


def url(name: str, schemes: list[str], default: str = "") -> str:
    value = text(name, default)
    with suppress(ValueError):  # Parsing it, or reading its port.
        if not value or ((parts := urlsplit(value)).scheme in schemes and parts.port != 0):
            return value
    return refuse(name, f"an address that begins with {schemes[0]}://")


def email(name: str) -> str:
    value = text(name).strip().lower()
    return value if not value or re.fullmatch(r"[^@\s,]+@[^@\s,]+", value) else refuse(name, "one email address")


def flag(name: str, *, default: bool = False) -> bool:
    return choice(name, ["true", "false", "1", "0"], str(default)) in ("true", "1")


def number(name: str, default: int, *, least: int, most: int, places: int = 0) -> int:
    """With `places`, take a decimal and return it counted in its smallest unit."""
    try:
        value = Decimal(text(name, str(default)))
        if least <= value <= most and value == round(value, places):
            return int(value.scaleb(places))
    except InvalidOperation:
        pass
    return refuse(name, f"a {'' if places else 'whole '}number from {least} to {most}")


def numbers(name: str, default: frozenset[int], *, least: int, most: int) -> frozenset[int]:
    """The word "none" is the empty set."""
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
