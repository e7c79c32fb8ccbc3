from argparse import ArgumentParser
from typing import Any

from django.db.models import QuerySet

from apps.core.management.base import VerbCommand
from apps.core.wording import format_moment
from apps.fleet.management.arguments import find
from apps.fleet.models import Cluster, Node
from apps.health.models import DeviceHealth
from apps.health.services import fencing
from apps.health.standing import State, standing_of


class Command(VerbCommand):
    help = "Show the health of GPUs and NICs, fence them, and return them to service."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_verb = self.verbs_of(parser)
        listing, *about_one = [add_verb(verb) for verb in (self.list, self.history, self.fence, self.unfence)]
        for each in (listing, *about_one):
            each.add_argument("--cluster", help="only this cluster's devices")
            each.add_argument("--node", help="only this node's devices")
        for each in about_one:
            each.add_argument("device", help="an id, a card's UUID, or a PCI address with --node")
        listing.add_argument("--troubled", action="store_true", help="leave out the healthy ones")
        about_one[1].add_argument("--note", default="", help="for other admins")

    def list(self, troubled: bool, **options: Any) -> None:
        """Show every device."""
        devices = self._devices(options).order_by("node__name", "kind", "card__index", "name")
        standings = {device: standing_of(device) for device in devices}
        self.table(
            ["NODE", "DEVICE", "ID", "RESOURCE", "STATE", "WHY"],
            [
                [device.node, device.label, device.pk, device.resource, standing.state, standing.explanation]
                for device, standing in standings.items()
                if not (troubled and standing.state == State.HEALTHY)
            ],
        )

    def history(self, **options: Any) -> None:
        """Show what has happened to a device, oldest first."""
        events = self._device(options).history.order_by("pk")
        rows = [[format_moment(event.at), event.source, event.count, event.message] for event in events]
        self.table(["AT", "SOURCE", "TIMES", "WHAT"], rows)

    def fence(self, note: str, **options: Any) -> None:
        """Start nothing new on a device until it is unfenced."""
        fencing.fence(self._device(options), note=note, actor=None)
        self._show(options)

    def unfence(self, **options: Any) -> None:
        """Return a device to service, and lift a cordon that gShare made for it."""
        fencing.return_to_service(self._device(options), actor=None)
        self._show(options)

    def _devices(self, options: dict[str, Any]) -> QuerySet[DeviceHealth]:
        nodes = Node.objects.filter(deleted=False)
        if options["cluster"]:
            nodes = nodes.filter(cluster=find(Cluster.objects.registered(), options["cluster"]))
        if options["node"]:
            nodes = nodes.filter(pk=find(nodes, options["node"]).pk)
        return DeviceHealth.objects.with_standing().filter(node__in=nodes)

    def _device(self, options: dict[str, Any]) -> DeviceHealth:
        return find(self._devices(options), options["device"])

    def _show(self, options: dict[str, Any]) -> None:
        device = self._device(options)
        self.stdout.write(f"{device}: {standing_of(device).state.label.lower()}. {device.node} is {device.node.state}.")
