import logging
from collections.abc import Callable, Iterable
from typing import TypeVar

from apps.core import parallel
from apps.core.models import Row
from apps.core.parallel import CallFailed

logger = logging.getLogger(__name__)

_Answer = TypeVar("_Answer")


def ask_each(ask: Callable[[Row], _Answer], rows: Iterable[Row], *, seconds: float) -> dict[Row, _Answer | CallFailed]:
    """A row whose turn did not come in time is left out, so that it keeps its place for the next sweep."""
    reached = set()

    def guarded(row: Row) -> _Answer:
        reached.add(row)
        try:
            return ask(row)
        except CallFailed:
            raise
        except Exception:
            logger.exception("Could not ask about the disks of %s", row.pk)
            raise CallFailed("The cause is in the server's log.") from None

    answers, failures = parallel.ask_all(guarded, rows, seconds=seconds)
    return {**answers, **{row: failure for row, failure in failures.items() if row in reached}}
