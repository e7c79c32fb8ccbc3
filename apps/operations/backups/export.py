"""Making a backup. It only reads, and keeps no writer waiting."""

import os
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone

from apps.core.errors import Refusal
from apps.operations.backups import archive, rows, schema
from apps.operations.backups.archive import Manifest, Record


def write(file: IO[bytes], *, passphrase: str = "") -> None:
    with _snapshot():
        migrations = schema.applied()
        if not migrations:
            raise Refusal(
                "The database is empty, so there is nothing to back up. Check GSHARE_DATA_DIR and DATABASE_URL."
            )
        if migrations - schema.known():
            raise Refusal("A newer gShare has migrated this database. Make the backup with that version.")
        with closing(_records(Manifest(timezone.now(), migrations, settings.SECRET_KEY))) as records:
            archive.write(file, records, passphrase=passphrase)
    file.flush()


def save(path: Path, *, passphrase: str = "") -> None:
    """An earlier backup of this name stays until the new one is whole."""
    if path.exists() and not archive.may_replace(path):
        raise Refusal(f"{path} exists and is not a backup, so it is left alone. Choose another name.")
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".gshare-backup-")  # Mode 0600.
    try:
        with os.fdopen(descriptor, "wb") as file:
            write(file, passphrase=passphrase)
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _records(manifest: Manifest) -> Generator[Record, None, None]:
    yield manifest.to_record()
    for model in schema.tables_after(manifest.migrations).values():
        yield from rows.dump(model)


@contextmanager
def _snapshot() -> Iterator[None]:
    if connection.in_atomic_block:
        yield
    elif connection.vendor == "postgresql":
        tables = connection.introspection.table_names()
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            if ours := set(tables) & set(schema.tables_after(schema.known())):
                # A table that a migration rewrote would look empty to an older snapshot.
                cursor.execute(f"LOCK TABLE {schema.quoted(ours)} IN ACCESS SHARE MODE")
            yield
    else:
        with connection.cursor() as cursor:
            cursor.execute("BEGIN DEFERRED")  # Not `atomic`, which on SQLite takes the one write lock.
            try:
                yield
            finally:
                connection.rollback()
