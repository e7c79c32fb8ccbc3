"""What a healthy API server answers to the probe."""

from datetime import UTC, datetime

from tests.runtimes.kubernetes.api_server import Reply, listing
from tests.runtimes.kubernetes.samples import lease, node

KUBE_SYSTEM = "GET /api/v1/namespaces/kube-system"
REVIEW = "POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
NODES = "GET /api/v1/nodes"
PODS = "GET /api/v1/pods"
LEASES = "GET /apis/coordination.k8s.io/v1/leases"
RUNTIMES = "GET /apis/node.k8s.io/v1/runtimeclasses"
STORAGE = "GET /apis/storage.k8s.io/v1/storageclasses"
INGRESS = "GET /apis/networking.k8s.io/v1/ingressclasses"


def named(name, *, default=""):
    annotations = {f"{default}.kubernetes.io/is-default-class": "true"} if default else {}
    return {"metadata": {"name": name, "annotations": annotations}}


def review(*, allowed):
    return Reply(201, {"kind": "SelfSubjectAccessReview", "status": {"allowed": allowed}})


HEALTHY = {
    KUBE_SYSTEM: Reply(200, {"kind": "Namespace", "metadata": {"uid": "7d0e"}}),
    REVIEW: review(allowed=True),
    NODES: listing(node(), node("cpu-1", register="")),
    PODS: listing(),
    LEASES: lambda _: listing(lease(datetime.now(UTC).isoformat())),
    RUNTIMES: listing(named("nvidia")),
    STORAGE: listing(named("fast"), named("standard", default="storageclass")),
    INGRESS: listing(named("nginx", default="ingressclass")),
}
