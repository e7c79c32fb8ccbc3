"""Backing up the test's own database, losing it, and restoring it."""

from io import BytesIO

from apps.operations.backups import export, schema, target
from apps.operations.services import restoring


def back_up(**options):
    export.write(file := BytesIO(), **options)
    return file.getvalue()


def lose_the_database():
    target.prepare(schema.known())


def restore(backup, **options):
    return restoring.restore(BytesIO(backup), **{"replace": True, **options})


def go_back_to(backup):
    lose_the_database()
    return restore(backup)
