"""The stand-in for HAMi, against examples worked out from HAMi's source."""

import json

import pytest

from apps.runtimes.kubernetes import objects
from tests.kubelab.hami import fitting, node_lock, plugin
from tests.support import lab_hami
from tests.support.cluster import cluster_under_test, unique_name
from tests.support.lab import LabCluster
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

FIRST, SECOND = (plugin.card_uuid(1, "node1", index) for index in range(2))


def node(cordon="", **switches):
    switches = plugin.Switches(**switches)
    cards = plugin.cards(1, "node1", switches)
    return {
        "metadata": {"name": "node1", "annotations": {fitting.REGISTER: json.dumps(cards), fitting.CORDON: cordon}},
        "status": {"allocatable": {fitting.SLOTS: str(plugin.slots(cards, switches))}},
    }


def pod(name="one", *, on=FIRST, gpu=1, **limits):
    limits = {f"nvidia.com/{key}": str(value) for key, value in {"gpu": gpu, **limits}.items()}
    container = {"name": "main", "image": "kubelab.test/busybox:1", "resources": {"limits": limits}}
    return {
        "metadata": {"name": name, "annotations": {"nvidia.com/use-gpuuuid": on}},
        "spec": {"schedulerName": "hami-scheduler", "containers": [container]},
    }


def holding(memory, cores, phase="Running", **metadata):
    notes = {fitting.NODE: "node1", fitting.ALLOCATED: f";{FIRST},NVIDIA,{memory},{cores}:;"}
    return {"metadata": {"annotations": notes, **metadata}, "status": {"phase": phase}}


@pytest.mark.parametrize(
    ("asking", "where", "others", "objection"),
    [
        (pod(gpumem=961), node(), [holding(40000, 0)], "CardInsufficientMemory"),
        (pod(), node(), [holding(1, 0, deletionTimestamp="2030-01-01T00:00:00Z")], "CardInsufficientMemory"),
        (pod(gpumem=1, gpucores=26), node(), [holding(1, 75)], "CardInsufficientCore"),
        (pod(gpumem=1), node(), [holding(1, 1)] * 10, "CardTimeSlicingExhausted"),
        (pod(gpumem=1, gpucores=100), node(), [holding(1, 0)], "ExclusiveDeviceAllocateConflict"),
        (pod(gpumem=1), node(), [holding(1, 100)], "CardComputeUnitsExhausted"),
        (pod(), node(unhealthy=[0]), [], "CardNotHealth"),
        (pod(), node(cordon=f" {FIRST}"), [], "CardCordoned"),
        (pod(), node(vanished=[0]), [], "1/1 CardUuidMismatch"),
        (pod(gpu=2), node(), [], "AllocatedCardsInsufficientRequest"),
        (pod(gpu=3), node(), [], "NodeInsufficientDevice"),
        (pod(), node(plugin="dead"), [], "node unregistered"),
    ],
)
def test_a_pod_that_does_not_fit_is_refused_in_hamis_words(asking, where, others, objection):
    with pytest.raises(fitting.Unfit, match=objection):
        fitting.fit(asking, where, others)


@pytest.mark.parametrize(
    ("asking", "where", "others", "allocated"),
    [
        (pod(gpumem=960, gpucores=25), node(), [holding(40000, 75)], f"{FIRST},NVIDIA,960,25:;"),
        (pod(gpumem="4k"), node(), [holding(40960, 100, "Failed")], f"{FIRST},NVIDIA,4000,0:;"),
        (pod(on="", gpumem=1), node(), [holding(1, 1)], f"{SECOND},NVIDIA,1,0:;"),
        (pod(), node(memory_scaling=1.5), [], f"{FIRST},NVIDIA,61440,0:;"),
        (pod(gpumem=1, gpucores=100), node(core_scaling=2), [holding(1, 100)], f"{FIRST},NVIDIA,1,100:;"),
    ],
)
def test_a_pod_that_fits_is_given_what_it_asked_for(asking, where, others, allocated):
    assert fitting.fit(asking, where, others) == allocated


@pytest.mark.cluster
def test_a_pod_holds_its_nodes_lock_until_the_plugin_has_served_it():
    lab, kubernetes, namespace = LabCluster(1), cluster_under_test().client(), unique_name()

    def create(name):
        manifest = pod(name, gpumem=1024, gpucores=10)
        manifest["metadata"]["namespace"] = namespace
        kubernetes.create(objects.PODS, manifest)

    def found(name):
        return kubernetes.find(objects.PODS, name, namespace=namespace)

    kubernetes.create(objects.NAMESPACES, {"metadata": {"name": namespace}})
    wait_for(lambda: lab.kubectl("get", "serviceaccounts", "-n", namespace), what="the default account")
    try:
        with lab_hami.faulty(lab, "node1", plugin="foreign"):
            create("first")
            wait_for(lambda: found("first")["spec"].get("nodeName"), what="the first to be bound")
            create("second")
            refusal = wait_for(lambda: objects.condition(found("second"), "PodScheduled"), what="a refusal")
            assert (refusal["reason"], "node lock contention" in refusal["message"]) == ("SchedulerError", True)
        wait_for(lambda: objects.annotation(found("second"), plugin.BIND_PHASE) == "success", what="its turn")
        assert objects.annotation(found("second"), fitting.ALLOCATED) == f"{FIRST},NVIDIA,1024,10:;"
        wait_for(lambda: not node_lock.holder(kubernetes.find(objects.NODES, "node1")), what="the lock to be free")
    finally:
        lab.kubectl("delete", "pods", "-n", namespace, "--all", "--force")
        kubernetes.delete(objects.NAMESPACES, namespace)
