"""The command line, and the life of the process."""

import argparse
import logging
import re
import sys
from pathlib import Path

from workers.agent import cgroups
from workers.agent.agent import Agent
from workers.agent.cards import Cards
from workers.agent.control_plane import ControlPlane
from workers.agent.sampler import Sampler
from workers.common.command_line import Parser, on_termination, start_logging

logger = logging.getLogger(__name__)


def build_parser() -> Parser:
    parser = Parser("agent", "Tell gShare what this node's sessions use, and how its cards are.", role="agent")
    parser.add_setting("--node", "GSHARE_NODE_NAME", _node_name, "this node's name in Kubernetes")
    parser.add_argument("--cgroup-root", type=Path, default="/sys/fs/cgroup", help="the node's cgroup tree")
    parser.add_argument("--proc", type=Path, default="/proc", help="the node's processes")
    return parser


def main(arguments: list[str]) -> None:
    parser = build_parser()
    flags = parser.parse_args(arguments)
    token = parser.token()
    tree = cgroups.mounted_at(flags.cgroup_root)
    if tree is None:
        parser.error(f"{flags.cgroup_root} is no cgroup tree: mount the node's /sys/fs/cgroup, and pass --cgroup-root")

    start_logging()
    agent = Agent(flags.node, ControlPlane(flags.url, flags.cluster_id, token), Sampler(tree), Cards(flags.proc))
    on_termination(agent.stop)
    logger.info("Watching %s, with cgroups v%d, for gShare at %s.", flags.node, tree.version, flags.url)
    sys.exit(0 if agent.run() else 1)


def _node_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,252}", text):
        raise argparse.ArgumentTypeError("it must be the name that `kubectl get nodes` shows")
    return text
