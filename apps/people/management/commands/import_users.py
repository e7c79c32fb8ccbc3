from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db.models import Q

from apps.accounts.models import Organization
from apps.core.amounts import format_credits
from apps.core.management.base import ServiceCommand
from apps.core.wording import counted
from apps.people.imports import files, plan
from apps.people.imports.rows import read_roster
from apps.people.services import imports


class Command(ServiceCommand):
    help = "Import people from CSV or xlsx: email, and optionally name, group, role and credits. The system pays."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="a CSV or xlsx file")
        parser.add_argument("--dry-run", action="store_true", help="show what would happen, and change nothing")
        parser.add_argument("--organization", help="the name or id of the one in which groups are found or made")
        parser.add_argument("--sheet", default="", help="needed if several have an email column")
        parser.add_argument(
            "--encoding", default="", choices=["", *files.ENCODINGS], help="needed for a CSV that is not Unicode"
        )

    def handle(self, *args: Any, file: Path, dry_run: bool, organization: str | None, **options: Any) -> None:
        try:
            with file.open("rb") as stream:
                data = stream.read(files.MAX_FILE_BYTES + 1)
        except OSError as error:
            raise CommandError(f"Cannot read {file}: {error.strerror}.") from None
        scope = Organization.objects.filter(Q(pk=organization) | Q(name=organization)).first()
        if organization and scope is None:
            raise CommandError(f"There is no organization “{organization}”.")
        roster = read_roster(data, encoding=options["encoding"], sheet=options["sheet"])
        guess = "" if options["encoding"] else roster.legacy_encoding
        report = (plan.preview if dry_run or guess else imports.run)(roster.rows, plan.Target(scope, None))
        for note in roster.notes:
            self.stderr.write(note)
        self.table(
            ["ROW", "EMAIL", "NAME", "GROUP", "ROLE", "CREDITS", "RESULT", "NOTE"],
            (
                [r.row, r.email, r.name, r.group, r.role, format_credits(r.credits_micros), r.outcome, r.message]
                for r in report.results
            ),
        )
        if guess and not dry_run:
            others = "".join(f"\n  --encoding {name:8} {sample!r}" for name, sample in files.samples(data).items())
            raise CommandError(
                f"Nothing was changed. If these names are right, repeat this with --encoding {guess}. "
                f"If not, choose the right spelling:{others}"
            )
        summary = ", ".join(f"{count} {outcome}" for outcome, count in report.counts.items())
        self.stdout.write(f"{summary}. Nothing was changed: this is a dry run." if dry_run else f"{summary}.")
        if errors := report.counts["error"]:
            raise CommandError(f"{counted(errors, 'row')} cannot be imported.")
