"""Which rules and panels can have data, given the series that are scraped. It is read off their queries."""

from collections.abc import Set
from functools import cache

from apps.metrics.promql import parser, tree
from apps.monitoring.dashboards import DASHBOARDS
from apps.monitoring.dashboards.layout import TIME_RANGE
from apps.monitoring.rules import groups, readings
from apps.monitoring.rules.builders import Site

RULES = tuple(rule for group in groups.every(Site()) for rule in group.rules)


def names_in(query: str) -> set[str]:
    selectors = (node for node in tree.walk(_parsed(query)) if isinstance(node, tree.Selector))
    return {name for selector in selectors for choice in _choices(selector) for name in choice}


def with_recorded(scraped: Set[str]) -> set[str]:
    """These names, and those that the rules can make from them."""
    present = set(scraped)
    for rule in RULES:
        if _can_have_data(_parsed(rule.expression), present):
            present.add(rule.record)
    return present


def empty_panels(present: Set[str]) -> set[tuple[str, str]]:
    """The uid and title of each panel that has nothing to show from these names."""
    return {
        (dashboard.uid, panel.title)
        for dashboard in DASHBOARDS
        for panel in dashboard.panels
        if not any(_can_have_data(_parsed(query.promql), present) for query in panel.queries)
    }


def _can_have_data(node: tree.Node, present: Set[str]) -> bool:
    match node:
        case tree.Selector():
            return all(not present.isdisjoint(choice) for choice in _choices(node))
        case tree.Binary(operator="or"):
            return _can_have_data(node.left, present) or _can_have_data(node.right, present)
        case tree.Binary(operator="unless"):
            return _can_have_data(node.left, present)
        case _:
            return all(_can_have_data(child, present) for child in node.children)


def _choices(selector: tree.Selector) -> list[list[str]]:
    """It needs one name from each list: its own and, for a reading, the one that was scraped."""
    matched = [each.value.split("|") for each in selector.matchers if each.label in ("__name__", readings.NAME_LABEL)]
    return [[selector.name], *matched] if selector.name else matched


@cache
def _parsed(query: str) -> tree.Node:
    return parser.parse(query.replace(TIME_RANGE, "1d"))
