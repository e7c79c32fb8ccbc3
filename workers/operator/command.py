"""The command line, and the life of the process."""

import argparse
import logging
import os
import re
import signal
import sys
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from apps.runtimes.protocol import RuntimeFailure
from workers.operator import credentials
from workers.operator.cluster import Cluster
from workers.operator.control_plane import ControlPlane
from workers.operator.operator import Operator

logger = logging.getLogger(__name__)

_TOKEN_VARIABLE = "GSHARE_OPERATOR_TOKEN"  # noqa: S105


def main(arguments: list[str]) -> None:
    parser = _parser()
    flags = parser.parse_args(arguments)
    token = os.environ.get(_TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]+", token):
        parser.error(f"set {_TOKEN_VARIABLE} to what `gshare cluster operator-token NAME` printed")

    source = partial(credentials.from_file, flags.kubeconfig) if flags.kubeconfig else credentials.of_this_pod
    try:
        source()
    except RuntimeFailure as error:
        parser.error(str(error))

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    operator = Operator(Cluster(flags.cluster_id, source), ControlPlane(flags.url, flags.cluster_id, token))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: operator.stop())
    logger.info("Watching %s for gShare at %s.", flags.cluster_id, flags.url)
    sys.exit(0 if operator.run() else 1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gshare operator",
        description="Tell gShare of changes in a cluster as they happen.",
        epilog=f"The token comes only from {_TOKEN_VARIABLE}, because anyone on a machine can read a command line.",
    )
    for flag, variable, parse, meaning in [
        ("--url", "GSHARE_URL", _url, "gShare's address"),
        ("--cluster-id", "GSHARE_CLUSTER_ID", _cluster_id, "this cluster's clu_ id"),
    ]:
        default = os.environ.get(variable) or None
        parser.add_argument(flag, type=parse, default=default, required=not default, help=f"{meaning}, or {variable}")
    parser.add_argument("--kubeconfig", type=Path, help="use this, and not the pod's service account")
    return parser


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"[@?#\s]", text):
        raise argparse.ArgumentTypeError("it must look like https://gshare.example.org")
    return text.rstrip("/")


def _cluster_id(text: str) -> str:
    if not re.fullmatch(r"clu_[0-9A-Z]{26}", text):
        raise argparse.ArgumentTypeError("it must be the clu_ id that gShare's list of clusters shows")
    return text
