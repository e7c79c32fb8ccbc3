from argparse import ArgumentParser
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from apps.clusters.services import maintenance
from apps.core.management.base import VerbCommand
from apps.core.wording import format_moment
from apps.fleet.management.arguments import find
from apps.fleet.models import Cluster, Node, NodePool
from apps.fleet.services import nodes
from apps.sessions.bookings.services import moves
from apps.sessions.parking.services import self_tests
from apps.sessions.services import pools


def moment(text: str) -> datetime:
    parsed = datetime.fromisoformat(text)
    return parsed if timezone.is_aware(parsed) else timezone.make_aware(parsed)


class Command(VerbCommand):
    help = "List, cordon, drain and delete nodes, and put them in pools."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_verb = self.verbs_of(parser)
        add_verb(self.list).add_argument("--cluster", help="only this cluster's")
        verbs = self.cordon, self.uncordon, self.parking, self.drain, self.assign, self.delete
        parsers = [add_verb(verb) for verb in verbs]
        for each in parsers:
            each.add_argument("node", help="a name or an id")
            each.add_argument("--cluster", help="if several have a node of that name")
        *_, parking, drain, assign, delete = parsers
        parking.add_argument("--test", action="store_true", help="run its self-test again")
        drain.add_argument(
            "--mode", choices=Node.DrainMode.values, default=Node.DrainMode.MOVE, help="what happens to its sessions"
        )
        drain.add_argument("--at", type=moment, help="such as 2030-01-31T18:00; left out, in one minute")
        drain.add_argument("--note", default="", help="shown to the owners")
        assign.add_argument("pool", nargs="?", help="left out, none")
        delete.add_argument("--confirm", action="store_true", help="even if people's files are only there")

    def list(self, **options: Any) -> None:
        """Show every node."""
        self.table(
            ["NAME", "ID", "CLUSTER", "STATE", "POOL", "DRAIN AT", "ALLOCATABLE"],
            [
                [
                    *(node, node.pk, node.cluster, node.state, node.pool),
                    *(node.drain_at and format_moment(node.drain_at), node.resource_summary),
                ]
                for node in self._nodes(options).select_related("cluster", "pool")
            ],
        )

    def cordon(self, **options: Any) -> None:
        """Start nothing new on a node."""
        nodes.cordon(self._node(options), actor=None)
        self._show(options)

    def uncordon(self, **options: Any) -> None:
        """Take sessions again, and call off any drain."""
        nodes.uncordon(self._node(options), actor=None)
        self._show(options)

    def parking(self, test: bool, **options: Any) -> None:
        """Say whether sessions can be parked on a node."""
        if test:
            self_tests.ask_for_test(self._node(options), actor=None)
        node = self._node(options)
        self.stdout.write(node.parking_problem or f"Parking is on for {node}.")

    def drain(self, mode: str, at: datetime | None, note: str, **options: Any) -> None:
        """Tell the owners of its sessions, and move or terminate them at a deadline."""
        maintenance.drain(self._node(options), mode=mode, at=at, note=note, actor=None)
        self._show(options)
        for booking in moves.hit_by_drain_of(self._node(options)):
            self.stdout.write(
                f"The booking “{booking}” of {booking.owner} ({booking.slot}) moves, or else is refunded."
            )

    def assign(self, pool: str | None, **options: Any) -> None:
        """Put a node in a pool."""
        plan = pools.assign(self._node(options), find(NodePool.objects.all(), pool) if pool else None, actor=None)
        self._show(options)
        for consequence in plan.consequences:
            self.stdout.write(str(consequence))

    def delete(self, confirm: bool, **options: Any) -> None:
        """Delete an offline node, vouching that it is off."""
        maintenance.delete_node(self._node(options), confirm=confirm, actor=None)
        self.stdout.write("Deleted.")

    def _nodes(self, options: dict[str, Any]) -> QuerySet[Node]:
        rows = Node.objects.filter(deleted=False)
        return (
            rows.filter(cluster=find(Cluster.objects.registered(), options["cluster"])) if options["cluster"] else rows
        )

    def _node(self, options: dict[str, Any]) -> Node:
        return find(self._nodes(options), options["node"])

    def _show(self, options: dict[str, Any]) -> None:
        node = self._node(options)
        drain = f", to be drained at {format_moment(node.drain_at)}" if node.drain_at else ""
        self.stdout.write(f"{node} is {node.state}, in {f'pool {node.pool}' if node.pool else 'no pool'}{drain}.")
