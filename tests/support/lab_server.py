"""A gShare that the lab's pods can call."""

from contextlib import contextmanager

from apps.runtimes.kubernetes import objects
from tests.support.cluster import cluster_under_test

HOST = "10.71.0.1"  # The first cluster's API server, and this process as its pods see it.


def start_for_pods(server):
    cluster, server.url = cluster_under_test(), f"http://{HOST}:{server.port}"
    server.env |= {
        "GSHARE_LOCAL_RUNTIME": "off",
        "GSHARE_DEFAULT_IMAGE": cluster.image,
        "GSHARE_PUBLIC_URL": server.url,
        "GSHARE_SESSION_DOMAIN": f"*.site.lab1.test:{server.port}",
    }
    server.spawn(*server.command, "up", "--host", HOST, "--port", str(server.port))
    server.wait_until_ready()


@contextmanager
def serving_pods_of(lab, server, **settings):
    """Start the server, register the cluster, and yield the admin's API."""
    start_for_pods(server)
    api = server.api()
    api.post("/clusters", {"name": lab.name, "kubeconfig": lab.kubeconfig.read_text(), **settings})
    yield api
    for group in api.results("/groups"):
        cluster_under_test().client().delete(objects.NAMESPACES, group["namespace"])
