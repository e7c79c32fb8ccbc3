import yaml

from tests.support.server import CHECKOUT


def documented_role():
    """The ClusterRole that the manual has administrators apply."""
    return yaml.safe_load((CHECKOUT / "deploy/helm/gshare/files/role.yaml").read_text())
