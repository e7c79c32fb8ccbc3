from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from apps.audit import head, marks
from apps.audit.head import Head
from apps.audit.verification import Verification
from apps.core.management.base import ServiceCommand
from apps.core.wording import counted, format_moment


class Command(ServiceCommand):
    help = (
        "Verify that no entry of the audit log was changed, removed or slipped in, and print the chain's head. "
        "Exits 1 if the log was altered."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--head", action="append", default=[], help="a head that an earlier run printed; the chain must hold it"
        )
        parser.add_argument("--first", type=int, default=1, metavar="SEAL", help="begin at this seal")
        parser.add_argument("--last", type=int, metavar="SEAL", help="end at this seal")

    def handle(self, *args: Any, first: int, last: int | None, **options: Any) -> None:
        if first < 1 or (last is not None and last < first):
            raise CommandError("Seals are numbered from 1, and --last cannot come before --first.")
        try:
            heads = [Head.parse(text) for text in options["head"]]
        except ValueError as error:
            raise CommandError(str(error)) from None
        if any(given.number < first or given.number > (last or given.number) for given in heads):
            raise CommandError("A head outside --first and --last would not be checked.")
        if kept := head.kept(since_restore=marks.latest_restore()):
            heads.append(kept)

        verification, problems = Verification(heads, first, last), 0
        for problem in verification.problems():
            self.stdout.write(problem)
            problems += 1
        if problems:
            raise CommandError(f"Found {counted(problems, 'problem')}.")
        if first > 1 and not verification.seals:
            raise CommandError(f"The chain ends before seal {first}, so no seal was checked.")
        self._sum_up(verification)

    def _sum_up(self, checked: Verification) -> None:
        self.stdout.write(
            f"The audit log is intact. Seals: {checked.seals}. Sealed entries: {checked.sealed_entries}. "
            f"Not sealed yet: {checked.unsealed_entries}."
        )
        if pruned := checked.pruned:
            self.stdout.write(f"Pruned through seal {pruned.number}.")
            for too_old in (each for each in checked.heads if each.number < pruned.number):
                self.stderr.write(f"Seal {too_old.number} was pruned, so that head could not be checked.")
        if not checked.heads:
            self.stderr.write(f"{head.path()} holds no head and none was given, so a cut-off end would not show.")
        if newest := checked.newest:
            self.stdout.write(f"Last sealed: {format_moment(newest.created_at)}")
            self.stdout.write(f"Head: {newest.head}")
