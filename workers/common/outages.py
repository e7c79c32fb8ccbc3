import logging
import threading

logger = logging.getLogger(__name__)


class Outages:
    """Logs once when a server stops working and once when it is back, however many jobs keep trying it."""

    def __init__(self) -> None:
        self._waiting: dict[str, set[str]] = {}  # For each server, the jobs that it has failed.
        self._lock = threading.Lock()

    def note_failure(self, job: str, server: str, error: Exception) -> None:
        with self._lock:
            if server not in self._waiting:
                logger.warning("%s Trying again until it works.", error)
            self._waiting.setdefault(server, set()).add(job)

    def note_success(self, job: str) -> None:
        with self._lock:
            for server, jobs in list(self._waiting.items()):
                jobs.discard(job)
                if not jobs:
                    del self._waiting[server]
                    logger.info("%s is back.", server)
