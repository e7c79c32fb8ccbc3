from collections.abc import Callable, Sequence

from apps.core import parallel
from apps.metrics.errors import TimedOut
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS
from apps.runtimes.series import Series

PATIENCE_SECONDS: float = REQUEST_TIMEOUT_SECONDS


def ask_together(ask: Callable[[str], list[Series]], queries: Sequence[str]) -> list[list[Series]]:
    """Send queries side by side, so that a slow Prometheus is waited for once. Raises `QueryError`."""
    answers, late = parallel.ask_all(ask, queries, seconds=PATIENCE_SECONDS)
    if late:
        raise TimedOut(f"Prometheus did not answer in {PATIENCE_SECONDS:g} s. Try a shorter range, or one node.")
    return [answers[query] for query in queries]
