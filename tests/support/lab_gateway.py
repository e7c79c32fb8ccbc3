"""The two ways from a browser to a pod in the lab, each with the credential that `attach_cluster` makes."""

import json
import sysconfig
from contextlib import contextmanager

from tests.support.cluster import cluster_under_test
from tests.support.lab_server import start_for_pods
from tests.support.server import CHECKOUT
from tests.support.visiting import Browser
from tests.support.waiting import wait_for

_NAMESPACES = ("gshare", "gshare-gateway")
_IN_ITS_NAMESPACE = ("-n", "gshare-gateway")


@contextmanager
def by_port_forwarding(lab, server):
    """Start the server, attach the cluster with no program in it, and yield the admin's API."""
    server.env |= {"GSHARE_LOCAL_RUNTIME": "off", "GSHARE_DEFAULT_IMAGE": cluster_under_test().image}
    with _attached(lab, server.start()) as api:
        yield api


@contextmanager
def by_own_gateway(lab, server):
    """The same, with a gateway in the cluster behind Traefik."""
    cluster = cluster_under_test()
    start_for_pods(server)
    flags = [f"--session-domain={cluster.session_domain}", "--session-scheme=http", "--ingress-class=traefik"]
    with _attached(lab, server, "--gateway", f"--image={cluster.image}", *flags) as api:
        _run_this_checkout(lab)
        anywhere = f"http://{cluster.session_domain.replace('*', 'ses-0')}/"
        wait_for(lambda: Browser().get(anywhere).status_code == 401, interval=0.5, what="Traefik to find the gateway")
        try:
            yield api
        finally:
            print(lab.kubectl("logs", *_IN_ITS_NAMESPACE, "-l", "gshare.io/gateway", "--tail=50", check=False))


@contextmanager
def _attached(lab, server, *flags):
    lab.kubectl("wait", "--for=delete", "--timeout=120s", "namespaces", *_NAMESPACES)  # An earlier test's.
    api = server.api()
    try:
        server.manage("attach_cluster", lab.name, lab.kubeconfig, "--no-operator", "--wait=0", *flags)
        yield api
    finally:
        namespaces = [*_NAMESPACES, *(group["namespace"] for group in api.results("/groups"))]
        lab.kubectl("delete", "--ignore-not-found", "clusterroles,clusterrolebindings", "gshare")
        lab.kubectl("delete", "--ignore-not-found", "--wait=false", "namespaces", *namespaces)
        lab.kubectl("delete", "pods", *_IN_ITS_NAMESPACE, "--all", "--force")


def _run_this_checkout(lab):
    """Building gShare's image takes minutes, so the session image's Python runs the code from the node's disk."""
    folders = {"code": str(CHECKOUT), "packages": sysconfig.get_path("purelib")}
    container = {
        "name": "gateway",
        "command": ["python3", "/code/manage.py"],
        "env": [{"name": "PYTHONPATH", "value": "/packages"}],
        "volumeMounts": [{"name": name, "mountPath": f"/{name}", "readOnly": True} for name in folders],
    }
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path in folders.items()]
    patch = {"spec": {"template": {"spec": {"containers": [container], "volumes": volumes}}}}
    lab.kubectl("label", "namespace", "gshare-gateway", "pod-security.kubernetes.io/enforce-")
    lab.kubectl("patch", *_IN_ITS_NAMESPACE, "deployment/gshare-gateway", "-p", json.dumps(patch))

    def are_ready():
        status = lab.get("deployment", *_IN_ITS_NAMESPACE, "gshare-gateway")["status"]
        return status.get("updatedReplicas") == status.get("readyReplicas") == 2

    wait_for(are_ready, timeout=180, interval=1, what=lambda: lab.kubectl("describe", "pods", *_IN_ITS_NAMESPACE))
