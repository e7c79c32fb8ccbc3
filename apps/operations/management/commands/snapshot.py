from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from apps.core.management.base import ServiceCommand
from apps.operations.backups import snapshots
from apps.operations.management import passphrase


class Command(ServiceCommand):
    help = "Back up the database and this machine's workspaces and volumes to a new folder, while gShare runs."
    needs_migrated_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", nargs="?", metavar="FOLDER", help="that holds them all; or GSHARE_SNAPSHOT_DIR")
        passphrase.add_argument(parser)

    def handle(self, *args: Any, folder: str | None, passphrase_file: Path | None, **options: Any) -> None:
        if not (folder := folder or settings.SNAPSHOT_DIR):
            raise CommandError("Name a folder, or set GSHARE_SNAPSHOT_DIR.")
        secret = passphrase.read(passphrase_file)
        try:
            snapshot = snapshots.take(Path(folder).expanduser(), keep=settings.SNAPSHOTS_KEPT, passphrase=secret)
        except OSError as error:
            raise CommandError(f"Cannot write to {folder}: {error.strerror}.") from None
        if problems := snapshot.problems:
            raise CommandError(
                "\n".join([f"{snapshot.path} is written, but these are not up to date in it:", *problems])
            )
        self.stdout.write(f"{snapshot.path} is written. It holds people's files and gShare's key, so keep it safe.")
