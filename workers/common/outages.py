import logging
import threading

logger = logging.getLogger(__name__)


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
