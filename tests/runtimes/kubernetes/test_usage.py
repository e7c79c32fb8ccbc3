"""Measuring through an API server that answers as it is told."""

import threading
from concurrent.futures import FIRST_COMPLETED, wait
from datetime import UTC, datetime, timedelta

import pytest

from apps.core import parallel
from apps.runtimes.kubernetes import monitor
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.protocol import NoMonitor, Unavailable, Workload
from apps.runtimes.usage import CardUsage, CpuCounter, GpuUse, HostUse
from tests.runtimes.kubernetes.api_server import Reply, failure, listing
from tests.runtimes.kubernetes.samples import RUN_ID, SPEC, node, ready_pod
from tests.support import exporters
from tests.support.web_server import web_server

pytestmark = pytest.mark.embedded

POD = SPEC.ref.pod
WORKLOAD = Workload(SPEC.ref, "gpu-1", ("GPU-1",))
CARD = CardUsage(70, 2**30, {POD: GpuUse(65, 2**29)}, lists_users=True)
METRICS_API = "GET /apis/metrics.k8s.io/v1beta1/pods"
KUBELET = "GET /api/v1/nodes/gpu-1/proxy/stats/summary"


def runtime_of(server, *, cluster=None, **settings):
    return KubernetesRuntime(ClusterConfig(server.kubeconfig(cluster=cluster), "*.gpu.test", "https", **settings))


def gpu_usage(server, **settings):
    return runtime_of(server, **settings).gpu_usage([WORKLOAD], since=datetime.now(UTC))


def monitor_pod(number, phase="Running"):
    return {
        "metadata": {"name": f"hami-{number}", "namespace": "hami"},
        "spec": {"nodeName": f"gpu-{number}", "containers": [{"ports": [{"name": "metrics", "containerPort": 9394}]}]},
        "status": {"phase": phase},
    }


def scrape(number):
    return f"GET /api/v1/namespaces/hami/pods/http:hami-{number}:9394/proxy/metrics"


def page(number, **options):
    return exporters.hami({f"GPU-{number}": CARD}, **options).encode()


def test_every_monitor_is_scraped_once_and_side_by_side(server):
    server.replies["GET /api/v1/pods"] = listing(*map(monitor_pod, range(12)))
    all_asked = threading.Barrier(12, timeout=20)

    def once_all_are_asked(number):
        def reply(_path):
            all_asked.wait()
            return Reply(200, page(number, names="old" if number % 2 else "new"))

        return reply

    server.replies |= {scrape(number): once_all_are_asked(number) for number in range(12)}

    usage = gpu_usage(server)

    assert (usage.cards, usage.problems) == ({f"GPU-{number}": CARD for number in range(12)}, ())
    assert len(server.requests) == 13


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (failure(403, kind="pods"), "may not get pods/proxy. Bind it"),
        (failure(503, "error trying to reach service"), "error trying to reach service"),
        (Reply(500), "It answered 500."),
        (Reply(200, b"<h1>Hello</h1>"), "It reports no card."),
        (Reply(200, b'HostCoreUtilization{deviceuuid="GPU-2"} high'), "not in Prometheus's text format"),
        (Reply(200, page(2), seconds_before_headers=30), "No answer came in time."),
    ],
)
def test_a_monitor_that_fails_costs_only_its_own_node(server, monkeypatch, reply, problem):
    def wait_from_the_first_answer(scrapes, seconds):
        wait(scrapes, return_when=FIRST_COMPLETED)
        return wait(scrapes, seconds)

    if reply.seconds_before_headers:
        monkeypatch.setattr(monitor, "_ALL_SCRAPES_SECONDS", 0.2)
        monkeypatch.setattr(parallel, "wait", wait_from_the_first_answer)
    pods = listing(monitor_pod(1), monitor_pod(2), monitor_pod(3, "Pending"))
    server.replies |= {"GET /api/v1/pods": pods, scrape(1): Reply(200, page(1)), scrape(2): reply}

    usage = gpu_usage(server)

    assert usage.cards == {"GPU-1": CARD}
    assert "hami-2 on gpu-2. " in usage.problems[0]
    assert problem in usage.problems[0]
    assert usage.problems[1].endswith("hami-3 on gpu-3. Its pod is not running.")


def test_having_no_monitor_is_told_apart_from_a_wrong_address(server):
    server.replies["GET /api/v1/pods"] = listing()
    with pytest.raises(NoMonitor):
        gpu_usage(server)
    with pytest.raises(Unavailable, match="There is no Service hami/monitor") as caught:
        gpu_usage(server, hami_monitor_url="http://monitor.hami.svc:31992")
    assert not isinstance(caught.value, NoMonitor)


@pytest.mark.parametrize("target_port", [9394, "metrics"])
def test_a_service_stands_for_each_of_its_pods(server, target_port):
    spec = {"selector": {"app": "hami"}, "ports": [{"port": 31992, "targetPort": target_port}]}
    server.replies |= {
        "GET /api/v1/namespaces/hami/services/monitor": Reply(200, {"kind": "Service", "spec": spec}),
        "GET /api/v1/namespaces/hami/pods": lambda path: listing(*map(monitor_pod, [1, 2] * ("app%3Dhami" in path))),
        **{scrape(number): Reply(200, page(number)) for number in (1, 2)},
    }
    usage = gpu_usage(server, hami_monitor_url="http://monitor.hami.svc.cluster.local:31992")
    assert usage.cards == {"GPU-1": CARD, "GPU-2": CARD}


def test_an_outside_address_is_asked_directly_and_without_the_clusters_credential(server):
    server.replies["GET /api/v1/nodes"] = listing(node("1"), node("2"), node("cpu", register=""))
    with web_server(lambda path: (200, page(path.strip("/")), {})) as outside:
        assert gpu_usage(server, hami_monitor_url=f"{outside.url}/{{node}}").cards.keys() == {"GPU-1", "GPU-2"}
        assert gpu_usage(server, hami_monitor_url=outside.url).cards.keys() == {"GPU-metrics"}
    assert not any("Authorization" in headers for _, headers in outside.requests)


@pytest.mark.parametrize(("metrics_age", "kubelet_age"), [(10, 0), (None, 10), (300, 10), (300, 300)])
def test_cpu_comes_from_the_metrics_api_or_else_the_kubelet_and_only_if_fresh(server, metrics_age, kubelet_age):
    now, names = datetime.now(UTC), {"namespace": POD.namespace, "name": POD.name}
    if metrics_age:
        containers = [{"name": "session", "usage": {"cpu": "250000000n", "memory": "4Ki"}}]
        timestamp = (now - timedelta(seconds=metrics_age)).isoformat()
        server.replies[METRICS_API] = listing({"metadata": names, "timestamp": timestamp, "containers": containers})
    counted_at = now - timedelta(seconds=kubelet_age)
    cpu = {"time": counted_at.isoformat(), "usageNanoCores": 5e8, "usageCoreNanoSeconds": 9e9}
    pod = {"podRef": names, "containers": [{"name": "session", "cpu": cpu, "memory": {"workingSetBytes": 1}}]}
    server.replies[KUBELET] = Reply(200, {"pods": [{"podRef": names, "containers": None}, pod]})

    usage = runtime_of(server).host_usage([WORKLOAD, WORKLOAD])

    expected = {0: HostUse(4096, 0.25), 10: HostUse(1, 0.5, CpuCounter(9, counted_at)), 300: None}[kubelet_age]
    assert (usage.runs.get(RUN_ID), usage.problems) == (expected, ())
    assert len(server.requests) == (2 if kubelet_age else 1)


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (failure(403, 'User "gshare" cannot get resource "pods/exec"'), "may not get and create pods/exec"),
        (Reply(302, headers={"Location": "wss://127.0.0.1:1/"}), "broke off"),
        (Reply(200, b"Hello"), "answered 200"),
    ],
)
def test_activity_is_unknown_if_the_pod_cannot_be_entered(server, reply, problem):
    pod = f"/api/v1/namespaces/{POD.namespace}/pods/{POD.name}"
    server.replies |= {f"GET {pod}": Reply(200, ready_pod()), f"GET {pod}/exec": reply}

    with pytest.raises(Unavailable, match=problem):
        runtime_of(server, cluster={"tls-server-name": "api.test"}).activity(SPEC.ref, secret="any")

    assert server.requests[-1].authorization == server.requests[0].authorization
