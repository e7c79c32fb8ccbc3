"""A program as a few jobs, a thread each, that keep trying while a server is away."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from apps.runtimes.protocol import RuntimeFailure
from workers.common import liveness
from workers.common.control_plane import ControlPlaneAway, Refused

logger = logging.getLogger(__name__)

# Runs until a request fails, and yields each time that it has succeeded at something.
Job = Callable[[], Iterator[None]]

STUCK_AFTER_SECONDS = 300


class Outages:
    """Logs once for each way that a server fails and once when it is back, however many jobs keep trying it."""

    def __init__(self) -> None:
        self._waiting: dict[str, set[str]] = {}  # For each server, the jobs that it has failed.
        self._logged: dict[str, set[tuple[type, type]]] = {}
        self._lock = threading.Lock()

    def note_failure(self, job: str, server: str, error: Exception) -> None:
        with self._lock:
            kind, logged = (type(error), type(error.__cause__)), self._logged.setdefault(server, set())
            if kind not in logged:
                logged.add(kind)
                logger.warning("%s Trying again until it works.", error)
            self._waiting.setdefault(server, set()).add(job)

    def note_success(self, job: str) -> None:
        with self._lock:
            for server, jobs in list(self._waiting.items()):
                jobs.discard(job)
                if not jobs:
                    del self._waiting[server], self._logged[server]
                    logger.info("%s is back.", server)


class Jobs:
    def __init__(self, program: str, *, first_retry_seconds: float, longest_retry_seconds: float) -> None:
        self._program = program
        self._first_retry_seconds = first_retry_seconds
        self._longest_retry_seconds = longest_retry_seconds
        self._outages = Outages()
        self._stopped = threading.Event()
        self._has_failed = False
        self._giving_up = threading.Lock()
        self._moved_at: dict[str, float] = {}

    def run(self, jobs: Iterable[Job], *, vital: Iterable[Job] = ()) -> bool:
        """Work until stopped, or return False on meeting what trying again cannot mend.

        Probes see life for as long as each vital job keeps succeeding or failing: a restart mends no outage.
        """
        started_at, watched = time.monotonic(), [job.__name__ for job in vital]
        for job in jobs:
            # Daemons, so that stopping never waits for a request.
            threading.Thread(target=self._supervise, args=[job], name=job.__name__, daemon=True).start()
        while not self._stopped.is_set():
            long_ago = time.monotonic() - STUCK_AFTER_SECONDS
            if all(self._moved_at.get(name, started_at) > long_ago for name in watched):
                liveness.show_life()
            self._stopped.wait(liveness.PERIOD_SECONDS)
        return not self._has_failed

    def stop(self) -> None:
        self._stopped.set()

    def _supervise(self, job: Job) -> None:
        try:
            self._keep_trying(job)
        except Refused as refusal:
            self._give_up(str(refusal))
        except Exception:
            # Better to be restarted than to carry on with a job missing.
            logger.exception("%s broke.", job.__name__)
            self._give_up(f"The {self._program} cannot go on.")

    def _keep_trying(self, job: Job) -> None:
        delay = self._first_retry_seconds
        while not self._stopped.is_set():
            self._moved_at[job.__name__] = time.monotonic()
            try:
                for _ in job():
                    self._moved_at[job.__name__] = time.monotonic()
                    if self._stopped.is_set():
                        return
                    self._outages.note_success(job.__name__)
                    delay = self._first_retry_seconds
            except RuntimeFailure as error:
                self._note_failure(job, "The API server", error)
            except ControlPlaneAway as error:
                self._note_failure(job, "gShare", error)
            # Jittered, or every cluster would call a returning gShare in the same instant.
            self._stopped.wait(delay * random.uniform(0.5, 1))  # noqa: S311
            delay = min(delay * 2, self._longest_retry_seconds)

    def _note_failure(self, job: Job, server: str, error: Exception) -> None:
        if not self._stopped.is_set():  # Otherwise it will not be tried again.
            self._outages.note_failure(job.__name__, server, error)

    def _give_up(self, reason: str) -> None:
        with self._giving_up:  # Or a second job could end the program before the first has said why.
            if not self._has_failed:
                self._has_failed = True
                logger.error("%s", reason)
        self.stop()
