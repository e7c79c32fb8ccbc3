import json
import shutil
import sys
import textwrap
from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from django.core.management import CommandError

from apps.core.management.base import ServiceCommand
from apps.operations.doctor.rounds import examine
from apps.runtimes.protocol import Check, Verdict

LEAST_SECONDS, MOST_SECONDS = 5, 600  # With less, a healthy beat could fall between two looks.
INDENT = " " * 9


class Command(ServiceCommand):
    help = "Check the stores, workers, beat and clusters, and say how to fix each. Exits 1 if a check fails."
    needs_migrated_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--json", action="store_true", dest="as_json", help="print one JSON object")
        parser.add_argument("--timeout", type=int, default=12, metavar="SECONDS", help="for each check (default: 12)")

    def handle(self, *args: Any, as_json: bool, timeout: int, **options: Any) -> None:
        if not LEAST_SECONDS <= timeout <= MOST_SECONDS:
            raise CommandError(f"--timeout must be from {LEAST_SECONDS} to {MOST_SECONDS}.")
        checks = []
        for check in examine(seconds=timeout):
            checks.append(check)
            if not as_json:
                self._show(check)
        is_well = all(check.verdict is not Verdict.FAILED for check in checks)
        if as_json:
            self.stdout.write(json.dumps({"ok": is_well, "checks": [asdict(check) for check in checks]}, indent=2))
        if not is_well:
            sys.exit(1)

    def _show(self, check: Check) -> None:
        styles = {Verdict.OK: self.style.SUCCESS, Verdict.WARNING: self.style.WARNING, Verdict.FAILED: self.style.ERROR}
        width = max(shutil.get_terminal_size((120, 0)).columns - len(INDENT), 40)
        text = f"{check.name}: {check.message}"
        lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        self.stdout.write(styles[check.verdict](check.verdict.ljust(len(INDENT))) + f"\n{INDENT}".join(lines))
        self.stdout.flush()
