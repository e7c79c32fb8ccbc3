"""Label matchers. Whatever a value holds, it stays a value."""

import json
import re
from collections.abc import Iterable

_REGEX_SYNTAX = re.compile(r"[\\.+*?()|\[\]{}^$]")


def quote(value: str) -> str:
    # JSON's escapes are all PromQL's too. A lone surrogate has no UTF-8, and so matches nothing either way.
    return json.dumps(value.encode(errors="replace").decode(), ensure_ascii=False)


def escape_regex(text: str) -> str:
    """As `re.escape`, for Prometheus's dialect. The result still has to be quoted."""
    return _REGEX_SYNTAX.sub(r"\\\g<0>", text)


def equal(label: str, value: str) -> str:
    return f"{label}={quote(value)}"


def matching(label: str, regex: str) -> str:
    return f"{label}=~{quote(regex)}"


def one_of(label: str, values: Iterable[str]) -> str:
    # With no values, an empty regex would match every series that lacks the label.
    return matching(label, "|".join(map(escape_regex, values)) or r"[^\s\S]")
