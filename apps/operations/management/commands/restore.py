import shutil
import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.core.management import CommandError

from apps.core.management.base import ServiceCommand
from apps.core.wording import counted, format_moment
from apps.operations.management import passphrase
from apps.operations.services import restoring


class Command(ServiceCommand):
    help = "Put a backup into an empty database. gShare then waits for `gshare confirm_restore`."
    needs_migrated_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="or - for standard input")
        passphrase.add_argument(parser)
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument("--replace", action="store_true", help="replace a database that was set up but never used")
        mode.add_argument("--check", action="store_true", help="only check that the file is whole")
        mode.add_argument("--print-key", action="store_true", help="only print the backup's GSHARE_SECRET_KEY")
        parser.add_argument(
            "--accept-problems", action="store_true", help="restore it even if its ledger or audit log does not verify"
        )

    def handle(self, *args: Any, file: str, passphrase_file: Path | None, **options: Any) -> None:
        secret, is_only_read = passphrase.read(passphrase_file), options["check"] or options["print_key"]
        try:
            with _opened(file, rewindable=not is_only_read) as source:
                if is_only_read:
                    self._describe(restoring.check(source, passphrase=secret), print_key=options["print_key"])
                else:
                    choices = {name: options[name] for name in ("replace", "accept_problems")}
                    self._sum_up(restoring.restore(source, passphrase=secret, **choices))
        except OSError as error:
            raise CommandError(f"Nothing was restored. {error.filename or file}: {error.strerror}.") from None

    def _describe(self, contents: restoring.Contents, *, print_key: bool) -> None:
        self.stdout.write(contents.manifest.secret_key if print_key else f"The file is whole: {_named(contents)}.")

    def _sum_up(self, outcome: restoring.Outcome) -> None:
        self.stdout.write(f"Restored {_named(outcome.contents)}.")
        self.stdout.write("\n".join(outcome.problems) or "The ledger is sound and the audit log is intact.")
        if outcome.has_new_key:
            self.stdout.write(f"The backup's key is now in {settings.DATA_DIR / 'secret_key'}.")
        self.stdout.write(
            "People's sign-ins, tokens and links have ended.\n"
            "Nothing starts, stops, is billed or is deleted yet. Start or restart gShare, then run: "
            "gshare confirm_restore"
        )


def _named(contents: restoring.Contents) -> str:
    return f"the backup of {format_moment(contents.manifest.made_at)}, with {counted(contents.row_count, 'row')}"


@contextmanager
def _opened(name: str, *, rewindable: bool) -> Iterator[IO[bytes]]:
    if name == "-" and sys.stdin.isatty():
        raise CommandError("Redirect the backup to standard input, and leave out kubectl's -t.")
    with ExitStack() as stack:
        source = sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb"))
        if rewindable and not source.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile(dir=settings.DATA_DIR))
            shutil.copyfileobj(source, copy)
            copy.seek(0)
            yield copy
        else:
            yield source
