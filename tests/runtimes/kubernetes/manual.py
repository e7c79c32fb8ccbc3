import yaml

from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.objects import Resource
from apps.runtimes.kubernetes.probe import EXEC_PERMISSIONS
from tests.support.server import CHECKOUT

# The source has no tables of these, since whatever needs one says so itself when it is refused.
USAGE_PERMISSIONS = {
    **EXEC_PERMISSIONS,
    **{Resource("v1", f"{plural}/proxy"): ("get",) for plural in ("pods", "services", "nodes")},
    objects.POD_METRICS: ("list",),
}
RESTORE_PERMISSIONS = {objects.CLAIMS: ("list",)}


def documented_role():
    """The ClusterRole that the manual has administrators apply."""
    return yaml.safe_load((CHECKOUT / "deploy/helm/gshare/files/role.yaml").read_text())
