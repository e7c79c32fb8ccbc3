"""Tenants' regular expressions, read as Prometheus reads them: RE2, anchored at both ends, in linear time."""

import re

import re2

MAX_LENGTH = 1000
MAX_COST = 100_000  # Of a list of them, which then compiles in a fraction of a second.

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.dot_nl = True
_OPTIONS.max_mem = 2**19
_REFERENCE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)\})")


class Regex:
    def __init__(self, text: str) -> None:
        """Raise ValueError with the reason."""
        try:
            self._compiled = re2.compile(text, _OPTIONS)
            re2.compile(f"(?:{text})", _OPTIONS)  # An open \Q is valid alone, but swallows what Prometheus adds.
        except re2.error as error:
            reason = error.args[0].decode(errors="replace")[:100]
            raise ValueError(f"This is not a regular expression that Prometheus takes ({reason}).") from None
        # A Unicode class is slow to read, even where it adds nothing to the program.
        self.cost: int = self._compiled.programsize + 2000 * text.lower().count(r"\p")

    def matches(self, text: str) -> bool:
        return self._compiled.fullmatch(text) is not None

    def groups(self, text: str) -> dict[str, str] | None:
        """What each group took, by number and by name. None if the text does not match."""
        if (match := self._compiled.fullmatch(text)) is None:
            return None
        numbered = {str(number): taken for number, taken in enumerate([text, *match.groups("")])}
        return {**numbered, **match.groupdict("")}


def expand(template: str, groups: dict[str, str]) -> str:
    """Fill in $1 and ${name} as Go does: `$1x` is the group `1x`, and an unknown group is empty."""
    return _REFERENCE.sub(lambda found: "$" if found[0] == "$$" else groups.get(found[1] or found[2], ""), template)
