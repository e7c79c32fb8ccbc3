"""Telling a database that is away or busy from a fault of gShare's own."""

from threading import Event

from django.db import OperationalError, connection

RETRY_AFTER_SECONDS = 5
MESSAGE = "gShare cannot reach its database. Try again in a few seconds."
BUSY_MESSAGE = "gShare is too busy to do this just now. Try again in a few seconds."

_CONNECTION_STATES = ("08", "57P")  # PostgreSQL's codes for a lost connection, and for a server that stops or starts.

database_is_away = Event()  # Kept by `gshare_site.postgresql.watch`.


def is_lock_timeout(error: BaseException | None) -> bool:
    """The transaction was rolled back, so trying again is safe."""
    cause = error.__cause__ if isinstance(error, OperationalError) else None
    is_sqlite_busy = getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    return is_sqlite_busy or getattr(cause, "sqlstate", None) == "55P03"


def is_database_outage(error: BaseException | None) -> bool:
    if not isinstance(error, OperationalError) or connection.vendor != "postgresql":
        return False
    state = getattr(error.__cause__, "sqlstate", None)  # There is none if the server said nothing.
    return state is None or state.startswith(_CONNECTION_STATES)
