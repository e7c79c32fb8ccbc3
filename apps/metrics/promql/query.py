import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from apps.metrics.promql import clusters, parser, printer
from apps.metrics.promql.clusters import CLUSTER_LABEL
from apps.metrics.promql.reach import Reach, reach_of
from apps.metrics.promql.tree import Aggregation, Call, Matcher, Node, Selector, walk, without_parentheses
from apps.metrics.promql.vocabulary import ABSENCES

_NO_SERIES = (Matcher(CLUSTER_LABEL, "=", ""), Matcher(CLUSTER_LABEL, "!=", ""))
_REGEX_SYNTAX = re.compile(r"[\\.+*?()|\[\]{}^$]")


@dataclass(frozen=True)
class Query:
    """A query that was understood, and the matchers that confine it."""

    tree: Node
    matchers: str
    cluster: str | None = None

    def __post_init__(self) -> None:
        if not self.matchers.strip():
            raise ValueError("A query cannot be confined by no matchers.")

    @cached_property
    def text(self) -> str:
        """What to send to Prometheus."""
        return printer.write(self.tree, self._matchers_of)

    @cached_property
    def selectors(self) -> tuple[Selector, ...]:
        return tuple(node for node in self._nodes if isinstance(node, Selector))

    @cached_property
    def is_per_series(self) -> bool:
        """Whether joining each cluster's answer, with its `cluster` label, gives the answer over all of them."""
        return clusters.is_per_series(self.tree)

    @property
    def aggregation(self) -> Aggregation | None:
        """The outermost operation, if that is an aggregation."""
        root = without_parentheses(self.tree)
        return root if isinstance(root, Aggregation) else None

    def reach(self, start: float, end: float) -> Reach:
        return reach_of(self.tree, start, end)

    def with_tree(self, tree: Node) -> "Query":
        """A part of this query, or one built from its parts, confined in the same way."""
        return replace(self, tree=tree)

    def on_cluster(self, name: str, matchers: str) -> "Query":
        """As that cluster should be asked. Its store does not know its name, so `cluster` matchers are decided here."""
        return Query(self.tree, matchers, name)

    def reads_cluster(self, name: str) -> bool:
        """Whether any selector's `cluster` matchers let that cluster in."""
        return any(_admits(selector, name) for selector in self.selectors)

    @cached_property
    def _nodes(self) -> tuple[Node, ...]:
        return tuple(walk(self.tree))

    @cached_property
    def _tested_for_absence(self) -> set[Node]:
        calls = (node for node in self._nodes if isinstance(node, Call) and node.function in ABSENCES)
        return {without_parentheses(call.arguments[0]) for call in calls}

    def _matchers_of(self, selector: Selector) -> str:
        own = selector.matchers
        if self.cluster is not None:
            own = tuple(matcher for matcher in own if matcher.label != CLUSTER_LABEL)
            own += () if _admits(selector, self.cluster) else _NO_SERIES
        # absent() labels its result with the equality matchers that come last. Ours must leave no trace there.
        added = _without_equalities(self.matchers) if selector in self._tested_for_absence else self.matchers
        return f"{added},{printer.write_matchers(own)}" if own else added


def confine(query: str, matchers: str) -> Query:
    """Add `matchers`, trusted text such as `namespace=~"a|b"`, to every selector. Raises QueryRefused."""
    return Query(parser.parse(query), matchers)


def confine_selector(selector: str, matchers: str) -> str:
    """The same for a `match[]` parameter."""
    return Query(parser.parse_selector(selector), matchers).text


def _admits(selector: Selector, cluster: str) -> bool:
    return all(matcher.matches(cluster) for matcher in selector.matchers if matcher.label == CLUSTER_LABEL)


@lru_cache(maxsize=256)
def _without_equalities(matchers: str) -> str:
    return printer.write_matchers(
        Matcher(matcher.label, "=~", _REGEX_SYNTAX.sub(r"\\\g<0>", matcher.value))
        if matcher.operator == "="
        else matcher
        for matcher in parser.parse_matchers(matchers)
    )
