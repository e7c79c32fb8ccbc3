"""From a name in a route or a body to the row that it means. A name is never guessed at."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from django.db.models import Q, QuerySet

from apps.core.errors import Refusal
from apps.core.ids import ID_PATTERN

MAX_LISTED = 20
MAX_KEY_LENGTH = 253


class UnknownName(Refusal):
    code = "not_found"
    status = HTTPStatus.NOT_FOUND


class AmbiguousName(Refusal):
    code = "ambiguous"


def is_id(key: str) -> bool:
    return re.fullmatch(ID_PATTERN, key) is not None


@dataclass(frozen=True)
class Naming:
    """`tiers(rows, user)` gives where a name is looked for, in turn. `about(row)` tells namesakes apart."""

    fields: tuple[str, ...] = ("name",)
    tiers: Callable[[Any, Any], Sequence[QuerySet[Any]]] = lambda rows, user: [rows]
    about: Callable[[Any], str] = str

    def find(self, rows: QuerySet[Any], user: object, name: str) -> Any:
        """`rows` holds only what the person may see, so the choices in a refusal give nothing away."""
        tiers, noun = self.tiers(rows, user), rows.model._meta.verbose_name
        is_called = Q(*((field, name) for field in self.fields), _connector=Q.OR)
        for tier in () if "\0" in name else tiers:  # PostgreSQL refuses to look for a NUL.
            found = list(tier.filter(is_called)[: MAX_LISTED + 1])
            if len(found) == 1:
                return found[0]
            if found:
                told = _listed([f"{row.pk} ({self.about(row)})" for row in found], "; ")
                message = f"More than one {noun} is called “{name}”. Give its id: {told}."
                raise AmbiguousName(message, ids=[row.pk for row in found[:MAX_LISTED]])
        names = [each for tier in tiers for each in tier.values_list(self.fields[0], flat=True)[: MAX_LISTED + 1]]
        names = list(dict.fromkeys(names))
        message = f"There is no {noun} “{name[:MAX_KEY_LENGTH]}”.{choose_from(names)}"
        raise UnknownName(message, choices=names[:MAX_LISTED])


def choose_from(names: Sequence[str]) -> str:
    """A sentence to go after the one that says that a name is unknown."""
    return f" Choose from: {_listed([f'“{each}”' for each in names], ', ')}." if names else ""


def _listed(items: list[str], separator: str) -> str:
    return separator.join(items[:MAX_LISTED]) + (" and more" if len(items) > MAX_LISTED else "")
