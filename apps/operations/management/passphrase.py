"""Never an argument, which other users of the machine could read."""

import os
from argparse import ArgumentParser
from pathlib import Path

from django.core.management import CommandError


def add_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--passphrase-file",
        type=Path,
        metavar="PATH",
        help="a file with the passphrase; or set GSHARE_BACKUP_PASSPHRASE",
    )


def read(path: Path | None) -> str:
    if path is None:
        return os.environ.get("GSHARE_BACKUP_PASSPHRASE", "")
    try:
        passphrase = path.read_text("utf-8-sig").rstrip("\r\n")  # Any other reading would lock old backups.
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise CommandError(f"{path} is not UTF-8 text.") from None
    if not passphrase:
        raise CommandError(f"{path} holds no passphrase.")
    return passphrase
