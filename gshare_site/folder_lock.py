"""Keeping apart the processes that cannot share a data folder. A restore takes the same lock."""

import fcntl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from django.conf import settings
from django.core.management import CommandError


def for_everything() -> AbstractContextManager[None]:
    """For `gshare up`."""
    return _held(fcntl.LOCK_EX)


def for_one_part() -> AbstractContextManager[None]:
    """For web, a worker or beat. Only Redis lets one of them hear from the others, and share their limits."""
    if settings.REDIS_URL and settings.DATABASE_URL:
        return nullcontext()
    return _held(fcntl.LOCK_SH if settings.REDIS_URL else fcntl.LOCK_EX)


@contextmanager
def _held(kind: int) -> Iterator[None]:
    with (settings.DATA_DIR / "up.lock").open("a") as file:
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CommandError(
                f"gShare is already running on the data in {settings.DATA_DIR}, or restoring it. "
                "Stop that first, or set GSHARE_DATA_DIR to another folder."
            ) from None
        yield
