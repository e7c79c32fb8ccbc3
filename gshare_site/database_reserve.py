"""Room that only SQLite can use, so that gShare goes on writing when sessions have filled the disk.

Room that is freed on the disk goes to whoever writes first. So it is kept inside SQLite's own files: as unused pages
in the database, and as a write-ahead log that is longer than it needs to be. SQLite overwrites both in place. It
deletes the log when its last connection closes, so one is kept open.
"""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

from django.db import connection

from apps.core import data_folder
from apps.core.disk_room import Room

logger = logging.getLogger(__name__)

CHECK_SECONDS = 2
_WAIT_SECONDS = 1  # For other connections. Whatever they hold up is tried again at the next check.

# Without secure_delete, SQLite would not write pages that are freed in the transaction that took them.
_SET_ASIDE = """
PRAGMA secure_delete = ON;
BEGIN IMMEDIATE;
CREATE TABLE gshare_reserve AS SELECT zeroblob({size});
DROP TABLE gshare_reserve;
COMMIT;
"""


@contextmanager
def kept() -> Iterator[None]:
    if connection.vendor != "sqlite":
        yield
        return
    path, ended = Path(connection.settings_dict["NAME"]), Event()
    with closing(_connect(path)) as keeper:
        _tend(keeper, path)
        thread = Thread(target=_keep_tending, args=[keeper, path, ended], name="database-reserve", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            if Room.at(path.parent).is_full:
                _close_keeping_log(keeper, path)


def _connect(path: Path, *, mode: str = "rw") -> sqlite3.Connection:
    opened = sqlite3.connect(
        f"{path.as_uri()}?mode={mode}", uri=True, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )
    opened.execute("PRAGMA temp_store = MEMORY")
    with suppress(sqlite3.OperationalError):  # If it is busy, the next read does this.
        opened.execute("PRAGMA schema_version").fetchall()  # Only a read opens the log.
    return opened


def _keep_tending(keeper: sqlite3.Connection, path: Path, ended: Event) -> None:
    while not ended.wait(CHECK_SECONDS):
        _tend(keeper, path)


def _tend(keeper: sqlite3.Connection, path: Path) -> None:
    try:
        room = Room.at(path.parent)
        size = data_folder.reserve_bytes(room)
        if room.free_bytes > 2 * size and _reserve_left(keeper, path) < size * 3 // 4:
            keeper.executescript(_SET_ASIDE.format(size=size))
        elif not room.is_full:
            return
        # Readers that overlap can keep the log from being begun anew, and then it would have to grow.
        keeper.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()
    except (sqlite3.Error, OSError) as error:
        keeper.rollback()
        logger.warning("Could not set room aside for the database: %s", error)


def _reserve_left(keeper: sqlite3.Connection, path: Path) -> int:
    [(unused_bytes,)] = keeper.execute("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")
    return min(int(unused_bytes), Path(f"{path}-wal").stat().st_size)


def _close_keeping_log(keeper: sqlite3.Connection, path: Path) -> None:
    """A session would take the log's room before the next start. A connection that only reads cannot delete it."""
    with closing(_connect(path, mode="ro")):
        keeper.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()
        connection.close()
        keeper.close()
