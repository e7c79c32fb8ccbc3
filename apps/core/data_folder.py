"""Whether the disks under the data folder have room: SQLite's, and that of the local runtime's files."""

import errno
from http import HTTPStatus
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection

from apps.core.disk_room import MIB, Room
from apps.core.errors import Refusal

_LEAST_RESERVE_BYTES = 6 * MIB  # SQLite lets its log reach 4 MiB before it begins it anew.
_MOST_RESERVE_BYTES = 16 * MIB
_RESERVES_PART_OF_DISK = 32


class DiskFull(Refusal):
    code = "disk_full"
    status = HTTPStatus.INSUFFICIENT_STORAGE


def database_room() -> Room | None:
    """None if the database is PostgreSQL, whose disk is not gShare's."""
    return None if settings.DATABASE_URL else _room_at(Path(settings.DATA_DIR))


def local_room() -> Room | None:
    """None if the local runtime has never been used. Its folder may be a disk of its own."""
    return _room_at(Path(settings.DATA_DIR, "local"))


def rooms() -> list[Room]:
    return [room for room in (database_room(), local_room()) if room]


def full_room() -> Room | None:
    return next((room for room in rooms() if room.is_full), None)


def reserve_bytes(room: Room) -> int:
    """How much is set aside inside SQLite's file, and as much again in its log."""
    return min(max(room.size_bytes // _RESERVES_PART_OF_DISK, _LEAST_RESERVE_BYTES), _MOST_RESERVE_BYTES)


def is_down_to_last_reserve(*, after_bytes: int = 0) -> bool:
    """The second half of the reserve is for stopping sessions and closing their bills."""
    if (room := database_room()) is None or not room.is_full:
        return False
    with connection.cursor() as cursor:
        cursor.execute("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")
        unused_bytes: int = cursor.fetchone()[0]
    return unused_bytes - after_bytes < reserve_bytes(room) // 2


def is_for_lack_of_room(error: BaseException | None) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    name = getattr(error.__cause__ if isinstance(error, DatabaseError) else error, "sqlite_errorname", "")
    # With no room for the files beside its own, SQLite says only that it met an error or cannot open them.
    return name == "SQLITE_FULL" or (name.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN")) and bool(full_room()))


def advice(room: Room) -> str:
    """For an admin."""
    return (
        f"The disk of {room.path} is full: it has {room}. Jobs and new sessions do not start until it has room. "
        f"Delete files or enlarge the disk. `du -sh {Path(settings.DATA_DIR, 'local')}/*/*` shows what each "
        "workspace and volume takes."
    )


def _room_at(path: Path) -> Room | None:
    try:
        return Room.at(path)
    except OSError:
        return None  # Any other trouble with a folder is reported by whatever uses it.
