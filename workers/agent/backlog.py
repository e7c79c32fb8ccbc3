"""What gShare has yet to hear. Nothing leaves until gShare has taken it, or until it must make room."""

import threading
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest

from apps.runtimes.health import XidEvent
from apps.runtimes.live import MAX_SAMPLES_PER_POST, WINDOW_SECONDS, Sample

MAX_REPEATS = 16
MAX_XIDS_PER_POST = 100


class SampleBacklog:
    """The oldest make room, as do any that the live panel would no longer show."""

    def __init__(self) -> None:
        self._waiting: deque[Sample] = deque(maxlen=MAX_SAMPLES_PER_POST)
        self._arrival = threading.Condition()

    def add(self, samples: Sequence[Sample]) -> None:
        if samples:
            with self._arrival:
                self._waiting.extend(samples)
                while abs((samples[-1].at - self._waiting[0].at).total_seconds()) >= WINDOW_SECONDS:
                    self._waiting.popleft()
                self._arrival.notify()

    def peek(self, *, wait_seconds: float) -> list[Sample]:
        with self._arrival:
            self._arrival.wait_for(lambda: self._waiting, wait_seconds)
            return list(self._waiting)

    def remove(self, samples: Iterable[Sample]) -> None:
        """`samples` is what `peek` gave."""
        with self._arrival:
            for sample in samples:
                if self._waiting and self._waiting[0] is sample:
                    self._waiting.popleft()


class XidBacklog:
    """Each code on each card has its own room, so that a storm of harmless Xids cannot push a fatal one out."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, int], list[XidEvent]] = {}
        self._lock = threading.Lock()

    def add(self, event: XidEvent) -> bool:
        """Return whether it is the only one of its kind."""
        with self._lock:
            repeats = self._waiting.setdefault((event.card_uuid, event.code), [])
            repeats.append(event)
            if len(repeats) > MAX_REPEATS:
                del repeats[1]  # The first says when the fault began.
            return len(repeats) == 1

    def peek(self) -> list[XidEvent]:
        """The first of each kind goes before any repeat."""
        with self._lock:
            in_turn = [event for event in chain.from_iterable(zip_longest(*self._waiting.values())) if event]
        return sorted(in_turn[:MAX_XIDS_PER_POST], key=lambda event: event.at)

    def remove(self, events: Iterable[XidEvent]) -> None:
        gone = set(events)
        with self._lock:
            kept = ((kind, [each for each in repeats if each not in gone]) for kind, repeats in self._waiting.items())
            self._waiting = {kind: repeats for kind, repeats in kept if repeats}
