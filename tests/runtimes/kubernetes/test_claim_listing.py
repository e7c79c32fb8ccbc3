import pytest

from apps.runtimes.kubernetes import manifests, volume_manifests
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.protocol import Rejected, Unavailable
from apps.runtimes.volumes import NewStorage, VolumeRef
from tests.runtimes.kubernetes.api_server import failure, listing
from tests.runtimes.kubernetes.samples import SPEC

pytestmark = pytest.mark.embedded

CLAIMS = "GET /api/v1/persistentvolumeclaims"


def test_claims_are_named_by_their_session_or_volume_and_a_missing_right_is_told_from_an_outage(server):
    config, workspace = ClusterConfig(server.kubeconfig(), "*.gpu.test", "https"), SPEC.ref.workspace
    runtime = KubernetesRuntime(config)
    volume = volume_manifests.new_claim(VolumeRef("other", "vol_A"), NewStorage("fast", size_gib=1, any_node=False))
    server.replies[CLAIMS] = listing(manifests.claim(SPEC, config), volume)
    assert [(claim.owner_id, claim.handle) for claim in runtime.claims()] == [
        (workspace.session_id, f"{workspace.namespace}/{manifests.claim_name(workspace)}"),
        ("vol_A", "other/vol-a"),
    ]
    for status, error in [(403, Rejected), (500, Unavailable)]:
        server.replies[CLAIMS] = failure(status, "No")
        with pytest.raises(error):
            runtime.claims()
