"""What a pod is told of its cards and its disk, as a real kubelet carries it out, and fences on a real node."""

import base64
from dataclasses import replace

import pytest
from ulid import ULID

from apps.runtimes.jobs import JobSpec
from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.protocol import GpuGrant, Withheld
from tests.runtimes.contract import run_job
from tests.runtimes.kubernetes import hami_library

pytestmark = [pytest.mark.cluster, pytest.mark.embedded]


@pytest.fixture(scope="module")
def runtime(cluster):
    return KubernetesRuntime(replace(cluster.config(), scratch_gib=1))


def job(script, *arguments):
    return JobSpec(f"job_{ULID()}", 1, ("sh", "-c", script, "sh", *arguments))


@pytest.fixture
def share(node):
    return GpuGrant((node.devices[0].uuid,), 1024, 10)


def test_a_shares_checkpoints_stay_closed_and_its_image_can_override_nothing(runtime, make_spec, share, tmp_path):
    library = base64.b64encode(hami_library.build(tmp_path).read_bytes()).decode()
    script = 'echo "$1" | base64 -d >/tmp/libvgpu.so; cd /tmp; python3 -c "$2" /tmp/libvgpu.so; wc -c /overrideEnv'

    status, printed = run_job(runtime, make_spec(gpu=share, job=job(script, library, hami_library.TRAINING)))

    assert (status.exit_code, printed.splitlines()) == (0, ["755 644", "0 /overrideEnv"])


def test_so_do_those_of_a_job_whose_image_has_no_python(runtime, make_spec, share):
    spec = make_spec(gpu=share, image="kubelab.test/busybox:1", job=job('test -s "$LD_PRELOAD" && echo "$LD_PRELOAD"'))

    assert run_job(runtime, spec)[1].startswith("/run/gshare/keep-umask-")


@pytest.mark.soak  # The kubelet looks at disks only now and then.
def test_a_pod_that_fills_its_nodes_disk_is_stopped_and_told_why(runtime, make_spec):
    status, _ = run_job(runtime, make_spec(job=job("head -c 1100M /dev/zero >/tmp/big; sleep 600")))

    assert "ephemeral local storage usage exceeds" in status.reason


def test_a_fence_reaches_the_node_and_is_reported_back(runtime, node, admin):
    def withheld():
        [report] = (each for each in runtime.observe().nodes if each.name == node.name)
        return {card.uuid for card in report.devices if card.withheld == Withheld.CORDONED}

    runtime.set_fenced_cards(node.name, [node.devices[0].uuid])
    try:
        assert withheld() == {node.devices[0].uuid}
    finally:
        opened = runtime.set_fenced_cards(node.name, [])

    assert (opened, withheld()) == ({node.devices[0].uuid}, set())
    assert not [key for key in admin.find(objects.NODES, node.name)["metadata"]["annotations"] if "fenced" in key]
    runtime.set_fenced_cards("no-such-node", ["GPU-a"])
