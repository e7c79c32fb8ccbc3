"""Knowing whether PostgreSQL is away.

A request cannot tell a server that hangs from a slow query, a lock or a busy pool, and those deserve patience.
So one thread asks on a connection of its own, and whatever waits for the database gives up on its word.
"""

import logging
import time
from collections.abc import Generator
from contextlib import suppress
from threading import Thread
from typing import Any

import psycopg

from apps.core.outages import database_is_away

logger = logging.getLogger(__name__)

PERIOD_SECONDS = 0.5
PATIENCE_SECONDS = 2  # For an answer, and then as long again for a new connection.


class DatabaseAway(psycopg.OperationalError):
    def __init__(self) -> None:
        super().__init__("PostgreSQL does not answer.")


class WatchedConnection(psycopg.Connection[Any]):
    """Closes rather than wait for a server that is away, which then rolls back what was not committed."""

    def should_give_up(self) -> bool:
        return database_is_away.is_set()

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().wait(self._watched(gen), *args, **kwargs)
        except DatabaseAway:
            self.pgconn.finish()
            raise

    def _watched(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes an exchange ten times a second, whether or not its socket is ready."""
        try:
            awaited = next(exchange)
            while True:
                ready = yield awaited
                if not ready and self.should_give_up():
                    raise DatabaseAway
                awaited = exchange.send(ready)
        except StopIteration as end:
            return end.value


class _Probe(WatchedConnection):
    def should_give_up(self) -> bool:
        return time.monotonic() > self._deadline

    def answers(self) -> bool:
        self._deadline = time.monotonic() + PATIENCE_SECONDS
        with suppress(psycopg.Error):
            self.execute("SELECT 1")
            return True
        return False


def start(parameters: dict[str, Any]) -> None:
    parameters = parameters | {"autocommit": True, "connect_timeout": PATIENCE_SECONDS, "prepare_threshold": None}
    Thread(target=_keep_watching, args=[parameters], name="database-watch", daemon=True).start()


def _keep_watching(parameters: dict[str, Any]) -> None:
    while True:
        try:
            with _Probe.connect(**parameters) as probe:
                if not probe.answers():  # A pooler in front of the server takes connections whatever is behind it.
                    raise DatabaseAway
                while probe.answers():
                    _note_answer()
                    time.sleep(PERIOD_SECONDS)
        except psycopg.Error as error:
            # A server that is full still serves the connections that the pool has.
            if "too many" in str(error) or "connection slots" in str(error):
                _note_answer()
            elif not database_is_away.is_set():
                logger.error("PostgreSQL is away, and requests are answered with 503: %s", error)
                database_is_away.set()
        time.sleep(PERIOD_SECONDS)


def _note_answer() -> None:
    if database_is_away.is_set():
        logger.warning("PostgreSQL is back.")
        database_is_away.clear()
