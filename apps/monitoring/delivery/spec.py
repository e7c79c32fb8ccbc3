"""A MetricAccess's spec. Every field is either honoured or refused with a reason."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any

from pydantic import Field

from apps.monitoring.delivery import relabelling
from apps.monitoring.delivery.blocks import Block, Flag, Number, Short, Text, refuse, saying, text
from apps.monitoring.delivery.patterns import Pattern
from apps.monitoring.delivery.relabelling import LABEL_NAME, Action, Regex, Rule
from apps.monitoring.delivery.targets import HasTarget, Target, read_target
from apps.monitoring.tenants.series import DEFAULT_GPU_SET

MAX_PATTERNS = 200
MAX_SELECTORS = 30  # Each costs queries of its own.
MAX_NAMES_LENGTH = 8000  # Names and regular expressions go into one query.
MAX_LABELS = 30
MAX_RULES = 50
DEFAULT_INTERVAL = timedelta(seconds=30)
SHORTEST_INTERVAL, LONGEST_INTERVAL = timedelta(seconds=5), timedelta(hours=1)

_DURATION = re.compile(r"(?:(?P<hours>[0-9]+)h)?(?:(?P<minutes>[0-9]+)m)?(?:(?P<seconds>[0-9]+)s)?")
_NAME_TEMPLATE = re.compile(r"(?![0-9])(\w|\$\w|\$\{\w+\})+", re.ASCII)
# The fields that each action reads, and those that it cannot do without.
_MATCHING, _COPYING = {"sourceLabels", "separator", "regex"}, {"sourceLabels", "separator", "targetLabel"}
_RULE_FIELDS = {
    Action.REPLACE: ({*_MATCHING, "targetLabel", "replacement"}, {"targetLabel"}),
    Action.HASH_MOD: ({*_COPYING, "modulus"}, {"targetLabel", "modulus"}),
    Action.LABEL_MAP: ({"regex", "replacement"}, set()),
    **dict.fromkeys([Action.KEEP, Action.DROP], (_MATCHING, set())),
    **dict.fromkeys([Action.LABEL_DROP, Action.LABEL_KEEP], ({"regex"}, {"regex"})),
    **dict.fromkeys(
        [Action.KEEP_EQUAL, Action.DROP_EQUAL, Action.LOWERCASE, Action.UPPERCASE], (_COPYING, {"targetLabel"})
    ),
}
_WRITE = "spec.remoteWrite"
_LIST = "Give a list of at most {}."
_TOO_COSTLY = r"The regular expressions are too large together. Use fewer long repeats and \p classes."
_RULE_DEFAULTS = {"sourceLabels": [], "separator": ";", "regex": "(.*)", "replacement": "$1"}


@dataclass(frozen=True)
class Spec:
    document: dict[str, Any]  # As it may be stored and shown: in proper types, with secrets hidden.
    patterns: tuple[Pattern, ...]
    label_selectors: Mapping[str, str]
    is_enabled: bool
    target: Target | None  # Only one that is off may lack it.
    interval: timedelta
    extra_labels: Mapping[str, str]
    honor_labels: bool
    rules: tuple[Rule, ...]


_Label = Annotated[Text, text(200)]
_Regex = Annotated[Text, text(relabelling.MAX_REGEX_LENGTH)]
_Labels = Annotated[
    dict[_Label, Short],
    Field(max_length=MAX_LABELS),
    saying(f"Give a mapping of at most {MAX_LABELS} names to text of at most 253 characters.", of_parts=True),
]


class _RuleBlock(Block):
    action: Short = Action.REPLACE
    regex: _Regex = "(.*)"
    source_labels: Annotated[list[_Label], Field(max_length=MAX_LABELS), saying(_LIST.format(MAX_LABELS))] = []
    separator: Annotated[Text, text(20)] = ";"
    target_label: _Label = ""
    replacement: Short = "$1"
    modulus: Annotated[Number, Field(le=2**32), saying(f"Give a whole number from 1 to {2**32}.")] = 0


class _WriteBlock(HasTarget):
    enabled: Flag = True
    interval: Annotated[Text, text(12)] = f"{DEFAULT_INTERVAL.seconds}s"
    extra_labels: _Labels = {}
    honor_labels: Flag = False
    metric_relabelings: Annotated[
        list[_RuleBlock], Field(max_length=MAX_RULES, exclude_if=operator.not_), saying(_LIST.format(MAX_RULES))
    ] = []


class _SpecBlock(Block):
    source: Short = ""
    metrics: Annotated[list[_Regex], Field(max_length=MAX_PATTERNS), saying(_LIST.format(MAX_PATTERNS))] = list(
        DEFAULT_GPU_SET
    )
    label_selectors: _Labels = {}
    metric_isolation: Flag = True  # Only a request: see `MetricAccess.isolation_lifted`.
    remote_write: _WriteBlock = _WriteBlock.model_construct(enabled=False)


def parse(document: object) -> Spec:
    """Raise ValidationError, with the path of the first mistake."""
    spec = _SpecBlock.read(document, "spec")
    write = spec.remote_write
    if any(name.startswith("__") or not value for name, value in write.extra_labels.items()):
        refuse(f"{_WRITE}.extraLabels", "Each needs a value, and a name that does not begin with __.")
    return Spec(
        document=spec.given(),
        patterns=_patterns(spec.metrics),
        label_selectors=_labels(spec.label_selectors, "spec.labelSelectors"),
        is_enabled=write.enabled,
        interval=_interval(write.interval),
        target=read_target(write, _WRITE, is_required=write.enabled),
        extra_labels=_labels(write.extra_labels, f"{_WRITE}.extraLabels"),
        honor_labels=write.honor_labels,
        rules=_rules(write.metric_relabelings, f"{_WRITE}.metricRelabelings"),
    )


def _patterns(texts: list[str]) -> tuple[Pattern, ...]:
    if not texts:
        refuse("spec.metrics", "List at least one, or leave the field out to get the default GPU set.")
    patterns, cost = {}, 0
    for index, written in enumerate(texts):
        try:
            patterns[written.strip()] = pattern = Pattern.parse(written)
        except ValueError as error:
            refuse(f"spec.metrics[{index}]", str(error))
        if (cost := cost + (pattern.regex.cost if pattern.regex else 0)) > relabelling.MAX_REGEX_COST:
            refuse("spec.metrics", _TOO_COSTLY)
    if sum(pattern.regex is None for pattern in patterns.values()) > MAX_SELECTORS:
        refuse("spec.metrics", f"Give at most {MAX_SELECTORS} selectors. labelSelectors applies to all patterns.")
    if sum(len(pattern.text) for pattern in patterns.values() if pattern.regex) > MAX_NAMES_LENGTH:
        refuse("spec.metrics", f"Names and regular expressions may have {MAX_NAMES_LENGTH} characters in all.")
    return tuple(patterns.values())


def _labels(labels: dict[str, str], path: str) -> dict[str, str]:
    for label in labels:
        if not LABEL_NAME.fullmatch(label):
            refuse(path, f"{label!a} is not a label's name. Use letters, digits and _.")
    return labels


def _interval(written: str) -> timedelta:
    match = _DURATION.fullmatch(written)
    counts = {unit: min(int(count), 10**6) for unit, count in match.groupdict("0").items()} if match else {}
    if not SHORTEST_INTERVAL <= (interval := timedelta(**counts)) <= LONGEST_INTERVAL:
        refuse(f"{_WRITE}.interval", "Give a duration from 5s to 1h, such as 30s or 1m30s.")
    return interval


def _rules(blocks: list[_RuleBlock], path: str) -> tuple[Rule, ...]:
    rules = []
    for index, block in enumerate(blocks):
        rules.append(_rule(block, f"{path}[{index}]"))
        if sum(rule.regex.cost for rule in rules) > relabelling.MAX_REGEX_COST:
            refuse(path, _TOO_COSTLY)
    return tuple(rules)


def _rule(block: _RuleBlock, path: str) -> Rule:
    if block.action.lower() not in list(Action):
        refuse(f"{path}.action", f"Give one of: {', '.join(Action)}.")
    try:
        regex = Regex(block.regex)
    except ValueError as error:
        refuse(f"{path}.regex", str(error))
    action, given = Action(block.action.lower()), block.given()
    read, needed = _RULE_FIELDS[action]
    for field, value in given.items():
        if field not in {"action", *read} and value != _RULE_DEFAULTS.get(field):
            refuse(f"{path}.{field}", f"The action {action} does not use it.")
    for field in sorted(needed - given.keys()):
        refuse(f"{path}.{field}", f"The action {action} needs it.")
    if not all(map(LABEL_NAME.fullmatch, block.source_labels)):
        refuse(f"{path}.sourceLabels", "Give labels' names.")
    form = _NAME_TEMPLATE if action is Action.REPLACE else LABEL_NAME
    if "targetLabel" in needed and not form.fullmatch(block.target_label):
        refuse(f"{path}.targetLabel", "Give a label's name.")
    if action is Action.LABEL_MAP and not _NAME_TEMPLATE.fullmatch(block.replacement):
        refuse(f"{path}.replacement", "Give a label's name, which may hold $1.")
    return Rule(
        action=action,
        source_labels=tuple(block.source_labels),
        separator=block.separator,
        regex=regex,
        target_label=block.target_label,
        replacement=block.replacement,
        modulus=block.modulus,
    )
