"""From a panel to its chart, by asking Prometheus."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial

from django.utils import timezone

from apps.core import parallel
from apps.core.charts.chart import COLOURS, Chart, Line
from apps.core.charts.time_axis import Column, TimeAxis
from apps.metrics.errors import TimedOut
from apps.metrics.prometheus import Prometheus
from apps.monitoring.console.panels import MOST_LINES, Panel, Subject
from apps.monitoring.console.scope import Scope
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS
from apps.runtimes.series import MAX_SAMPLE_AGE, Series

# Prometheus's work grows with cards times columns, so a large fleet gets fewer columns.
COLUMN_COUNTS = (120, 60, 30)
MOST_CARD_COLUMNS = 120_000
LONGEST_WINDOW = timedelta(minutes=15)  # Wider columns are sampled, or a month of a large fleet would be read whole.

PATIENCE_SECONDS: float = REQUEST_TIMEOUT_SECONDS


def plot(panel: Panel, scope: Scope, prometheus: Prometheus) -> Chart | None:
    """None if Prometheus has no data for it. Raises `QueryError`."""
    columns = _column_count(scope.cards.count())
    until, step = timezone.now().replace(microsecond=0), scope.duration / columns
    ends = [until - step * steps_back for steps_back in reversed(range(columns))]
    queries = panel.queries(Subject(prometheus, scope, min(max(step, MAX_SAMPLE_AGE), LONGEST_WINDOW), until))
    ask = partial(prometheus.over_range, start=ends[0], end=until, step=step)
    answers = ask_together(ask, [query.promql for query in queries])
    labelled = [
        pair
        for query, answer in zip(queries, answers, strict=True)
        for pair in sorted(((query.label_of(series.labels), series) for series in answer), key=lambda pair: pair[0])
    ]
    lines = [
        Line(label, colour, series.values_at(ends))
        for (label, series), colour in zip(labelled[:MOST_LINES], COLOURS, strict=False)
    ]
    return Chart(panel.title, panel.unit, TimeAxis([Column(end - step, end) for end in ends]), lines) if lines else None


def _column_count(cards: int) -> int:
    return next((count for count in COLUMN_COUNTS if count * cards <= MOST_CARD_COLUMNS), COLUMN_COUNTS[-1])


def ask_together(ask: Callable[[str], list[Series]], queries: Sequence[str]) -> list[list[Series]]:
    """Send queries side by side, so that a slow Prometheus is waited for once. Raises `QueryError`."""
    answers, late = parallel.ask_all(ask, queries, seconds=PATIENCE_SECONDS)
    if late:
        raise TimedOut(f"Prometheus did not answer in {PATIENCE_SECONDS:g} s. Try a shorter range, or one node.")
    return [answers[query] for query in queries]
