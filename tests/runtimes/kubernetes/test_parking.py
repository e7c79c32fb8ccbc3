"""A HAMi that is scaled for parking, and clusters that cannot park."""

import json

import pytest

from apps.runtimes.kubernetes import manifests, parking_probe
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.inventory import node_reports
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.parking import orders
from apps.runtimes.parking.protocol import NodeSupport
from apps.runtimes.protocol import Rejected, Unavailable, Verdict
from tests.runtimes.kubernetes.api_server import Reply, failure, listing
from tests.runtimes.kubernetes.probe_replies import HEALTHY, NODES, REVIEW, review
from tests.runtimes.kubernetes.samples import A10, CONFIG, SPEC, node, ready_pod

pytestmark = pytest.mark.embedded

POD = f"/api/v1/namespaces/{SPEC.ref.pod.namespace}/pods/{SPEC.ref.pod.name}"


def scaled(name="gpu-1", *, memory=4, cores=4, driver="580.95.05", kubelet="v1.34.1", **card):
    register = [A10 | {"devmem": int(23028 * memory), "devcore": 100 * cores} | card]
    made = node(name, register=json.dumps(register), labels={"nvidia.com/cuda.driver-version.full": driver})
    made["status"]["nodeInfo"] = {"kubeletVersion": kubelet, "bootID": "b00t"}
    return made


@pytest.fixture
def runtime(server):
    return KubernetesRuntime(ClusterConfig(server.kubeconfig()))


@pytest.mark.parametrize(
    ("one_node", "scale"),
    [(scaled(), 4), (scaled(type="NVIDIA Z1"), 4), (scaled(memory=1), 1), (scaled(memory=1, cores=1), 1)],
    ids=["both", "an unknown model", "only cores", "neither"],
)
def test_a_card_is_sold_at_its_real_size(one_node, scale):
    [card] = node_reports([one_node], [], {})[0].devices

    assert (card.memory_mib, card.foreign_cores_percent, parking_probe.support(one_node).scale) == (23028, 0, scale)


def test_without_a_label_a_restart_counts_as_another_driver():
    assert parking_probe.support(scaled()) == NodeSupport("580.95.05", scale=4)
    assert parking_probe.support(scaled(driver="")) == NodeSupport("boot b00t", scale=4)


@pytest.mark.parametrize(
    ("nodes", "verdict", "words"),
    [
        ([scaled()], Verdict.OK, "1 node(s) are set up"),
        ([scaled(memory=1, cores=1)], Verdict.OK, "No session is parked on gpu-1. HAMi has no room"),
        ([scaled(), scaled("old", driver="570.86.10")], Verdict.WARNING, "on old. Parking takes NVIDIA's driver 580"),
        ([scaled(kubelet="v1.33.4+k3s1")], Verdict.WARNING, "Kubernetes 1.34"),
    ],
)
def test_the_probe_says_where_nothing_is_parked_and_why(server, runtime, nodes, verdict, words):
    server.replies |= HEALTHY | {NODES: listing(*nodes)}

    checks = {check.name: check for check in runtime.probe().checks}

    assert (checks["HAMi"].verdict, checks["Parking"].verdict) == (Verdict.OK, verdict)
    assert words in checks["Parking"].message


def test_the_probe_names_the_right_that_a_scaled_cluster_lacks(server, runtime):
    server.replies |= HEALTHY | {NODES: listing(scaled()), REVIEW: review(allowed=False)}

    [check] = (each for each in runtime.probe().checks if each.name == "Parking")

    assert (check.verdict, "patch pods/resize" in check.message) == (Verdict.WARNING, True)


@pytest.mark.parametrize(
    ("reply", "error", "words"),
    [
        (failure(403, 'User "gshare" cannot patch resource "pods/resize"'), Rejected, "may not patch pods/resize"),
        (failure(403, "exceeded quota: team"), Rejected, "exceeded quota"),
        (failure(404, "the server could not find the requested resource"), Rejected, "does not let"),
        (failure(500), Unavailable, "500"),
    ],
)
def test_only_a_refusal_of_a_new_limit_is_final(server, runtime, reply, error, words):
    pod = ready_pod() | {"spec": manifests.pod(SPEC, CONFIG)["spec"]}
    server.replies |= {f"GET {POD}": Reply(200, pod), f"PATCH {POD}/resize": reply}

    with pytest.raises(error, match=words):
        runtime.parking.set_memory_limit(SPEC.ref, 99_999)
    assert runtime.parking.status(SPEC.ref).reason == orders.NO_HELPER
