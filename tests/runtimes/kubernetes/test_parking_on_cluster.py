"""Parking in real restricted pods, with a real kubelet's resizing, on the stand-ins for the driver and for HAMi."""

from dataclasses import replace

import pytest

from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.parking import SELF_TEST_NAMESPACE
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.parking import orders
from apps.runtimes.parking.protocol import SELF_TEST_MIB, SelfTest, Stage
from apps.runtimes.protocol import GpuGrant, Phase, Rejected, Workload
from tests.gpu.driver import ON_CARD
from tests.runtimes.contract import new_job
from tests.runtimes.parking_cases import Cell, park, restore, self_test
from tests.support import jupyter, lab_parking, relays
from tests.support.lab import LabCluster
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.embedded]


@pytest.fixture(scope="module")
def runtime(cluster):
    with lab_parking.set_up(LabCluster(1)) as monitor_url:
        yield KubernetesRuntime(replace(cluster.config(), hami_monitor_url=monitor_url, owner="parking"))


@pytest.fixture(scope="module")
def node(runtime):
    return next(node for node in runtime.observe().nodes if node.name == "node1")


def ready(runtime, spec):
    def status():
        found = runtime.inspect(spec.ref)
        assert not found.is_over, found.reason
        return found.phase is Phase.READY and found

    return wait_for(status, timeout=180, what=lambda: runtime.inspect(spec.ref).reason)


def test_a_kernel_is_parked_while_another_pod_has_its_whole_card(runtime, cluster, admin, make_spec, node):
    parking, card = runtime.parking, node.devices[0]
    whole, sample = GpuGrant((card.uuid,), None, 100, 40960), GpuGrant((node.devices[1].uuid,), SELF_TEST_MIB, 10)
    support = parking.support()
    assert (card.memory_mib, support["node1"].scale, support["node1"].obstacle) == (40960, lab_parking.SCALE, "")
    assert "deploy/hami/parking.yaml" in support["node2"].obstacle

    runtime.apply(spec := make_spec(gpu=whole))
    url = relays.url_through(ready(runtime, spec).relay_address) + "/"
    assert parking.self_test("node1", sample, image=cluster.image) is None
    assert [each.run_id for each in runtime.observe().workloads] == [spec.ref.run_id]

    def used_mib():
        return parking.card_memory(Workload(spec.ref, "node1", whole.uuids))[card.uuid].used_mib

    def requested():
        pod = admin.find(objects.PODS, spec.ref.pod.name, namespace=spec.ref.pod.namespace)
        return objects.mib(objects.quantity(pod["status"]["containerStatuses"][0]["resources"]["requests"]["memory"]))

    kernel = jupyter.call("POST", url, spec.secret, "api/kernels").json()["id"]
    with jupyter.connect(url, spec.secret, f"api/kernels/{kernel}/channels") as notebook:
        # More than the pod's own memory, so it is killed unless its limit has really been raised.
        jupyter.execute(notebook, f"{ON_CARD}\nx = OnCard(42, mib=1024)")
        assert used_mib() == lab_parking.RESERVED_MIB + 1040

        parked = park(runtime, spec, turn=1)

        assert (parked.stage, parked.card_mib, used_mib()) == (Stage.PARKED, 1040, lab_parking.RESERVED_MIB)
        assert requested() > spec.memory_mib + parked.gpu_mib
        runtime.apply(borrower := make_spec(gpu=whole, image="kubelab.test/busybox:1", job=new_job("sleep 600")))
        assert self_test(runtime, "node1", sample, cluster.image) == SelfTest(has_passed=True)
        assert admin.items(objects.PODS, namespace=SELF_TEST_NAMESPACE) == []
        ready(runtime, borrower)
        assert parking.status(borrower.ref).reason == orders.NO_PYTHON
        runtime.remove(borrower.ref, force=True)

        cell = Cell(notebook, "print(x.read())")
        assert cell.text().startswith("gShare: This session is parked.")
        assert parking.status(spec.ref).is_wanted
        assert restore(runtime, spec, turn=2).stage is Stage.RESIDENT
        assert cell.text() == "42"

    wait_for(lambda: parking.set_memory_limit(spec.ref, spec.memory_mib), what="the lower limit")
    with pytest.raises(Rejected, match="cannot give it"):
        wait_for(lambda: parking.set_memory_limit(spec.ref, 2**24), what="the refusal")
    assert requested() == spec.memory_mib
