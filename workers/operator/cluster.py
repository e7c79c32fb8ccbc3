"""The operator's own cluster, through whichever credential is current."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from http import HTTPStatus
from urllib.parse import urlencode

from apps.runtimes.kubernetes import kubeconfig, objects
from apps.runtimes.kubernetes.client import ApiError, Client
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.objects import Json, Resource
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, Report, Unavailable

# The server ends each watch after this long, so a longer silence means that the connection has died.
_WATCH_SECONDS = 60


class WatchingClient(Client):
    """Adds the watch, which carries on from the version of a `snapshot`."""

    @contextmanager
    def watch(self, resource: Resource, *, labels: str, version: str) -> Iterator[Iterator[Json]]:
        """Open a stream of events. A refusal is an `ApiError`, whether it comes as the reply or as an event."""
        query = {
            "watch": "true",
            "labelSelector": labels,
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": _WATCH_SECONDS,
        }
        url = f"{self.server}{resource.path()}?{urlencode(query)}"
        headers = self._headers | {"Accept-Encoding": "identity"}  # A compressor would hold events back.
        timeouts = (REQUEST_TIMEOUT_SECONDS, _WATCH_SECONDS + REQUEST_TIMEOUT_SECONDS)
        with (
            self._translating_errors(),
            self._api.call_api("GET", url, headers, None, _request_timeout=timeouts).response as response,
        ):
            if response.status != HTTPStatus.OK:
                raise ApiError(response.status, _parse(response.data))
            yield map(_event, response)


def _event(line: bytes) -> Json:
    event = _parse(line)
    if not {"type", "object"} <= event.keys():
        raise Unavailable("The API server's watch broke off in the middle of an event.")
    if event["type"] == "ERROR":
        raise ApiError(event["object"]["code"], event["object"])
    return event


def _parse(data: bytes) -> Json:
    try:
        parsed = json.loads(data)
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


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
