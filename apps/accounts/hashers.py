import os
from threading import Semaphore

from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.db import connection

from apps.core.database import release_connection
from apps.core.parallel import throttled

_cores = Semaphore(min(os.cpu_count() or 1, 8))  # A container may be allowed far fewer than it sees.


class QueueingHasher(PBKDF2PasswordHasher):
    """Django's hash, a few at a time. A class that signs in at once would otherwise take every core and connection."""

    def encode(self, password: str, salt: str, iterations: int | None = None) -> str:
        if connection.in_atomic_block:  # It may hold locks, so it does not wait.
            return super().encode(password, salt, iterations)
        release_connection()
        with throttled(_cores, seconds=120):
            return super().encode(password, salt, iterations)
