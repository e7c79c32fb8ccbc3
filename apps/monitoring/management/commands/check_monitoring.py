from typing import Any

from django.core.management.base import CommandError, CommandParser

from apps.core.management.base import ServiceCommand
from apps.core.wording import counted
from apps.fleet.management.arguments import find
from apps.fleet.models import Cluster, Device
from apps.metrics.errors import QueryError
from apps.metrics.prometheus import prometheus_for
from apps.monitoring import gaps
from apps.monitoring.dashboards import DASHBOARDS


class Command(ServiceCommand):
    help = (
        "Ask each cluster's Prometheus which series it lacks, and say what suffers and how to fix it. Exits 1 if "
        "any series is missing."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("cluster", nargs="?", help="a name or an id; without it, every Kubernetes cluster")

    def handle(self, *args: Any, cluster: str | None, **options: Any) -> None:
        registered = Cluster.objects.registered()
        clusters = [find(registered, cluster)] if cluster else [each for each in registered if not each.is_local]
        if not clusters:
            raise CommandError("No Kubernetes cluster is registered.")
        if problems := sum(map(self._check, clusters)):
            raise CommandError(f"Found {counted(problems, 'problem')}.")

    def _check(self, cluster: Cluster) -> int:
        """Return the number of problems."""
        has_gpus = Device.objects.filter(node__cluster=cluster, present=True).exists()
        try:
            prometheus = prometheus_for(cluster)
            found = gaps.find(prometheus, has_gpus=has_gpus) if prometheus else None
        except QueryError as error:
            self.stdout.write(f"{cluster}: {error}")
            return 1
        if found is None:
            self.stdout.write(f"{cluster}: It has no Prometheus. Name one with `gshare cluster edit --prometheus-url`.")
            return 1
        if not found:
            self.stdout.write(f"{cluster}: Prometheus has every expected series.", self.style.SUCCESS)
        for gap in found:
            self._describe(cluster, gap)
        return len(found)

    def _describe(self, cluster: Cluster, gap: gaps.Gap) -> None:
        self.stdout.write(f"{cluster}: {gap.source}", self.style.WARNING)
        if gap.missing:
            self.stdout.write(f"  Missing: {', '.join(gap.missing)}")
        if gap.features:
            self.stdout.write(f"  Needed for: {'; '.join(gap.features)}")
        for dashboard in DASHBOARDS:
            titles = [panel.title for panel in dashboard.panels]
            if empty := [title for title in titles if (dashboard.uid, title) in gap.empty_panels]:
                self.stdout.write(
                    f"  Empty in {dashboard.uid}: {'every panel' if empty == titles else '; '.join(empty)}"
                )
        self.stdout.write(f"  Fix: {gap.fix}")
