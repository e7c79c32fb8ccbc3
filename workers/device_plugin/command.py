"""The command line, and the life of the process."""

import argparse
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path

from workers.agent.control_plane import ControlPlane
from workers.common.command_line import Parser, on_termination, start_logging
from workers.device_plugin import config, exporter, kubelet_api
from workers.device_plugin.exporter import Exporter
from workers.device_plugin.inventory import Inventory
from workers.device_plugin.plugin import Pace, Plugin, Reporter

logger = logging.getLogger(__name__)

_PATHS = [
    ("--config", "/etc/pcidp/config.json", "the resourceList file"),
    ("--kubelet-dir", "/var/lib/kubelet", "where the kubelet's device-plugins and pod-resources folders are"),
    ("--exporter-socket", exporter.SOCKET, "AMD's exporter"),
    ("--state-dir", "/var/lib/gshare-device-plugin", "where the last known health is kept"),
    ("--sysfs", "/sys", "where NICs are looked for"),
    ("--host-dev", "/dev", "the node's device files, as its container runtime finds them"),
]
_POLL_SECONDS = (0.1, 3600)


class _Parser(Parser):
    def add_setting(self, flag: str, variable: str, parse: Callable[[str], object], meaning: str) -> None:
        """None is required: the plugin works without gShare."""
        self.add_argument(flag, type=parse, default=os.environ.get(variable) or None, help=f"{meaning}, or {variable}")


def main(arguments: list[str]) -> None:
    parser = build_parser()
    flags = parser.parse_args(arguments)
    start_logging()
    try:
        resources = config.read(flags.config)
    except config.BadConfig as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    if not (flags.sysfs / "bus").is_dir():
        parser.error(f"{flags.sysfs} is not a sysfs tree")
    inventory = Inventory(resources, flags.sysfs, Exporter(flags.exporter_socket, flags.state_dir / "unhealthy"))
    if flags.check:
        sys.stdout.write(_selection(inventory))
        return
    if not os.access(folder := flags.kubelet_dir / kubelet_api.PLUGIN_FOLDER, os.W_OK):
        parser.error(f"{folder} cannot be written to: mount the kubelet's, and run as root")

    pace = Pace(poll_seconds=flags.poll_seconds)
    reporter = _reporter(parser, flags, inventory, pace)
    plugin = Plugin(inventory, reporter, kubelet_dir=flags.kubelet_dir, host_dev=flags.host_dev.absolute(), pace=pace)
    on_termination(plugin.stop)
    audience = f"the kubelet, and reporting to {flags.url}" if reporter else "the kubelet"
    logger.info("Offering %s to %s.", ", ".join(resource.name for resource in resources), audience)
    sys.exit(0 if plugin.run() else 1)


def build_parser() -> Parser:
    description = "Offer this node's healthy NICs to the kubelet and, if given its address, tell gShare how they are."
    parser = _Parser("device-plugin", description, role="agent")
    parser.add_setting("--node", "GSHARE_NODE_NAME", str, "this node's name in Kubernetes")
    for flag, default, meaning in _PATHS:
        parser.add_argument(flag, type=Path, default=default, metavar="PATH", help=f"{meaning} (%(default)s)")
    meaning = "how often to read sysfs and ask the exporter (%(default)s)"
    parser.add_argument("--poll-seconds", type=_poll_seconds, default=Pace.poll_seconds, metavar="N", help=meaning)
    parser.add_argument("--check", action="store_true", help="list the NICs that the file selects here, and exit")
    return parser


def _reporter(parser: Parser, flags: argparse.Namespace, inventory: Inventory, pace: Pace) -> Reporter | None:
    if not (flags.url or flags.cluster_id):
        return None
    if not (flags.url and flags.cluster_id and flags.node):
        parser.error("to report to gShare, give all of --url, --cluster-id and --node")
    control_plane = ControlPlane(flags.url, flags.cluster_id, parser.token())
    return Reporter(flags.node, control_plane, inventory, kubelet_dir=flags.kubelet_dir, pace=pace)


def _selection(inventory: Inventory) -> str:
    devices, lines = inventory.discover().values(), []
    for resource in inventory.resources:
        addresses = [device.nic.address for device in devices if device.resource == resource.name]
        checked = "checked" if resource.asks_exporter else "not checked"
        lines.append(f"{resource.name} ({checked} by the exporter): {', '.join(addresses) or 'none'}\n")
    return "".join(lines)


def _poll_seconds(text: str) -> float:
    shortest, longest = _POLL_SECONDS
    try:
        if shortest <= float(text) <= longest:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"it must be from {shortest} to {longest}")
