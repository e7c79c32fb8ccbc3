"""Keeping queries away from the database: what was read from it is remembered for a few seconds, in this process."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from django.db import connection

_Value = TypeVar("_Value")

MAX_ENTRIES = 10_000


class Memory(Generic[_Value]):
    def __init__(self, *, seconds: float) -> None:
        self.seconds = seconds
        self._entries: dict[Hashable, tuple[float, _Value]] = {}
        self._lock = threading.Lock()

    def recall(self, key: Hashable, find: Callable[[], _Value]) -> _Value:
        """What `find` raises is not remembered."""
        entries, now = self._entries, time.time()  # If it is cleared meanwhile, the finding goes with the old entries.
        if (entry := entries.get(key)) and 0 <= now - entry[0] < self.seconds:
            return entry[1]
        value = find()
        with self._lock:
            entries.pop(key, None)
            entries[key] = now, value
            while len(entries) > MAX_ENTRIES or now - entries[next(iter(entries))][0] >= self.seconds:
                del entries[next(iter(entries))]  # The oldest.
        return value

    def clear(self) -> None:
        self._entries = {}


def release_connection() -> None:
    """Call this before waiting for another server, or slow ones would hold every connection that the console needs."""
    if not connection.in_atomic_block:
        connection.close()
