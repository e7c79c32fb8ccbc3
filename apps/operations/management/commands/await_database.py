import time
from argparse import ArgumentParser
from typing import Any

from django.db import DatabaseError, connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from apps.audit.services import key_check
from apps.core.management.base import ServiceCommand
from apps.core.wording import counted

_RETRY_SECONDS = 1


class Command(ServiceCommand):
    help = "Wait until the database answers. Unlike a loop around `migrate --check`, it loads Django only once."
    needs_migrated_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--migrated", action="store_true", help="and has every migration of this release, under this key"
        )

    def handle(self, *args: Any, migrated: bool, **options: Any) -> None:
        needed = set(MigrationLoader(None).graph.nodes) if migrated else set()
        reported = ""
        while obstacle := _obstacle(needed):
            if obstacle != reported:
                self.stdout.write(obstacle)
                self.stdout.flush()
                reported = obstacle
            time.sleep(_RETRY_SECONDS)
        if migrated:
            key_check.require_own_key()


def _obstacle(needed: set[tuple[str, str]]) -> str:
    try:
        missing = needed - MigrationRecorder(connection).applied_migrations().keys()
    except DatabaseError as error:
        connection.close()
        return f"Waiting for the database: {error}"
    return f"Waiting for {counted(len(missing), 'migration')}." if missing else ""
