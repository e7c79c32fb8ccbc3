import shlex
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from apps.core.management.base import ServiceCommand
from apps.core.wording import counted, format_moment
from apps.operations.recovery import Comparison
from apps.operations.services import confirming


class Command(ServiceCommand):
    help = "List how a restored database differs from each cluster. With that list's code, let gShare act again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--code", help="confirm the list that was shown with this code")
        parser.add_argument(
            "--without", action="append", default=[], metavar="CLUSTER", help="go on although it does not answer"
        )

    def handle(self, *args: Any, code: str | None, without: list[str], **options: Any) -> None:
        if code is None:
            if without:
                raise CommandError("--without goes with --code.")
            self._show(confirming.review())
            return
        try:
            confirmed = confirming.confirm(code, without=without, actor=None)
        except (confirming.ListChanged, confirming.ClusterSilent):
            self._show(confirming.review())
            raise
        self.stdout.write(f"Confirmed {counted(len(confirmed.differences), 'difference')}. gShare acts again.")

    def _show(self, comparison: Comparison) -> None:
        self.stdout.write(f"The database is as it was at {format_moment(comparison.restore.backup_made_at)}.")
        for kind, differences in comparison.by_kind:
            self.stdout.write(f"\n{kind.heading} ({len(differences)})\n{kind.consequence}")
            for difference in differences:
                self.stdout.write("  " + "".join(c if c.isprintable() else " " for c in str(difference)))
        if not comparison.differences:
            self.stdout.write("It agrees with every cluster.")
        without = "".join(f" --without {shlex.quote(name)}" for name in comparison.silent_clusters)
        self.stdout.write(f"\nTo confirm: gshare confirm_restore --code {comparison.code}")
        if without:
            self.stdout.write(f"To go on without the clusters that do not answer, add:{without}")
