"""Keeping queries away from the database: what was read from it is remembered for a few seconds, in this process."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

from cachetools import TTLCache

from apps.metrics.errors import TimedOut

_Value = TypeVar("_Value")

MAX_ENTRIES = 10_000
WAIT_SECONDS = 60


class Cache(Generic[_Value]):
    def __init__(self, *, seconds: float) -> None:
        self._entries = TTLCache[Hashable, tuple[float, Future[_Value]]](MAX_ENTRIES, seconds, lambda: time.time())
        self._lock = threading.Lock()

    def get_or_set(self, key: Hashable, find: Callable[[], _Value]) -> _Value:
        """Those who ask together, as a dashboard's panels do, share one finding. A failure is not remembered."""
        with self._lock:
            ours: tuple[float, Future[_Value]] = time.time(), Future()
            entry = self._entries.get(key)
            # After the clock is set back, TTLCache keeps even new entries too long, and so would keep a token alive.
            if entry is None or not 0 <= ours[0] - entry[0] < self._entries.ttl:
                self._entries[key] = entry = ours
        finding = entry[1]
        if entry is ours:
            try:
                finding.set_result(find())
            except BaseException as error:
                finding.set_exception(error)
                with self._lock:
                    self._entries.pop(key, None)
        elif not wait([finding], WAIT_SECONDS).done:
            raise TimedOut("gShare is still busy with the same request. Try again in a moment.")
        return finding.result()

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
