"""The command line, and the life of the process."""

import logging
import sys
from functools import partial
from pathlib import Path

from apps.runtimes.protocol import RuntimeFailure
from workers.common.command_line import Parser, on_termination, start_logging
from workers.operator import credentials
from workers.operator.cluster import Cluster
from workers.operator.control_plane import ControlPlane
from workers.operator.operator import Operator

logger = logging.getLogger(__name__)


def build_parser() -> Parser:
    parser = Parser("operator", "Tell gShare of changes in a cluster as they happen.", role="operator")
    parser.add_argument("--kubeconfig", type=Path, help="use this, and not the pod's service account")
    return parser


def main(arguments: list[str]) -> None:
    parser = build_parser()
    flags = parser.parse_args(arguments)
    token = parser.token()

    source = partial(credentials.from_file, flags.kubeconfig) if flags.kubeconfig else credentials.of_this_pod
    try:
        source()
    except RuntimeFailure as error:
        parser.error(str(error))

    start_logging()
    operator = Operator(Cluster(flags.cluster_id, source), ControlPlane(flags.url, flags.cluster_id, token))
    on_termination(operator.stop)
    logger.info("Watching %s for gShare at %s.", flags.cluster_id, flags.url)
    sys.exit(0 if operator.run() else 1)
