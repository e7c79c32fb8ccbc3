from argparse import ArgumentParser
from typing import Any

from apps.clusters.services import registration
from apps.core.management.base import ServiceCommand
from apps.core.wording import counted
from apps.fleet.management.arguments import access_in, add_cluster_settings, credentials_in, settings_in
from apps.fleet.models import Cluster
from apps.metrics import services as metrics


class Command(ServiceCommand):
    help = "Check a Kubernetes cluster and add it to the fleet."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="the cluster's name in gShare")
        parser.add_argument("kubeconfig", help="a file, or - for standard input")
        add_cluster_settings(parser)

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        draft = Cluster(name=name, **settings_in(options))
        candidate = metrics.examine(draft, access_in(options), credentials_in(options))
        cluster = registration.register(candidate, actor=None)
        for warning in (*cluster.warnings, *cluster.metric_warnings):
            self.stderr.write(f"Warning. {warning}", self.style.WARNING)
        nodes = candidate.report.nodes
        cards = counted(sum(len(node.devices) for node in nodes), "card")
        self.stdout.write(f"Registered {cluster} as {cluster.pk}: {counted(len(nodes), 'node')}, {cards}.")
