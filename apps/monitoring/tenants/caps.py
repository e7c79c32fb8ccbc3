"""Refusing a query that would read too much, before any store sees it."""

from datetime import timedelta

from django.conf import settings

from apps.metrics.errors import QueryError
from apps.metrics.promql import Query, tree
from apps.monitoring.tenants.limits import MAX_POINTS, MAX_SUBQUERY_POINTS, MAX_YEARS_AWAY

_DAY = timedelta(days=1).total_seconds()


def check(query: Query, start: float, end: float, step: float | None) -> float:
    """Return the earliest time that the query looks at. All times are in seconds."""
    if end < start:
        raise QueryError("The end is before the start.")
    if step is not None and not step >= 0.001:
        raise QueryError("The step must be at least a millisecond.")
    if step is not None and (end - start) / step > MAX_POINTS:
        raise QueryError(f"A series can have at most {MAX_POINTS:,} points. Take a longer step.")
    reach = query.reach(start, end)
    pinned_at = _pinned_at(query.tree)
    read = reach if pinned_at is None else query.reach(pinned_at, pinned_at)
    # Written with `not`, so that NaN is refused too.
    if not (read.latest - read.earliest <= (most := settings.TENANT_QUERY_DAYS * _DAY) and end - start <= most):
        raise QueryError(f"A query can span at most {most / _DAY:.0f} days, counting ranges, offset, @ and subqueries.")
    if not reach.latest - reach.earliest <= MAX_YEARS_AWAY * 366 * _DAY:
        raise QueryError(f"An @ can lie at most {MAX_YEARS_AWAY} years from the time of the query.")
    if not (reach.subquery_points <= MAX_SUBQUERY_POINTS and reach.subquery_steps <= MAX_SUBQUERY_POINTS):
        raise QueryError(f"Subqueries can have at most {MAX_SUBQUERY_POINTS:,} points. Give them a longer step.")
    return reach.earliest


def _pinned_at(root: tree.Node) -> float | None:
    """If `@` fixes the time of every selector, return one such time. The query then reads nothing at its own."""
    pinned_at, pending = None, [root]
    while pending:
        node = pending.pop()
        if isinstance(node, tree.Selector | tree.Subquery) and isinstance(node.timing.at, tree.Seconds):
            pinned_at = node.timing.at.value
        elif isinstance(node, tree.Selector):
            return None
        else:
            pending.extend(node.children)
    return pinned_at
