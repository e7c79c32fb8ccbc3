"""Where the operator's kubeconfig comes from. It is read at each use, because tokens rotate."""

import base64
import json
import os
from pathlib import Path

from apps.runtimes.kubernetes import kubeconfig
from apps.runtimes.protocol import Unavailable

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def from_file(path: Path) -> str:
    return kubeconfig.rebuild(_read(path)).text


def of_this_pod(folder: Path = _SERVICE_ACCOUNT) -> str:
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
