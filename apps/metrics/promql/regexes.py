"""The few regular expressions that gShare has to decide itself. Prometheus gets all others unread.

RE2 matches in linear time, but takes milliseconds to compile one Unicode class or one long repeat.
"""

import re
from collections.abc import Collection

import re2

from apps.metrics.promql.errors import QueryRefused, excerpt

MAX_IN_FULL = 10

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.never_capture = True
_OPTIONS.max_mem = 512 * 1024
_COSTLY = re.compile(r"(?P<letters>\\[pP](?:\{\^?\w+\}|\w))|\\.|\{(?P<least>0|[1-9][0-9]*)(?:,(?:0|[1-9][0-9]*)?)?\}")


def matches(regex: str, value: str) -> bool:
    """Whether it matches all of `value`. Unless that is empty, call `check_in_full` first."""
    try:
        return bool(re2.compile(regex if value else _COSTLY.sub(_as_good_for_empty, regex), _OPTIONS).fullmatch(value))
    except (re2.error, UnicodeError):
        raise QueryRefused(f"The regular expression {excerpt(regex)} is invalid or too large.") from None


def check_in_full(regexes: Collection[str], label: str) -> None:
    has_classes = any(piece["letters"] for regex in regexes for piece in _COSTLY.finditer(regex))
    if has_classes or len(regexes) > MAX_IN_FULL:
        raise QueryRefused(
            f"For {label}, the limit is {MAX_IN_FULL} different regular expressions, with no \\p or \\P. "
            f"Name the {label}s."
        )


def _as_good_for_empty(piece: re.Match[str]) -> str:
    """All that matters of a class is that it takes a character, and of a repeat whether it may be left out."""
    if piece["least"]:
        return "{0}" if piece["least"] == "0" else "{1}"
    return r"\d" if piece["letters"] else piece[0]
