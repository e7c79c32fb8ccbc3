"""Getting over a restart of PostgreSQL in seconds.

Left alone, psycopg's pool finds its dead connections one at a time, and sleeps twice as long after each. With a full
pool, request after request would time out although the database is back.
"""

import time
from threading import Thread
from typing import Any

from django.db import connection

CHECK_SECONDS = 2
RECONNECT_SECONDS = 5


def keep_fresh() -> None:
    if pool := getattr(connection, "pool", None):
        from gshare_site.postgresql import watch  # On SQLite, psycopg is never loaded.

        watch.start(connection.get_connection_params())
        # Its attempts to connect back off too, for five minutes. Once it gives up, the next check begins anew.
        pool.reconnect_timeout = RECONNECT_SECONDS
        Thread(target=_keep_checking, args=[pool], name="database-pool", daemon=True).start()


def _keep_checking(pool: Any) -> None:
    while True:
        time.sleep(CHECK_SECONDS)
        if not pool.closed:
            pool.check()
