"""Reading nested fields, so that each mistake is named by its path and no field is passed over."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from django.core.exceptions import ValidationError
from rapidfuzz import process, utils

_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


class Block:
    """One mapping. `cleaned` collects what was read, in its proper types. A null counts as absent."""

    def __init__(self, document: object, path: str) -> None:
        self.path = path
        self.cleaned: dict[str, Any] = {}
        if not isinstance(document, dict):
            raise ValidationError(f"{path}: Give a mapping of fields.")
        self._given: dict[Any, Any] = {name: value for name, value in document.items() if value is not None}
        self._known: list[str] = []

    def __contains__(self, name: str) -> bool:
        return name in self._given

    def refuse(self, name: str, reason: str) -> NoReturn:
        raise ValidationError(f"{self.path}.{name}: {reason}") from None

    def text(self, name: str, default: str = "", *, most: int = 253) -> str:
        if (value := self._take(name)) is None:
            return default
        self.cleaned[name] = text = self._text(name, value, most)
        return text

    def number(self, name: str, default: int = 0, *, most: int) -> int:
        if (value := self._take(name)) is None:
            return default
        is_whole = isinstance(value, int | str) and re.fullmatch("[0-9]{1,18}", str(value))
        if not (is_whole and 1 <= int(value) <= most):
            self.refuse(name, f"Give a whole number from 1 to {most}.")
        self.cleaned[name] = int(value)
        return int(value)

    def flag(self, name: str, default: bool) -> bool:
        if (value := self._take(name)) is None:
            return default
        if not isinstance(value, bool | str) or (flag := _FLAGS.get(str(value).lower())) is None:
            self.refuse(name, "Give true or false.")
        self.cleaned[name] = flag
        return flag

    def texts(self, name: str, *, count: int, most: int) -> list[str]:
        texts = [self._text(f"{name}[{index}]", item, most) for index, item in enumerate(self._list(name, count))]
        if name in self:
            self.cleaned[name] = texts
        return texts

    def pairs(self, name: str, *, count: int, most: int) -> dict[str, str]:
        if (value := self._take(name)) is None:
            return {}
        if not isinstance(value, dict) or len(value) > count:
            self.refuse(name, f"Give a mapping of at most {count} names to text.")
        pairs = {self._text(name, key, 200): self._text(name, item, most) for key, item in value.items()}
        self.cleaned[name] = pairs
        return dict(pairs)

    @contextmanager
    def block(self, name: str) -> Iterator["Block"]:
        """An absent block reads as an empty one."""
        value = self._take(name)
        yield (inner := Block({} if value is None else value, f"{self.path}.{name}"))
        inner.finish()
        if value is not None:
            self.cleaned[name] = inner.cleaned

    def blocks(self, name: str, *, count: int) -> Iterator["Block"]:
        for index, item in enumerate(self._list(name, count)):
            yield (inner := Block(item, f"{self.path}.{name}[{index}]"))
            inner.finish()
            self.cleaned.setdefault(name, []).append(inner.cleaned)

    def expect(self, *names: str) -> None:
        """Refuse other fields now, since a misspelt one explains more than the missing one would."""
        self._known += names
        self.finish()

    def finish(self) -> None:
        for name in self._given:
            if name not in self._known:
                written = ascii(str(name)[:50])[1:-1]
                nearest = process.extractOne(written, self._known, processor=utils.default_process, score_cutoff=75)
                self.refuse(written, "There is no such field." + (f" Did you mean {nearest[0]}?" if nearest else ""))

    def _take(self, name: str) -> Any:
        self._known.append(name)
        return self._given.get(name)

    def _list(self, name: str, count: int) -> list[Any]:
        value = self._take(name)
        if value is not None and (not isinstance(value, list) or len(value) > count):
            self.refuse(name, f"Give a list of at most {count}.")
        return value or []

    def _text(self, name: str, value: object, most: int) -> str:
        if not isinstance(value, str):
            self.refuse(name, "Give text. In YAML, put it in quotes.")
        if len(value) > most or _UNSTORABLE.search(value):
            self.refuse(name, f"Give at most {most} characters of valid text.")
        return value
