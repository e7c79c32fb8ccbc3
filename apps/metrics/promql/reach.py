"""Which times a query reads, and how often it evaluates its subqueries."""

from typing import NamedTuple

from apps.metrics.promql.tree import Node, Selector, Subquery

# A subquery with no step uses the server's evaluation interval. That is 1m by default, and seldom set below this.
DEFAULT_STEP_SECONDS = 15.0


class Reach(NamedTuple):
    earliest: float
    """A Unix time. Prometheus looks back a further five minutes for the newest sample of an instant selector."""
    latest: float
    subquery_points: float
    """The most times that the inside of any subquery is evaluated. 0 without subqueries."""
    subquery_steps: float
    """The largest product of range over step along nested subqueries. 1 without any."""


def reach_of(root: Node, start: float, end: float) -> Reach:
    """For evaluation from `start` to `end`, which are equal in an instant query, and always within the result."""
    earliest, latest, most_points, most_steps = start, end, 0.0, 1.0
    pending = [(root, start, end, 1.0)]
    while pending:
        node, first, last, steps = pending.pop()
        if isinstance(node, Selector | Subquery):
            offset, at = node.timing
            if at is not None:
                first = last = start if at == "start" else end if at == "end" else at.value
            if offset:
                first, last = first - offset.value, last - offset.value
            if node.range:
                first -= node.range.value
            earliest, latest = min(earliest, first), max(latest, last)
        if isinstance(node, Subquery):
            step = node.step.value if node.step else DEFAULT_STEP_SECONDS
            steps *= max(node.range.value / step, 1)
            most_points, most_steps = max(most_points, (last - first) / step), max(most_steps, steps)
        pending.extend((child, first, last, steps) for child in node.children)
    return Reach(earliest, latest, most_points, most_steps)
