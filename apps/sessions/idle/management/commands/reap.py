from argparse import ArgumentParser
from datetime import datetime
from typing import Any

from django.conf import settings

from apps.core.management.base import ServiceCommand
from apps.core.wording import format_moment
from apps.sessions.idle.countdown import Step
from apps.sessions.idle.examination import Case, examine
from apps.sessions.idle.services import pauses, sweep

_ACTIONS = {Step.WARN: "warn", Step.PARK: "park", Step.PAUSE: "pause", Step.CALL_OFF: "call its pause off"}


class Command(ServiceCommand):
    help = "Measure every running session now, and warn, park or pause those that are due. Beat does this by itself."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="Only show what would be done, and why.")

    def handle(self, *args: Any, dry_run: bool, **options: Any) -> None:
        rows = []
        for cluster in sweep.sweepable_clusters():
            if found := examine(cluster):
                rows += [self._row(case, found.usage.until) for case in found.cases]
                for problem in found.problems:
                    self.stderr.write(f"{cluster}: {problem}")
                if not (dry_run or sweep.carry_out(cluster, found)):
                    self.stderr.write(f"{cluster}: nothing was done. It is left to another sweep.")
        if rows:
            action = "WOULD" if dry_run or settings.REAPER_DRY_RUN else "ACTION"
            self.table(["SESSION", "OWNER", "VERDICT", action, "WHY"], rows)
        else:
            self.stdout.write("No session is running on a cluster that answers.")

    def _row(self, case: Case, now: datetime) -> list[str]:
        session, trail, deadline = case.run.session, case.watch.trail, case.deadline
        pause_at = case.watch.pause_at or (deadline and deadline.at)
        end = Step.PARK if case.timeouts.parks else Step.PAUSE
        step = end if settings.REAPER_DRY_RUN and case.is_overdue(now) else case.step(now)
        action = _ACTIONS.get(step) or (f"{end} at {format_moment(pause_at)}" if pause_at else "keep")
        why = f"{pauses.describe(deadline, now)} {trail.summary}" if deadline else trail.summary
        return [session.pk, session.owner.email, trail.verdict, action, why]
