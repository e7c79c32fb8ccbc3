import os
import stat
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from apps.core.management.base import ServiceCommand
from apps.operations.backups import export
from apps.operations.management import passphrase


class Command(ServiceCommand):
    help = "Write the database, its secrets and the installation's key to one file, while gShare runs."
    needs_migrated_database = False  # The best time for a backup is before an upgrade's migrations.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="or - for standard output")
        passphrase.add_argument(parser)

    def handle(self, *args: Any, file: str, passphrase_file: Path | None, **options: Any) -> None:
        secret = passphrase.read(passphrase_file)
        if file == "-" and sys.stdout.isatty():
            raise CommandError("A terminal would damage the backup. Redirect it to a file, and leave out kubectl's -t.")
        try:
            if file == "-":
                _keep_private(sys.stdout.fileno())
                export.write(sys.stdout.buffer, passphrase=secret)
            else:
                export.save(Path(file), passphrase=secret)
        except OSError as error:
            raise CommandError(f"Cannot write {'the backup' if file == '-' else file}: {error.strerror}.") from None
        care = "It is encrypted." if secret else "It is not encrypted and holds every secret, so keep it safe."
        report = self.stderr if file == "-" else self.stdout
        report.write(f"The backup is written. {care} Workspaces and volumes are not in it.", style_func=str)


def _keep_private(descriptor: int) -> None:
    """A shell makes the file of a redirection readable by everyone."""
    if stat.S_ISREG((found := os.fstat(descriptor)).st_mode) and found.st_uid == os.geteuid():
        os.fchmod(descriptor, 0o600)
