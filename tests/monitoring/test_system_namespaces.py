import pytest

from apps.monitoring.tenants import series
from apps.runtimes.usage import PodName

pytestmark = pytest.mark.embedded


def test_no_namespace_of_kubernetes_own_is_a_tenant(scene):
    scene.only("tenant")
    for number, namespace in enumerate(["kube-system", "kube-public", "kube-flannel", "kubeflow"]):
        scene.dcgm(50, uuid=f"GPU-{number}", holder=PodName(namespace, "trainer"))
    scene.expect_of(f"count by (cluster, namespace) ({series.POWER})", [({"namespace": "kubeflow"}, 1)])
    scene.check()
