"""From a cluster's row to the runtime that drives it."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from django.conf import settings

from apps.core import secret_store
from apps.fleet import local_sandbox
from apps.fleet.models import Cluster
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.protocol import Rejected, Runtime, Unavailable

if TYPE_CHECKING:
    from apps.runtimes.kubernetes.client import Client


def runtime_for(cluster: Cluster, *, kubeconfig: str = "") -> Runtime:
    """`kubeconfig` is for a cluster that is not registered yet."""
    if cluster.is_local:
        root = Path(settings.DATA_DIR, "local")
        return LocalRuntime(
            root,
            simulate_cards=cluster.simulated,
            sandbox=local_sandbox.config(),
            private=local_sandbox.private_paths(),
        )
    return _kubernetes_runtime(
        ClusterConfig(
            kubeconfig=kubeconfig or _stored_kubeconfig(cluster.kubeconfig_reference),
            session_domain=cluster.session_domain,
            session_scheme=cluster.session_scheme,
            ingress_class=cluster.ingress_class,
            has_gateway=cluster.has_own_gateway,
            storage_class=cluster.storage_class,
            runtime_class=cluster.runtime_class,
            allow_compute_bursts=cluster.allow_compute_bursts,
            scratch_gib=cluster.scratch_gib,
            owner=cluster.pk,  # Minted at registration, so no other installation has it.
            node_selector=cluster.node_selector,
            tls_secret=cluster.tls_secret,
            hami_monitor_url=cluster.hami_monitor_url,
            network=settings.SESSION_NETWORK,
        )
    )


def client_for(cluster: Cluster, *, kubeconfig: str = "") -> "Client":
    """The cluster's API server, for what is no runtime's business. Raises only `RuntimeFailure`."""
    if cluster.is_local:
        raise Rejected("The local runtime has no API server.")
    return _kubernetes_client(cluster.kubeconfig_reference, kubeconfig)


def _stored_kubeconfig(reference: str) -> str:
    try:
        return secret_store.get(reference)
    except secret_store.SecretUnreadable as error:
        raise Unavailable(error.message) from None


@lru_cache(maxsize=64)  # A new kubeconfig has a new reference.
def _kubernetes_client(reference: str, text: str) -> "Client":
    from apps.runtimes.kubernetes import client, kubeconfig  # Takes a second to import.

    return client.Client(kubeconfig.read(text or _stored_kubeconfig(reference)))


@lru_cache(maxsize=64)  # A runtime keeps its connections open.
def _kubernetes_runtime(config: ClusterConfig) -> Runtime:
    from apps.runtimes.kubernetes.runtime import KubernetesRuntime  # Takes a second to import.

    return KubernetesRuntime(config)
