"""A cluster's settings for compute and scratch space, from the admin's request to the pod."""

from dataclasses import replace

import pytest
from django.core.management import CommandError, call_command

from apps.fleet import runtimes
from apps.fleet.runtimes import runtime_for
from apps.runtimes.kubernetes import manifests
from apps.runtimes.protocol import GpuGrant
from tests.runtimes.kubernetes.samples import SPEC
from tests.support.world import fresh

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def test_they_reach_the_pod_and_are_strict_by_default(world, monkeypatch):
    monkeypatch.setattr(runtimes, "_kubernetes_runtime", lambda config: config)

    def limits():
        config = runtime_for(fresh(world.cluster), kubeconfig="any")
        container = manifests.pod(replace(SPEC, gpu=GpuGrant(("GPU-a",), 1024, 25)), config)["spec"]["containers"][0]
        [policy] = (each["value"] for each in container["env"] if each["name"] == "GPU_CORE_UTILIZATION_POLICY")
        return policy, container["resources"]["limits"]["ephemeral-storage"]

    assert limits() == ("force", "30Gi")
    call_command("cluster", "edit", "lab", "--allow-compute-bursts", "--scratch-gib", "200")
    assert limits() == ("default", "200Gi")


@pytest.mark.parametrize("gib", ["0", "100001", "much"])
def test_scratch_space_has_bounds(world, gib):
    assert world.api(world.admin).patch(f"/api/v1/clusters/{world.cluster.pk}", {"scratch_gib": gib}).status_code == 400
    with pytest.raises(CommandError, match="scratch"):
        call_command("cluster", "edit", "lab", "--scratch-gib", gib)
