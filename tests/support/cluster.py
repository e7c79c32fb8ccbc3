"""The Kubernetes cluster that tests may use.

It is named by variables of its own, so that a developer's ambient KUBECONFIG is never touched by accident.
"""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from apps.runtimes.kubernetes import kubeconfig
from apps.runtimes.kubernetes.config import ClusterConfig
from tests.support import needs

REQUIRED = ("GSHARE_TEST_KUBECONFIG", "GSHARE_TEST_IMAGE", "GSHARE_TEST_SESSION_DOMAIN")


@dataclass(frozen=True)
class ClusterUnderTest:
    kubeconfig_path: Path
    image: str
    session_domain: str
    ingress_class: str  # Empty is the cluster's default.
    session_scheme: str = "http"

    def config(self):
        return ClusterConfig(
            kubeconfig=kubeconfig.rebuild(self.kubeconfig_path.read_bytes()).text,
            session_domain=self.session_domain,
            session_scheme=self.session_scheme,
            ingress_class=self.ingress_class,
        )

    def client(self):
        """Return an API client with the kubeconfig's own rights."""
        from apps.runtimes.kubernetes.client import Client  # Slow to import, and most test runs skip.

        return Client(kubeconfig.read(self.kubeconfig_path.read_bytes()))


def cluster_under_test():
    if unset := [name for name in REQUIRED if not os.environ.get(name)]:
        needs.missing(f"no cluster to test on: set {', '.join(unset)} (see docs/develop/testing.md)")
    return ClusterUnderTest(
        kubeconfig_path=Path(os.environ["GSHARE_TEST_KUBECONFIG"]),
        image=os.environ["GSHARE_TEST_IMAGE"],
        session_domain=os.environ["GSHARE_TEST_SESSION_DOMAIN"],
        ingress_class=os.environ.get("GSHARE_TEST_INGRESS_CLASS", ""),
    )


def unique_name():
    return f"gshare-test-{secrets.token_hex(4)}"
