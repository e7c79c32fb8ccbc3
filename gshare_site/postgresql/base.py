import time
from threading import Semaphore
from typing import Any

from django.db.backends.postgresql import base
from psycopg_pool import PoolTimeout

from apps.core.outages import database_is_away
from apps.core.parallel import throttled
from gshare_site.postgresql.watch import DatabaseAway, WatchedConnection

WAIT_SECONDS = 20  # For a connection, while the database answers and all are in use.
LOOK_SECONDS = 1
LOCK_SECONDS = 30  # For any lock. The longest holder, a refill for 5,000 people, takes well under half of that.

# A request loses its place in the pool's queue each time that it looks up, so the long queue is kept here.
_at_the_pool = Semaphore(20)


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, settings_dict: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        if pool := settings_dict["OPTIONS"].get("pool"):
            pool.update(connection_class=WatchedConnection, timeout=LOOK_SECONDS)
        super().__init__(settings_dict, *args, **kwargs)

    def _configure_connection(self, connection: Any) -> bool:
        """Not a startup option, which poolers such as PgBouncer refuse."""
        super()._configure_connection(connection)  # type: ignore[misc]  # The stubs lack it.
        connection.execute(f"SET lock_timeout = {round(LOCK_SECONDS * 1000)}")
        return True

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        deadline = time.monotonic() + WAIT_SECONDS
        with throttled(_at_the_pool, seconds=WAIT_SECONDS):
            while not database_is_away.is_set():
                try:
                    return super().get_new_connection(conn_params)
                except PoolTimeout:
                    if time.monotonic() > deadline:
                        raise PoolTimeout(f"No connection within {WAIT_SECONDS} s.") from None
        raise DatabaseAway
