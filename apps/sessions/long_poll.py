"""Letting requests wait for sessions to settle. All that wait in one process share each look at the database."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from apps.core.database import release_connection
from apps.sessions.models import Session
from apps.sessions.states import STILL_STATES, State

MAX_WAIT_SECONDS = 10  # Within the grace period of a web process that is told to stop.
MAX_WAITERS = 100  # Each keeps a thread.
SHORTEST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.05, 0.5

_SETTLED_STATES = {State.RUNNING, State.PARKED, *STILL_STATES}


class Waiters:
    def __init__(self) -> None:
        self._counting, self._looking = threading.Lock(), threading.Lock()
        self._waited_for: list[str] = []
        self._settled: set[str] = set()
        self._looked_at = 0.0

    def wait(self, session: Session, seconds: float) -> None:
        """Return once it runs, is parked or rests, or the time is up. With too many waiting already, return at once."""
        if session.state in _SETTLED_STATES:
            return
        deadline = time.monotonic() + seconds
        with self._place_for(session.pk) as has_place:
            while has_place and time.monotonic() < deadline:
                release_connection()
                pause = self._pause_seconds
                time.sleep(pause)  # First, so that no look from before this wait is believed.
                if session.pk in self._look(max_age=pause):
                    return

    @property
    def _pause_seconds(self) -> float:
        """Longer with a crowd, whose sessions need the CPU."""
        return min(SHORTEST_PAUSE_SECONDS * len(self._waited_for), LONGEST_PAUSE_SECONDS)

    @contextmanager
    def _place_for(self, session_id: str) -> Iterator[bool]:
        with self._counting:
            if has_place := len(self._waited_for) < MAX_WAITERS:
                self._waited_for.append(session_id)
        try:
            yield has_place
        finally:
            if has_place:
                with self._counting:
                    self._waited_for.remove(session_id)

    def _look(self, *, max_age: float) -> set[str]:
        """Nobody queues behind another's look, which takes long if the database is away."""
        if not self._looking.acquire(blocking=False):
            return set()
        try:
            if (now := time.monotonic()) - self._looked_at >= max_age:
                settled = Session.objects.filter(pk__in=self._waited_for.copy(), state__in=_SETTLED_STATES)
                self._settled, self._looked_at = set(settled.order_by().values_list("pk", flat=True)), now
            return self._settled
        finally:
            self._looking.release()


waiters = Waiters()
