"""The operator's own cluster, through whichever credential is current."""

from collections.abc import Callable
from functools import lru_cache

from apps.runtimes.kubernetes import kubeconfig, objects
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.protocol import Report, Unavailable
from workers.operator.client import WatchingClient


class Cluster:
    def __init__(self, cluster_id: str, current_kubeconfig: Callable[[], str]) -> None:
        self.id = cluster_id
        self._current_kubeconfig = current_kubeconfig

    def client(self) -> WatchingClient:
        return _client(self._current_kubeconfig())

    def uid(self) -> str:
        namespace = self.client().find(objects.NAMESPACES, "kube-system")
        if namespace is None:
            raise Unavailable("The cluster has no kube-system namespace.")
        return str(namespace["metadata"]["uid"])

    def observe(self, node_selector: str) -> Report:
        config = ClusterConfig(
            kubeconfig=self._current_kubeconfig(),
            owner=self.id,
            node_selector=node_selector,
            # These matter only to whoever starts sessions.
            session_domain="",
            session_scheme="",
        )
        return _runtime(config).observe()


# Each keeps its connections open until the token rotates.
@lru_cache(maxsize=1)
def _client(kubeconfig_text: str) -> WatchingClient:
    return WatchingClient(kubeconfig.read(kubeconfig_text))


@lru_cache(maxsize=1)
def _runtime(config: ClusterConfig) -> KubernetesRuntime:
    return KubernetesRuntime(config)
