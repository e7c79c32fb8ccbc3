import re
import threading
from collections.abc import Iterable

MAX_WAITING = 10_000
BATCH_SIZE = 500

_RUN_ID = re.compile(r"run_[0-9A-Z]{26}")


class Hints:
    """The runs that gShare has yet to hear about. Dropping one only leaves it to gShare's next poll."""

    def __init__(self) -> None:
        self._waiting: set[str] = set()
        self._arrival = threading.Condition()

    def add(self, run_ids: Iterable[str]) -> None:
        with self._arrival:
            # Anyone can label a pod, and one malformed id would have its whole batch refused.
            for run_id in filter(_RUN_ID.fullmatch, run_ids):
                if len(self._waiting) < MAX_WAITING:
                    self._waiting.add(run_id)
            self._arrival.notify()

    def take(self) -> list[str]:
        """Remove and return a batch, waiting until there is one."""
        with self._arrival:
            self._arrival.wait_for(lambda: self._waiting)
            return [self._waiting.pop() for _ in range(min(len(self._waiting), BATCH_SIZE))]
