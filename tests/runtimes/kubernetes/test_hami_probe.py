"""A HAMi that lists its cards, and is broken all the same."""

import json

import pytest

from apps.runtimes.kubernetes import hami_probe, kubeconfig
from apps.runtimes.kubernetes.client import Client
from apps.runtimes.kubernetes.inventory import node_reports
from apps.runtimes.protocol import Verdict, Withheld
from tests.runtimes.kubernetes.api_server import listing
from tests.runtimes.kubernetes.probe_replies import HEALTHY, LEASES, NODES, PODS
from tests.runtimes.kubernetes.samples import A10, CONFIG, lease, node, pod, ready_pod

pytestmark = pytest.mark.embedded


def gpu_node(name="gpu-1", *, capacity=20, allocatable=20, labels=None, **card):
    cards = [A10 | card, A10 | card | {"id": "GPU-b", "index": 1}]
    made = node(name, register=json.dumps(cards), slots=str(allocatable), labels=labels)
    made["status"]["capacity"] = {"nvidia.com/gpu": str(capacity)}
    return made


def cards_of(one_node):
    return node_reports([one_node], [], {})[0].devices


@pytest.fixture
def examine(server):
    def examine(*nodes, replies=()):
        server.replies |= HEALTHY | {NODES: listing(*nodes)} | dict(replies)
        return hami_probe.examine(Client(kubeconfig.read(server.kubeconfig())), CONFIG)

    return examine


@pytest.mark.parametrize(
    ("fault", "advice"),
    [({"allocatable": 0}, "device plugin is down"), ({"capacity": 2, "allocatable": 2}, "another device plugin")],
)
def test_a_node_whose_plugin_is_not_hamis_offers_no_card_and_fails_a_cluster_with_no_other(examine, fault, advice):
    broken = gpu_node("broken", **fault)

    alone, among_others = examine(broken), examine(broken, gpu_node())

    assert (alone[0], among_others[0]) == (Verdict.FAILED, Verdict.WARNING)
    assert advice in alone[1]
    assert "on broken" in among_others[1]
    assert {(card.healthy, card.withheld) for card in cards_of(broken)} == {(False, Withheld.PLUGIN_DOWN)}


def test_a_failed_card_is_not_taken_for_another_plugin(examine):
    assert examine(gpu_node(allocatable=10))[0] is Verdict.OK


@pytest.mark.parametrize(
    ("replies", "verdict"),
    [
        ({LEASES: listing()}, Verdict.FAILED),
        ({LEASES: listing(lease("2020-01-01T00:00:00Z")), PODS: listing(pod())}, Verdict.FAILED),
        ({LEASES: listing(), PODS: listing(ready_pod())}, Verdict.OK),
        ({}, Verdict.OK),
    ],
    ids=["none", "dead", "a release with no lease", "a pod with other labels"],
)
def test_it_needs_a_scheduler(examine, replies, verdict):
    found, message = examine(gpu_node(), replies=replies)

    assert (found, "scheduler is not running" in message) == (verdict, verdict is Verdict.FAILED)


def test_every_trouble_is_named_at_once(examine):
    verdict, message = examine(gpu_node("a", devmem=41450), gpu_node("b", devcore=200), gpu_node("c", mode="mps"))

    assert verdict is Verdict.WARNING
    assert all(part in message for part in ("cards have on a.", "as 100 on b,", "is mps on c,"))


@pytest.mark.parametrize(
    ("model", "real_mib"),
    [
        ("NVIDIA H100 80GB HBM3", 81559),
        ("NVIDIA A100-SXM4-40GB", 40960),
        ("NVIDIA-Tesla T4", 15360),
        ("NVIDIA L40S", 46068),
        ("NVIDIA H100 NVL", 95830),
        ("NVIDIA H200 NVL", 143771),
    ],
)
def test_scaled_memory_is_not_offered_and_real_memory_is_offered_whole(model, real_mib):
    assert cards_of(gpu_node(type=model, devmem=real_mib))[0].memory_mib == real_mib
    assert cards_of(gpu_node(type=model, devmem=int(real_mib * 1.8)))[0].memory_mib == pytest.approx(real_mib, rel=0.07)


def test_feature_discovery_gives_the_size_of_any_model():
    scaled = gpu_node(type="NVIDIA Z1", devmem=90000, labels={"nvidia.com/gpu.memory": "50000"})

    assert cards_of(scaled)[0].memory_mib == 50000
