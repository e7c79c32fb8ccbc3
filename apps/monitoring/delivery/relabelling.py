"""Extra labels and relabelling rules, with the meaning that they have in Prometheus."""

import hashlib
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import re2

from apps.monitoring.delivery.remote_write import Labels

MAX_REGEX_LENGTH = 1000
MAX_REGEX_COST = 100_000  # Of a list of them, which then compiles in a fraction of a second.

_RE2_OPTIONS = re2.Options()
_RE2_OPTIONS.log_errors = False
_RE2_OPTIONS.dot_nl = True
_RE2_OPTIONS.max_mem = 2**19
_REFERENCE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)\})")

LABEL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
METRIC_NAME = re.compile(r"[a-zA-Z_:][a-zA-Z0-9_:]*")

# Each rule can multiply what the one before it made.
MAX_LABELS = 200
MAX_SERIES_LENGTH = 16 * 1024  # Of all its names and values.
MAX_CPU_SECONDS = 10


class Regex:
    """A tenant's regular expression, read as Prometheus reads it: RE2, anchored at both ends, in linear time."""

    def __init__(self, text: str) -> None:
        """Raise ValueError with the reason."""
        try:
            self._compiled = re2.compile(text, _RE2_OPTIONS)
            re2.compile(f"(?:{text})", _RE2_OPTIONS)  # An open \Q is valid alone, but swallows what Prometheus adds.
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


class RelabellingFailed(Exception):
    """The message is a sentence for the rules' author."""


class Action(StrEnum):
    REPLACE = "replace"
    KEEP = "keep"
    DROP = "drop"
    KEEP_EQUAL = "keepequal"
    DROP_EQUAL = "dropequal"
    HASH_MOD = "hashmod"
    LOWERCASE = "lowercase"
    UPPERCASE = "uppercase"
    LABEL_MAP = "labelmap"
    LABEL_DROP = "labeldrop"
    LABEL_KEEP = "labelkeep"


@dataclass(frozen=True)
class Rule:
    action: Action
    source_labels: tuple[str, ...]
    separator: str
    regex: Regex
    target_label: str
    replacement: str
    modulus: int


class Relabeller:
    """For one batch: it remembers matches, and has one budget of time for all series."""

    def __init__(self, extra_labels: Mapping[str, str], rules: Sequence[Rule], *, honor_labels: bool) -> None:
        self._extra_labels, self._rules, self._honor_labels = extra_labels, rules, honor_labels
        self._matches: dict[tuple[Regex, str], dict[str, str] | None] = {}
        self._deadline = time.thread_time() + MAX_CPU_SECONDS

    def apply(self, original: Mapping[str, str]) -> Labels | None:
        """Return None for a series that is dropped."""
        labels = self._with_extra_labels(original)
        for rule in self._rules:
            if not self._passes(rule, labels):
                return None
            labels = {name: value for name, value in self._changed(rule, labels).items() if value}
            self._check_limits(labels)
        if labels and not METRIC_NAME.fullmatch(labels.get("__name__", "")):
            raise RelabellingFailed(f"Relabelling leaves {original.get('__name__', '')[:200]} without a valid name.")
        return tuple(sorted(labels.items())) or None

    def _with_extra_labels(self, original: Mapping[str, str]) -> dict[str, str]:
        """As in a scrape, a value that loses a clash is kept under another name, so that series stay apart."""
        labels = {name: value for name, value in original.items() if value}
        for name, value in self._extra_labels.items():
            if self._honor_labels or labels.get(name, value) == value:
                labels.setdefault(name, value)
                continue
            exported = f"exported_{name}"
            while exported in labels or exported in self._extra_labels:
                exported = f"exported_{exported}"
            labels[exported], labels[name] = labels[name], value
        return labels

    def _passes(self, rule: Rule, labels: dict[str, str]) -> bool:
        match rule.action:
            case Action.KEEP | Action.DROP:
                return self._is_match(rule, _source(rule, labels)) == (rule.action is Action.KEEP)
            case Action.KEEP_EQUAL | Action.DROP_EQUAL:
                is_equal = labels.get(rule.target_label, "") == _source(rule, labels)
                return is_equal == (rule.action is Action.KEEP_EQUAL)
        return True

    def _changed(self, rule: Rule, labels: dict[str, str]) -> dict[str, str]:
        match rule.action:
            case Action.REPLACE:
                return labels | self._filled(rule, _source(rule, labels), rule.target_label, None)
            case Action.LOWERCASE:
                return labels | {rule.target_label: _source(rule, labels).lower()}
            case Action.UPPERCASE:
                return labels | {rule.target_label: _source(rule, labels).upper()}
            case Action.HASH_MOD:
                digest = hashlib.md5(_source(rule, labels).encode(), usedforsecurity=False).digest()
                return labels | {rule.target_label: str(int.from_bytes(digest[8:]) % rule.modulus)}
            case Action.LABEL_MAP:
                copies = (self._filled(rule, name, rule.replacement, value) for name, value in sorted(labels.items()))
                return labels | {name: value for copy in copies for name, value in copy.items()}
            case Action.LABEL_DROP | Action.LABEL_KEEP:
                is_kept = rule.action is Action.LABEL_KEEP
                return {name: value for name, value in labels.items() if self._is_match(rule, name) == is_kept}
        return labels

    def _filled(self, rule: Rule, text: str, name_template: str, value: str | None) -> dict[str, str]:
        """The label that a match makes, if any. Without a `value`, it gets the rule's replacement."""
        if (groups := self._groups(rule, text)) is None:
            return {}
        if not LABEL_NAME.fullmatch(name := expand(name_template, groups)):
            return {}
        return {name: expand(rule.replacement, groups) if value is None else value}

    def _is_match(self, rule: Rule, text: str) -> bool:
        return self._groups(rule, text) is not None

    def _groups(self, rule: Rule, text: str) -> dict[str, str] | None:
        if (key := (rule.regex, text)) in self._matches:
            return self._matches[key]
        self._check_time()
        groups = rule.regex.groups(text)
        if len(text) <= 200 and len(self._matches) < 10_000:  # Names and short values are what repeats.
            self._matches[key] = groups
        return groups

    def _check_limits(self, labels: dict[str, str]) -> None:
        self._check_time()
        if len(labels) > MAX_LABELS or sum(map(len, [*labels, *labels.values()])) > MAX_SERIES_LENGTH:
            raise RelabellingFailed(
                f"After a rule, a series has more than {MAX_LABELS} labels or {MAX_SERIES_LENGTH} characters in them."
            )

    def _check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise RelabellingFailed(f"Relabelling took more than {MAX_CPU_SECONDS} s. Simplify the rules.")


def _source(rule: Rule, labels: Mapping[str, str]) -> str:
    return rule.separator.join(labels.get(name, "") for name in rule.source_labels)
