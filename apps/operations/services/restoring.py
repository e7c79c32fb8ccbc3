"""Putting a backup back, wholly or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from django.conf import settings
from django.contrib.contenttypes.models import ContentType
from django.db import DataError, IntegrityError, connection, transaction
from filelock import FileLock, Timeout

from apps.audit.verification import Verification
from apps.core.errors import Refusal
from apps.core.models import StoredSecret
from apps.operations.backups import archive, rows, schema, target
from apps.operations.backups.archive import BadBackup, Manifest, Record
from apps.operations.services import suspension
from apps.sessions.invariants import all_breaches

_MOST_PROBLEMS = 50


@dataclass(frozen=True)
class Contents:
    manifest: Manifest
    row_count: int


@dataclass(frozen=True)
class Outcome:
    contents: Contents
    problems: list[str]
    has_new_key: bool


def check(file: IO[bytes], *, passphrase: str = "") -> Contents:
    """Read all of it, without the database."""
    records = archive.read(file, passphrase=passphrase)
    try:
        manifest = Manifest.of(next(records))
        row_count = sum(len(record.get("rows", ())) for record in records)
    except (StopIteration, KeyError, TypeError, ValueError):
        raise BadBackup("The backup's checksums hold, but gShare did not write what is in it.") from None
    if newer := sorted(manifest.migrations - schema.known()):
        raise BadBackup(f"A newer gShare made this backup: it has the migration {'.'.join(newer[0])}. Upgrade first.")
    return Contents(manifest, row_count)


def restore(file: IO[bytes], *, passphrase: str = "", replace: bool = False, accept_problems: bool = False) -> Outcome:
    """`file` is read twice."""
    contents = check(file, passphrase=passphrase)
    manifest = contents.manifest
    has_new_key = manifest.secret_key != settings.SECRET_KEY
    file.seek(0)
    with _without_embedded_server(), _under_key(manifest.secret_key), _transaction():
        target.claim(replace=replace)
        _load(manifest, islice(archive.read(file, passphrase=passphrase), 1, None))
        problems = [*all_breaches()[:_MOST_PROBLEMS], *islice(Verification().problems(), _MOST_PROBLEMS)]
        if problems and not accept_problems:
            advice = "The backup has these problems, so nothing was restored. --accept-problems restores it as it is."
            raise Refusal("\n".join([advice, *problems]))
        suspension.begin(backup_made_at=manifest.made_at)
        _store_key()
    return Outcome(contents, problems, has_new_key)


def _load(manifest: Manifest, records: Iterable[Record]) -> None:
    tables, secret_files = target.prepare(manifest.migrations), []
    try:
        for record in records:
            if "secret" in record:
                secret_files.append(StoredSecret(reference=record["secret"], ciphertext=record["ciphertext"]))
            else:
                rows.load(tables[record["table"]], record)
        target.finish_loading(tables)
    except (DataError, IntegrityError) as error:  # SQLite holds text that PostgreSQL will not.
        raise Refusal(f"This database refuses a row of the backup, so nothing was restored: {error}") from None
    except KeyError as error:
        raise BadBackup(f"The backup has {error}, which its own migrations do not make.") from None
    ContentType.objects.clear_cache()
    schema.migrate_to(schema.known())
    StoredSecret.objects.bulk_create(secret_files, ignore_conflicts=True, batch_size=100)


@contextmanager
def _transaction() -> Iterator[None]:
    # SQLite changes tables only with its foreign keys off, and turns them off only outside a transaction.
    with connection.constraint_checks_disabled(), transaction.atomic():
        yield


@contextmanager
def _without_embedded_server() -> Iterator[None]:
    try:
        lock = FileLock(Path(settings.DATA_DIR, "up.lock")).acquire(timeout=0)
    except Timeout:
        raise Refusal(f"gShare is running on the data in {settings.DATA_DIR}. Stop it first.") from None
    with lock:
        yield


@contextmanager
def _under_key(key: str) -> Iterator[None]:
    """Go back to the former key if the block fails. Secrets, signatures and runs' tokens fit only their own."""
    former = settings.SECRET_KEY
    if key == former:
        yield
        return
    if os.environ.get("GSHARE_SECRET_KEY"):
        raise Refusal(
            "GSHARE_SECRET_KEY is not the key that this backup was made with, so its secrets would not open. "
            "Print that key with `gshare restore --print-key FILE`, give it to every gShare process as "
            "GSHARE_SECRET_KEY (in a cluster, in the release's Secret), restart them, and restore again."
        )
    settings.SECRET_KEY = key
    try:
        yield
    except BaseException:
        settings.SECRET_KEY = former
        _store_key()
        raise


def _store_key() -> None:
    """Before the commit: a crash in between then costs an unused database its key, and not the restored one."""
    path = Path(settings.DATA_DIR, "secret_key")
    if os.environ.get("GSHARE_SECRET_KEY") or (path.exists() and path.read_text().strip() == settings.SECRET_KEY):
        return
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(settings.SECRET_KEY)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(path)
