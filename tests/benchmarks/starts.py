"""From a request to a JupyterLab that answers its owner: a bare pod, JupyterHub and gShare, by turns on one cluster."""

import time
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from statistics import median

import pytest
import requests

from apps.runtimes.kubernetes import objects
from tests.benchmarks import peer
from tests.support.cluster import cluster_under_test
from tests.support.lab import LabCluster
from tests.support.lab_gateway import by_own_gateway
from tests.support.visiting import visit
from tests.support.waiting import wait_for

ROUNDS = {1: 9, 10: 3}
TARGETS = {1: {"JupyterHub": 0.8, "bare pod": 1.3}, 10: {"JupyterHub": 0.65, "bare pod": 1.15}}


def answers(url, browser=requests, **options):
    with suppress(requests.RequestException):
        response = browser.get(f"{url}api/status", timeout=60, allow_redirects=False, **options)
        return response.status_code == 200 and "kernels" in response.text


class Side:
    def __init__(self):
        self.cluster = cluster_under_test()
        self.kubernetes = self.cluster.client()

    def prepare(self):
        return f"bench{uuid.uuid4().hex[:12]}"

    def wait_for(self, condition):
        return wait_for(condition, timeout=300, interval=self.interval)


class BarePod(Side):
    """Reached by its own address, with no route and no probe."""

    def start(self, name):
        metadata = {"name": name, "namespace": "default"}
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        container = {"name": "lab", "image": self.cluster.image, "env": [{"name": "JUPYTER_TOKEN", "value": name}]}
        pod = {
            "containers": [container | {"volumeMounts": [{"name": "home", "mountPath": "/home/jovyan"}]}],
            "volumes": [{"name": "home", "persistentVolumeClaim": {"claimName": name}}],
            "securityContext": {"fsGroup": 100},
        }
        self.kubernetes.create(objects.CLAIMS, {"metadata": metadata, "spec": claim})
        self.kubernetes.create(objects.PODS, {"metadata": metadata, "spec": pod})
        ip = self.wait_for(lambda: self.kubernetes.find(objects.PODS, name, namespace="default")["status"].get("podIP"))
        self.wait_for(lambda: answers(f"http://{ip}:8888/", params={"token": name}))

    def clear(self, name):
        self.kubernetes.delete(objects.PODS, name, namespace="default")
        self.kubernetes.delete(objects.CLAIMS, name, namespace="default")


class JupyterHub(Side):
    def prepare(self):
        peer.hub("POST", f"/users/{(name := super().prepare())}")
        return name

    def start(self, name):
        peer.hub("POST", f"/users/{name}/server")
        # Its own stream of progress, which is how its page waits.
        assert '"ready": true' in peer.hub("GET", f"/users/{name}/server/progress").text
        self.wait_for(lambda: answers(f"{peer.URL}/user/{name}/", headers=peer.HEADERS))

    def clear(self, name):
        peer.hub("DELETE", f"/users/{name}/server")
        self.kubernetes.delete(objects.CLAIMS, f"claim-{name}", namespace="default")


class Gshare(Side):
    """With a quarter of a card, through the ingress controller and the cluster's gateway."""

    def __init__(self, api):
        super().__init__()
        self.api, self.ids = api, {}
        self.gpu = {"offerings": [offering["id"] for offering in api.results("/offerings")], "share": 0.25}

    def start(self, name):
        self.ids[name] = self.api.post("/sessions", {"name": name, "gpu": self.gpu})["id"]
        settled = f"/sessions/{self.ids[name]}?wait=10"
        wait_for(lambda: self.api.get(settled)["state"] == "running", timeout=300, interval=0)
        self.wait_for(lambda: self._enter(name))

    def clear(self, name):
        self.api.post(f"/sessions/{self.ids[name]}/terminate")

    def _enter(self, name):
        browser = visit(self.api, {"id": self.ids[name]})  # As on the other sides, the page itself is not fetched.
        return answers(browser.base, browser)


def seconds_to_start(side, count):
    names = [side.prepare() for _ in range(count)]
    side.interval = 0.1 if count == 1 else 1  # Asking costs CPU, which ten starts are short of.
    with ThreadPoolExecutor(count) as pool:
        began = time.perf_counter()
        list(pool.map(side.start, names))
        seconds = time.perf_counter() - began
    for name in names:
        side.clear(name)
    pods = partial(side.kubernetes.items, objects.PODS, labels="!gshare.io/gateway")
    wait_for(lambda: not pods(), timeout=180, interval=1, what="the pods to go")
    time.sleep(2)  # For the cluster to finish clearing up.
    return seconds


@pytest.fixture
def api(server):
    with by_own_gateway(LabCluster(1), server) as api:
        yield api


@pytest.fixture
def sides(server, api, tmp_path):
    cluster, cluster_id = cluster_under_test(), api.results("/clusters")[0]["id"]
    # With the operator, as the chart installs it.
    server.env["GSHARE_OPERATOR_TOKEN"] = server.manage("cluster", "operator-token", cluster_id).strip()
    flags = ["--url", server.url, "--cluster-id", cluster_id, "--kubeconfig", cluster.kubeconfig_path]
    server.spawn(*server.command, "operator", *flags)
    api.post("/presets", {"name": "Tiny", "cpus": "0.1", "memory_mib": 1024, "is_default": True})
    [policy] = api.results("/policies?scope=global")
    api.patch(f"/policies/{policy['id']}", {"max_concurrent_sessions": None})
    with peer.running_jupyterhub(tmp_path):
        yield {"bare pod": BarePod(), "JupyterHub": JupyterHub(), "gShare": Gshare(api)}


@pytest.mark.parametrize("count", ROUNDS)
def test_sessions_start_sooner_than_jupyterhubs(sides, count):
    times = defaultdict(list)
    for side in sides.values():
        seconds_to_start(side, 1)  # Warms caches, and makes gShare's namespace.
    for _ in range(ROUNDS[count]):
        for name, side in sides.items():
            times[name].append(seconds_to_start(side, count))

    ratios = {name: median(times["gShare"]) / median(each) for name, each in times.items()}
    for name, each in times.items():
        print(f"\n{count} at once, {name}: {median(each):.1f} s ({min(each):.1f} to {max(each):.1f}),", end="")
        print(f" of which gShare takes {ratios[name]:.2f}", end="")
    assert [name for name, most in TARGETS[count].items() if ratios[name] > most] == []
