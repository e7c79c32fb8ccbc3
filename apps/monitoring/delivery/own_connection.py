"""The database, for a thread that outlives the task which started it."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import BoundedSemaphore

from django.db import DEFAULT_DB_ALIAS, connections

_turns = BoundedSemaphore(2)


@contextmanager
def own_connection() -> Iterator[None]:
    """Connect outside the pool, which Celery closes after every task, and hold nothing while waiting on a target."""
    if connections.all(initialized_only=True):  # Whoever opened it looks after it.
        yield
        return
    connection = connections[DEFAULT_DB_ALIAS]
    options = {name: value for name, value in connection.settings_dict["OPTIONS"].items() if name != "pool"}
    connection.settings_dict = connection.settings_dict | {"OPTIONS": options}
    with _turns:
        try:
            yield
        finally:
            connection.close()
            del connections[DEFAULT_DB_ALIAS]
