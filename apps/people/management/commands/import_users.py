from argparse import ArgumentParser, ArgumentTypeError
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db.models import Q

from apps.accounts.models import Group, Organization
from apps.accounts.scopes import Scope
from apps.core.amounts import format_credits
from apps.core.management.base import ServiceCommand
from apps.core.wording import counted, listed
from apps.people.imports import files, plan
from apps.people.imports.absent import find_absent
from apps.people.imports.cells import read_micros
from apps.people.imports.rows import VALUE_MEANINGS, Choices, Roster
from apps.people.imports.vocabulary import Meaning
from apps.people.services import imports, uploads


def _pair(meanings: list[str], text: str) -> tuple[str, str]:
    name, _, meaning = text.rpartition("=")
    if not name or meaning not in meanings:
        raise ArgumentTypeError(f"write NAME=MEANING, with one of {', '.join(meanings)}")
    return name, meaning


class Command(ServiceCommand):
    help = "Import people from a CSV or xlsx file that has their email addresses. The system pays."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="a CSV or xlsx file")
        parser.add_argument("--dry-run", action="store_true", help="show what would happen, and change nothing")
        parser.add_argument("--organization", help="the name or id of the one in which groups are found or made")
        parser.add_argument("--group", help="the name or id of the one that everyone joins")
        parser.add_argument("--sheet", default="", help="needed if several have email addresses")
        parser.add_argument(
            "--encoding", default="", choices=["", *files.ENCODINGS], help="needed for a CSV that is not Unicode"
        )
        for flag, name, meanings, about in [
            ("--column", "HEADING", list(map(str, Meaning)), "what a column with this heading or number holds"),
            ("--role", "VALUE", VALUE_MEANINGS, "what a role or a status in the file stands for"),
        ]:
            parser.add_argument(
                flag,
                action="append",
                type=partial(_pair, meanings),
                metavar=f"{name}=MEANING",
                help=f"{about}: {', '.join(meanings)}; repeat for several",
            )
        parser.add_argument("--credits", metavar="AMOUNT", help="for everyone whom the file gives no amount")
        parser.add_argument(
            "--remove-absent", action="store_true", help="remove its groups' members who are not in it, but no lead"
        )

    def handle(self, *args: Any, file: Path, dry_run: bool, remove_absent: bool, **options: Any) -> None:
        try:
            with file.open("rb") as stream:
                data = stream.read(files.MAX_FILE_BYTES + 1)
        except OSError as error:
            raise CommandError(f"Cannot read {file}: {error.strerror}.") from None
        target = plan.Target(_scope(options["organization"], options["group"]), None)
        columns, roles = dict(options["column"] or []), dict(options["role"] or [])
        choices = Choices(
            options["encoding"], options["sheet"], columns, roles, read_micros(options["credits"] or "0", "")
        )
        roster = uploads.read(data, choices, target).roster
        self._explain(roster)
        guess = "" if choices.encoding else roster.legacy_encoding
        report = plan.preview(roster.rows, target)
        absent = find_absent(report.listed)
        if remove_absent and report.counts["error"] and not dry_run:
            self._show(report)
            raise CommandError("Nothing was changed. A row with an error may be someone who would be removed.")
        if not (dry_run or guess):
            report = imports.run(roster.rows, target)
            if remove_absent:
                report.results += imports.remove_absent(absent, actor=None)
        self._show(report)
        if guess and not dry_run:
            others = "".join(f"\n  --encoding {name:8} {sample!r}" for name, sample in files.samples(data).items())
            raise CommandError(
                f"Nothing was changed. If these names are right, repeat this with --encoding {guess}. "
                f"If not, choose the right spelling:{others}"
            )
        if absent and not report.counts["removed"]:
            names = listed(
                [f"{person.email} ({person.group})" for person in absent], len(absent) if remove_absent else 10
            )
            self.stderr.write(f"--remove-absent would remove those who are not in the file: {names}.")
        summary = ", ".join(f"{count} {outcome}" for outcome, count in report.counts.items())
        self.stdout.write(f"{summary}. Nothing was changed: this is a dry run." if dry_run else f"{summary}.")
        if errors := report.counts["error"]:
            raise CommandError(f"{counted(errors, 'row')} cannot be imported.")

    def _explain(self, roster: Roster) -> None:
        layout = roster.layout
        read_as = [f"{column.heading or column.number}={column.meaning}" for column in layout.columns]
        self.stderr.write(f"Columns: {', '.join(read_as)}. Change one with --column.")
        if read_as := [f"{each.value}={each.meaning or '?'}" for each in layout.roles]:
            self.stderr.write(f"Roles: {', '.join(read_as)}. Change one with --role.")
        for note in roster.notes:
            self.stderr.write(note)
        if layout.question:
            raise CommandError(f"{layout.question} Name it with --column HEADING=email.")

    def _show(self, report: plan.Report) -> None:
        self.table(
            ["ROW", "EMAIL", "NAME", "GROUP", "ROLE", "CREDITS", "RESULT", "NOTE"],
            (
                [r.row, r.email, r.name, r.group, r.role, format_credits(r.credits_micros), r.outcome, r.message]
                for r in report.results
            ),
        )
        for effect in report.effects:
            self.stderr.write(effect)


def _scope(organization: str | None, group: str | None) -> Scope | None:
    found = Organization.objects.filter(Q(pk=organization) | Q(name=organization)).first()
    if organization and found is None:
        raise CommandError(f"There is no organization “{organization}”.")
    if not group:
        return found
    groups = (found.all_groups() if found else Group.objects.filter(personal_for=None)).filter(
        Q(pk=group) | Q(name=group)
    )
    if len(groups) != 1:
        raise CommandError(
            f"Several groups are called “{group}”. Give its id." if groups else f"There is no group “{group}”."
        )
    return groups[0]
