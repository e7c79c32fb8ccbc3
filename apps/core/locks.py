import zlib
from enum import StrEnum

from django.db import connection, transaction


class Lock(StrEnum):
    """Taken in this order, and before any row's lock."""

    FLEET = "fleet"  # To write nodes, devices or allocations, or to lock more than one wallet.
    SUPER_ADMINS = "super_admins"


def advisory_lock(name: Lock) -> None:
    """Wait until no other transaction that took this lock is open."""
    _wait_for(name)


def lock_name(name: str) -> None:
    """Wait for whoever is giving the same name to something else, as a unique index would."""
    _wait_for(f"name {name}")


def _wait_for(name: str) -> None:
    if not connection.in_atomic_block:
        raise transaction.TransactionManagementError(f"The {name} lock needs a transaction.")
    if connection.vendor == "postgresql":  # SQLite already runs one transaction at a time.
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [zlib.crc32(f"gshare.{name}".encode())])
