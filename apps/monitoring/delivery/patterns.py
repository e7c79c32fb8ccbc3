"""The three ways to name metrics, and the names to suggest when one finds nothing."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from rapidfuzz import fuzz, process, utils

from apps.metrics import expressions
from apps.metrics.promql import QueryRefused, confine_selector
from apps.monitoring.delivery.relabelling import METRIC_NAME, Regex

MAX_SUGGESTIONS = 3

_SHORTLIST, _LEAST_LIKENESS = 50, 45
# No metric's name has these, so no regular expression needs them. Braces alone prove nothing: gpu_[0-9]{2}.
_SELECTOR_SIGN = re.compile(r"""["'`]|\{\s*\}|\{\s*[a-zA-Z_]""")
_NAME_IN_SELECTOR = re.compile(rf"""\A{METRIC_NAME.pattern}|(?<=__name__)\s*=~?\s*["'`][^"'`]*""")


@dataclass(frozen=True)
class Pattern:
    text: str
    regex: Regex | None  # For names. An exact name is one too. None is a selector.

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raise ValueError with the reason."""
        if not (text := text.strip()):
            raise ValueError("Give a metric's name, a regular expression or a selector.")
        if not _SELECTOR_SIGN.search(text):
            return cls(text, Regex(text))
        try:
            confine_selector(text, expressions.equal("namespace", "any"))
        except QueryRefused as refusal:
            raise ValueError(f"This is not a plain selector. {refusal}") from None
        return cls(text, None)

    @property
    def is_name(self) -> bool:
        return bool(METRIC_NAME.fullmatch(self.text))

    def nearest(self, names: Sequence[str]) -> list[str]:
        wanted = self.text
        if self.regex is None:
            wanted = found[0] if (found := _NAME_IN_SELECTOR.search(self.text)) else ""
        wanted, plain = wanted[:200], utils.default_process
        shortlist = process.extract(wanted, names, scorer=fuzz.WRatio, processor=plain, limit=_SHORTLIST)
        likeness = {name: _likeness(plain(wanted), plain(name)) for name, _score, _index in shortlist}
        alike = (name for name in likeness if likeness[name] >= _LEAST_LIKENESS)
        return sorted(alike, key=lambda name: -likeness[name])[:MAX_SUGGESTIONS]


def selector_for_names(patterns: Iterable[Pattern]) -> str | None:
    """One selector for all the names and regular expressions, so that they cost one query together."""
    alternatives = [f"(?:{pattern.text})" for pattern in patterns if pattern.regex]
    # Prometheus wants a matcher that rejects the empty name, which `.*` does not.
    return f'{{{expressions.matching("__name__", "|".join(alternatives))},__name__!=""}}' if alternatives else None


def _likeness(wanted: str, name: str) -> float:
    """A typo keeps most letters in place. Another exporter's name for the same thing shares only words."""
    return (fuzz.ratio(wanted, name) + fuzz.partial_ratio(wanted, name) + fuzz.token_set_ratio(wanted, name)) / 3
