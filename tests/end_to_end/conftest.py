import pytest

from apps.runtimes.kubernetes import objects
from tests.support.cluster import cluster_under_test
from tests.support.lab import LabCluster
from tests.support.researcher import Researcher


@pytest.fixture
def cluster():
    return cluster_under_test()


@pytest.fixture
def api(cluster, server):
    """The first admin's, on a server that has only the cluster to run sessions on."""
    server.env |= {"GSHARE_LOCAL_RUNTIME": "off", "GSHARE_DEFAULT_IMAGE": cluster.image}
    server.start()
    server.manage("register_cluster", "under-test", cluster.kubeconfig_path)
    api = server.api()
    yield api
    for group in api.results("/groups"):
        cluster.client().delete(objects.NAMESPACES, group["namespace"])


@pytest.fixture
def lab():
    lab = LabCluster(1)
    yield lab
    lab.kubectl("delete", "pods", "-n", "default", "--all", "--force")
    lab.kubectl("uncordon", "node1", "node2")


@pytest.fixture
def lab_api(lab, server):
    server.env |= {
        "GSHARE_LOCAL_RUNTIME": "off",
        "GSHARE_DEFAULT_IMAGE": cluster_under_test().image,
        "GSHARE_NODE_STALE_SECONDS": "30",
        "GSHARE_UNSCHEDULABLE_SECONDS": "5",
    }
    server.start()
    lab.register_with(server)
    api = server.api()
    api.patch(f"/presets/{api.results('/presets')[0]['id']}", {"cpus": "0.1", "memory_mib": 512})
    yield api
    used_both = any(each["name"] == "lab2" for each in api.results("/clusters"))
    for cluster in [lab, LabCluster(2)] if used_both else [lab]:
        for group in api.results("/groups"):
            cluster.kubectl("delete", "pods", "-n", group["namespace"], "--all", "--force")
            cluster.kubectl("delete", "namespace", group["namespace"], "--ignore-not-found", "--wait=false")


@pytest.fixture
def admin(server):
    cluster = cluster_under_test()
    server.env |= {"GSHARE_LOCAL_RUNTIME": "off", "GSHARE_DEFAULT_IMAGE": cluster.image}
    api = server.start().api()
    api.post("/clusters", {"name": "under-test", "kubeconfig": cluster.kubeconfig_path.read_text()})
    yield api
    for group in api.results("/groups"):
        cluster.client().delete(objects.NAMESPACES, group["namespace"])


@pytest.fixture
def arrive(server, admin, tmp_path):
    """Enrol a member of one group with 10 credits, and set their computer up."""
    group = admin.post("/groups", {"name": "Vision"})

    def arrive(name):
        user = admin.post("/users", {"email": f"{name}@example.org"})
        admin.post("/memberships", {"user": user["id"], "group": group["id"]})
        [wallet] = admin.results(f"/wallets?owner={user['id']}")
        admin.post(f"/wallets/{wallet['id']}/grant", {"amount": "10"})
        return Researcher.signed_in(tmp_path / name, server, server.api(user["email"]))

    return arrive
