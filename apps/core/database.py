from django.db import connection


def release_connection() -> None:
    """Give the thread's connection back before a long wait, since a pool has fewer than there may be waiters."""
    if getattr(connection, "pool", None) and not connection.in_atomic_block:
        connection.close()
