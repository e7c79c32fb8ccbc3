"""The newest seal, remembered outside the database. A chain alone cannot show that its end was cut off."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from django.conf import settings
from django.core.cache import cache
from filelock import FileLock
from redis import RedisError

from apps.core import data_folder, secret_store

RESTORE_ACTION = "restore.begin"
_LOCK_SECONDS = 10


class Head(NamedTuple):
    number: int
    signature: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"([0-9]{1,18}):([0-9a-f]{64})", text.strip())):
            raise ValueError("A head is a seal's number, a colon and 64 hexadecimal digits.")
        return cls(int(match[1]), match[2])

    def __str__(self) -> str:
        return f"{self.number}:{self.signature}"


def path() -> Path:
    return Path(settings.DATA_DIR, "audit_head")


def kept(*, since_restore: str = "") -> Head | None:
    """A head from before this restore is of a chain that the restore replaced, and does not count."""
    head, restore_id = _read()
    known = [head if restore_id >= since_restore else None, _shared(since_restore)]
    return max(filter(None, known), default=None)


def share(*, since_restore: str = "") -> None:
    """A pod's data folder is scratch space that no other pod sees, so Redis has a copy."""
    if settings.REDIS_URL and (head := kept(since_restore=since_restore)):
        with suppress(RedisError):
            cache.set(_shared_name(since_restore), str(head), timeout=None)


def _shared(restore_id: str) -> Head | None:
    with suppress(RedisError, ValueError):
        return Head.parse(cache.get(_shared_name(restore_id), "")) if settings.REDIS_URL else None
    return None


def _shared_name(restore_id: str) -> str:
    return f"audit-head:{secret_store.derive('audit-head', restore_id)}"  # An earlier installation's does not count.


def keep(head: Head, *, since_restore: str = "") -> None:
    """It only moves forward, whichever of two sealers comes last."""
    with FileLock(path().with_suffix(".lock"), timeout=_LOCK_SECONDS):
        old, restore_id = _read()
        if old and restore_id >= since_restore and old.number >= head.number:
            return
        text, draft = f"{head}\n{since_restore}".strip() + "\n", path().with_suffix(".new")
        try:
            _write(draft, "w", text)
            draft.replace(path())
        except OSError as error:
            if not (data_folder.is_for_lack_of_room(error) and old):
                raise
            _write(path(), "r+", text)  # In the room that the old one has.


def _write(target: Path, mode: str, text: str) -> None:
    with target.open(mode) as file:
        file.write(text)
        file.truncate()
        file.flush()
        os.fsync(file.fileno())


def _read() -> tuple[Head | None, str]:
    """The head, and the id of the latest restore before it."""
    try:
        head, _, restore_id = path().read_text().strip().partition("\n")
        return Head.parse(head), restore_id
    except (FileNotFoundError, ValueError):
        return None, ""
