"""A MetricAccess's spec. Every field is either honoured or refused with a reason."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from apps.monitoring.delivery import regexes
from apps.monitoring.delivery.blocks import Block
from apps.monitoring.delivery.patterns import Pattern
from apps.monitoring.delivery.regexes import Regex
from apps.monitoring.delivery.relabelling import LABEL_NAME, Action, Rule
from apps.monitoring.delivery.targets import Target, read_target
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


def parse(document: object) -> Spec:
    """Raise ValidationError, with the path of the first mistake."""
    spec = Block(document, "spec")
    spec.expect("source", "metrics", "labelSelectors", "metricIsolation", "remoteWrite")
    spec.text("source")
    patterns = _patterns(spec)
    label_selectors = _labels(spec, "labelSelectors")
    spec.flag("metricIsolation", True)  # Only a request: see `MetricAccess.isolation_lifted`.
    with spec.block("remoteWrite") as write:
        write.expect(
            *("enabled", "interval", "target", "prometheus", "pushgateway", "remoteWrite"),
            *("extraLabels", "honorLabels", "metricRelabelings"),
        )
        is_enabled = write.flag("enabled", "remoteWrite" in spec)
        interval = _interval(write)
        target = read_target(write, is_required=is_enabled)
        extra_labels = _labels(write, "extraLabels")
        if any(name.startswith("__") or not value for name, value in extra_labels.items()):
            write.refuse("extraLabels", "Each needs a value, and a name that does not begin with __.")
        honor_labels = write.flag("honorLabels", False)
        rules = _rules(write)
    return Spec(
        document=spec.cleaned,
        patterns=patterns,
        label_selectors=label_selectors,
        is_enabled=is_enabled,
        target=target,
        interval=interval,
        extra_labels=extra_labels,
        honor_labels=honor_labels,
        rules=rules,
    )


def _patterns(spec: Block) -> tuple[Pattern, ...]:
    texts = spec.texts("metrics", count=MAX_PATTERNS, most=regexes.MAX_LENGTH)
    if "metrics" in spec and not texts:
        spec.refuse("metrics", "List at least one, or leave the field out to get the default GPU set.")
    patterns, cost = {}, 0
    for index, text in enumerate(texts or DEFAULT_GPU_SET):
        try:
            patterns[text.strip()] = pattern = Pattern.parse(text)
        except ValueError as error:
            spec.refuse(f"metrics[{index}]", str(error))
        if (cost := cost + (pattern.regex.cost if pattern.regex else 0)) > regexes.MAX_COST:
            spec.refuse("metrics", _TOO_COSTLY)
    if sum(pattern.regex is None for pattern in patterns.values()) > MAX_SELECTORS:
        spec.refuse("metrics", f"Give at most {MAX_SELECTORS} selectors. labelSelectors applies to all patterns.")
    if sum(len(pattern.text) for pattern in patterns.values() if pattern.regex) > MAX_NAMES_LENGTH:
        spec.refuse("metrics", f"Names and regular expressions may have {MAX_NAMES_LENGTH} characters in all.")
    return tuple(patterns.values())


def _labels(block: Block, name: str) -> dict[str, str]:
    labels = block.pairs(name, count=MAX_LABELS, most=253)
    for label in labels:
        if not LABEL_NAME.fullmatch(label):
            block.refuse(name, f"{label!a} is not a label's name. Use letters, digits and _.")
    return labels


def _interval(write: Block) -> timedelta:
    text = write.text("interval", f"{DEFAULT_INTERVAL.seconds}s", most=12)
    match = _DURATION.fullmatch(text)
    counts = {unit: min(int(count), 10**6) for unit, count in match.groupdict("0").items()} if match else {}
    if not SHORTEST_INTERVAL <= (interval := timedelta(**counts)) <= LONGEST_INTERVAL:
        write.refuse("interval", "Give a duration from 5s to 1h, such as 30s or 1m30s.")
    return interval


def _rules(write: Block) -> tuple[Rule, ...]:
    rules = []
    for block in write.blocks("metricRelabelings", count=MAX_RULES):
        rules.append(_rule(block))
        if sum(rule.regex.cost for rule in rules) > regexes.MAX_COST:
            write.refuse("metricRelabelings", _TOO_COSTLY)
    return tuple(rules)


def _rule(block: Block) -> Rule:
    block.expect("action", "sourceLabels", "separator", "regex", "targetLabel", "replacement", "modulus")
    if (name := block.text("action", Action.REPLACE).lower()) not in list(Action):
        block.refuse("action", f"Give one of: {', '.join(Action)}.")
    try:
        regex = Regex(block.text("regex", "(.*)", most=regexes.MAX_LENGTH))
    except ValueError as error:
        block.refuse("regex", str(error))
    rule = Rule(
        action=Action(name),
        source_labels=tuple(block.texts("sourceLabels", count=MAX_LABELS, most=200)),
        separator=block.text("separator", ";", most=20),
        regex=regex,
        target_label=block.text("targetLabel", most=200),
        replacement=block.text("replacement", "$1"),
        modulus=block.number("modulus", most=2**32),
    )
    _check_rule(block, rule)
    return rule


def _check_rule(block: Block, rule: Rule) -> None:
    read, needed = _RULE_FIELDS[rule.action]
    for field, value in block.cleaned.items():
        if field not in {"action", *read} and value != _RULE_DEFAULTS.get(field):
            block.refuse(field, f"The action {rule.action} does not use it.")
    for field in sorted(needed - block.cleaned.keys()):
        block.refuse(field, f"The action {rule.action} needs it.")
    if not all(map(LABEL_NAME.fullmatch, rule.source_labels)):
        block.refuse("sourceLabels", "Give labels' names.")
    form = _NAME_TEMPLATE if rule.action is Action.REPLACE else LABEL_NAME
    if "targetLabel" in needed and not form.fullmatch(rule.target_label):
        block.refuse("targetLabel", "Give a label's name.")
    if rule.action is Action.LABEL_MAP and not _NAME_TEMPLATE.fullmatch(rule.replacement):
        block.refuse("replacement", "Give a label's name, which may hold $1.")
