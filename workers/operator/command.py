"""The command line, and the life of the process."""

import base64
import json
import logging
import os
import sys
from functools import partial
from pathlib import Path

from apps.runtimes.kubernetes import kubeconfig
from apps.runtimes.protocol import RuntimeFailure, Unavailable
from workers.common.command_line import Parser, on_termination, start_logging
from workers.operator.cluster import Cluster
from workers.operator.control_plane import ControlPlane
from workers.operator.operator import Operator

logger = logging.getLogger(__name__)

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def build_parser() -> Parser:
    parser = Parser("operator", "Tell gShare of changes in a cluster as they happen.", role="operator")
    parser.add_argument("--kubeconfig", type=Path, help="use this, and not the pod's service account")
    return parser


def main(arguments: list[str]) -> None:
    parser = build_parser()
    flags = parser.parse_args(arguments)
    token = parser.token()

    # Read at each use, because tokens rotate.
    source = partial(kubeconfig_from_file, flags.kubeconfig) if flags.kubeconfig else kubeconfig_of_this_pod
    try:
        source()
    except RuntimeFailure as error:
        parser.error(str(error))

    start_logging()
    operator = Operator(Cluster(flags.cluster_id, source), ControlPlane(flags.url, flags.cluster_id, token))
    on_termination(operator.stop)
    logger.info("Watching %s for gShare at %s.", flags.cluster_id, flags.url)
    sys.exit(0 if operator.run() else 1)


def kubeconfig_from_file(path: Path) -> str:
    return kubeconfig.rebuild(_read(path)).text


def kubeconfig_of_this_pod(folder: Path = _SERVICE_ACCOUNT) -> str:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    if not host:
        raise Unavailable("This is not a Kubernetes pod. Outside a cluster, pass --kubeconfig.")
    cluster = {
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority-data": base64.b64encode(_read(folder / "ca.crt")).decode(),
    }
    document = {
        "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod"}}],
        "clusters": [{"name": "pod", "cluster": cluster}],
        "users": [{"name": "pod", "user": {"token": _read(folder / "token").decode()}}],
    }
    return kubeconfig.rebuild(json.dumps(document)).text


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise Unavailable(f"{path} cannot be read: {error.strerror}.") from error
