"""Keeping queries away from the database: what was read from it is remembered for a few seconds, in this process."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

from django.db import connection

_Value = TypeVar("_Value")

MAX_ENTRIES = 10_000


class Memory(Generic[_Value]):
    def __init__(self, *, seconds: float) -> None:
        self.seconds = seconds
        self._entries: OrderedDict[Hashable, tuple[float, Future[_Value]]] = OrderedDict()  # The oldest first.
        self._lock = threading.Lock()

    def recall(self, key: Hashable, find: Callable[[], _Value]) -> _Value:
        """Those who ask together, as a dashboard's panels do, share one finding. A failure is not remembered."""
        with self._lock:
            now, entry = time.time(), self._entries.get(key)
            if entry and 0 <= now - entry[0] < self.seconds:
                finding, is_ours = entry[1], False
            else:
                finding, is_ours = self._begin(key, now), True
        if is_ours:
            try:
                finding.set_result(find())
            except BaseException as error:
                finding.set_exception(error)
                with self._lock:
                    self._entries.pop(key, None)
        return finding.result()

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()

    def _begin(self, key: Hashable, now: float) -> Future[_Value]:
        entries = self._entries
        entries.pop(key, None)
        while entries and (len(entries) >= MAX_ENTRIES or now - next(iter(entries.values()))[0] >= self.seconds):
            entries.popitem(last=False)
        entries[key] = now, Future()
        return entries[key][1]


def release_connection() -> None:
    """Call this before waiting for another server, or slow ones would hold every connection that the console needs."""
    if not connection.in_atomic_block:
        connection.close()
