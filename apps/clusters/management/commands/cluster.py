from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError
from django.utils import timezone

from apps.clusters.services import deregistration
from apps.core.management.base import VerbCommand
from apps.core.wording import format_duration
from apps.fleet.management.arguments import access_in, add_cluster_settings, credentials_in, find, settings_in
from apps.fleet.models import Cluster
from apps.fleet.services import clusters, operators
from apps.metrics import services as metrics
from apps.runtimes.protocol import Verdict


class Command(VerbCommand):
    help = "List, check, edit and deregister clusters. To add one, see register_cluster."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_verb = self.verbs_of(parser)
        add_verb(self.list)
        for verb in (self.probe, self.operator_token, self.agent_token, self.gateway_token, self.remove_gateway):
            add_verb(verb).add_argument("cluster", help="a name or an id")
        deregister = add_verb(self.deregister)
        deregister.add_argument("cluster", help="a name or an id")
        deregister.add_argument(
            "--erase-workspaces", action="store_true", help="of terminated sessions that could still be restored"
        )
        deregister.add_argument(
            "--erase-volumes", action="store_true", help="deleted ones that could still be restored"
        )
        edit = add_verb(self.edit)
        edit.add_argument("cluster", help="a name or an id")
        edit.add_argument("--name", help="a new name")
        edit.add_argument("--kubeconfig", help="a new credential for the same cluster")
        add_cluster_settings(edit)

    def list(self, **options: Any) -> None:
        """Show every cluster."""
        rows = Cluster.objects.registered().with_counts()
        self.table(
            ["NAME", "ID", "API SERVER", "SESSION DOMAIN", "NODES/GPUS/RUNNING", "HEARTBEAT", "STATE"],
            [self._row(cluster) for cluster in rows],
        )
        for cluster in rows:
            for warning in (*cluster.warnings, *cluster.metric_warnings):
                self.stderr.write(f"Warning for {cluster}. {warning}", self.style.WARNING)

    def probe(self, cluster: str, **options: Any) -> None:
        """Run the checks again, and exit 1 if one fails."""
        metrics.probe(self._find(cluster).pk)
        probed = self._find(cluster)
        checks = [*probed.checks, *probed.metric_checks]
        self.table(["CHECK", "RESULT", "DETAIL"], [[c["name"], c["verdict"], c["message"]] for c in checks])
        if any(check["verdict"] == Verdict.FAILED for check in checks):
            raise CommandError("A check failed.")

    def edit(self, cluster: str, name: str | None, **options: Any) -> None:
        """Change settings, the API server or the credential."""
        changes = settings_in(options) | ({} if name is None else {"name": name})
        clusters.edit(self._find(cluster), changes, access_in(options), credentials_in(options), actor=None)
        self.stdout.write("Saved.")

    def operator_token(self, cluster: str, **options: Any) -> None:
        """Print a new token for its operator, and nothing else. The one before stops working."""
        self.stdout.write(operators.issue_token(self._find(cluster), actor=None))

    def agent_token(self, cluster: str, **options: Any) -> None:
        """Print a new token for its node agents and device plugins, and nothing else. The one before stops working."""
        self.stdout.write(operators.issue_agent_token(self._find(cluster), actor=None))

    def gateway_token(self, cluster: str, **options: Any) -> None:
        """Print a new token for its gateway, and nothing else. From now on only that gateway serves its sessions."""
        self.stdout.write(operators.issue_gateway_token(self._find(cluster), actor=None))

    def remove_gateway(self, cluster: str, **options: Any) -> None:
        """Revoke its gateway's token, and have gShare's own gateway serve its sessions."""
        operators.remove_gateway(self._find(cluster), actor=None)
        self.stdout.write(f"It has no gateway now. {self._find(cluster).way_in}")

    def deregister(self, cluster: str, erase_workspaces: bool, erase_volumes: bool, **options: Any) -> None:
        """Take an empty cluster out of the fleet, revoke its credential, and say what remains there."""
        remains = deregistration.deregister(
            self._find(cluster), erase_workspaces=erase_workspaces, erase_volumes=erase_volumes, actor=None
        )
        self.stdout.write("\n".join(["Deregistered.", *remains.lines]))

    def _find(self, name_or_id: str) -> Cluster:
        return find(Cluster.objects.registered(), name_or_id)

    def _row(self, cluster: Any) -> tuple[object, ...]:
        counts = f"{cluster.node_count}/{cluster.gpu_count}/{cluster.running_count}"
        heartbeat = cluster.reported_at and format_duration(timezone.now() - cluster.reported_at)
        return cluster, cluster.pk, cluster.api_server, cluster.session_domain, counts, heartbeat, cluster.state
