"""HAMi's vGPU monitor. Each of its pods knows only its own node, so each is scraped, and never their Service."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus

from apps.core import http, parallel
from apps.core.http import Reply
from apps.runtimes import exporters, gpu_series
from apps.runtimes.kubernetes import hami, objects
from apps.runtimes.kubernetes.addresses import ServiceUrl
from apps.runtimes.kubernetes.client import Client
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.objects import Json, annotation, name_of
from apps.runtimes.protocol import NoMonitor, Unavailable
from apps.runtimes.series import Series, Window
from apps.runtimes.usage import GpuUsage

_NODE_PLACEHOLDER = "{node}"
# As HAMi's chart has them.
_LABELS = "app.kubernetes.io/component=hami-device-plugin"
_PORT = 9394
_PATH = "/metrics"

_SCRAPE_SECONDS = 5
_ALL_SCRAPES_SECONDS = 15

_Scrapes = dict[str, Callable[[], Reply]]  # By what to call each in a message.


def read(client: Client, config: ClusterConfig, *, node: str = "") -> GpuUsage:
    """With `node`, no other node's monitor is waited for."""
    scrapes, now = _find(client, config, node), datetime.now(UTC)
    pages, failures = parallel.ask_all(
        lambda name: _series(scrapes[name](), now), scrapes, seconds=_ALL_SCRAPES_SECONDS
    )
    return GpuUsage(
        gpu_series.cards((series for page in pages.values() for series in page), Window(now, now)),
        parallel.summarize("HAMi's monitor could not be read at", failures),
    )


def _find(client: Client, config: ClusterConfig, only_node: str) -> _Scrapes:
    """Looked for every time, since its pods come and go, and it may be installed at any time."""
    url = config.hami_monitor_url
    if not url:
        if not (pods := client.items(objects.PODS, labels=_LABELS)):
            raise NoMonitor(f"No pod has the label {_LABELS}.")
        return _through_proxy(client, _on(only_node, pods), "http", _PORT, _PATH)
    if service_url := ServiceUrl.parse(url):
        return _behind_service(client, service_url, only_node)
    urls = [url]
    if only_node:
        urls = [url.replace(_NODE_PLACEHOLDER, only_node)]
    elif _NODE_PLACEHOLDER in url:
        nodes = client.items(objects.NODES, labels=config.node_selector)
        urls = [url.replace(_NODE_PLACEHOLDER, name_of(node)) for node in nodes if annotation(node, hami.REGISTER)]
    scrape = partial(http.request, headers={"Accept-Encoding": "gzip"}, seconds=_SCRAPE_SECONDS)
    return {each: partial(scrape, _with_path(each)) for each in urls}


def _behind_service(client: Client, url: ServiceUrl, only_node: str) -> _Scrapes:
    service = client.find(objects.SERVICES, url.name, namespace=url.namespace)
    spec = service["spec"] if service else {}
    ports = [port.get("targetPort", url.port) for port in spec.get("ports", []) if port["port"] == url.port]
    if not (ports and spec.get("selector")):
        raise Unavailable(f"There is no Service {url.namespace}/{url.name} with a selector and the port {url.port}.")
    labels = ",".join(f"{key}={value}" for key, value in spec["selector"].items())
    if not (pods := client.items(objects.PODS, namespace=url.namespace, labels=labels)):
        raise Unavailable(f"The Service {url.namespace}/{url.name} has no pods.")
    return _through_proxy(client, _on(only_node, pods), url.scheme, ports[0], url.target.rstrip("/") or _PATH)


def _on(node: str, pods: list[Json]) -> list[Json]:
    return [pod for pod in pods if not node or pod["spec"].get("nodeName") == node]


def _through_proxy(client: Client, pods: list[Json], scheme: str, port: int | str, path: str) -> _Scrapes:
    def scrape(pod: Json) -> Reply:
        if pod["status"].get("phase") != "Running":
            raise Unavailable("Its pod is not running.")
        target = f"{scheme}:{name_of(pod)}:{_port_number(pod, port)}"
        proxy = objects.PODS.path(target, namespace=pod["metadata"]["namespace"])
        return client.relay(f"{proxy}/proxy{path}", timeout_seconds=_SCRAPE_SECONDS)

    return {f"{name_of(pod)} on {pod['spec'].get('nodeName', 'no node')}": partial(scrape, pod) for pod in pods}


def _port_number(pod: Json, port: int | str) -> int:
    """A Service may name its pods' port, but their proxy takes only a number."""
    if isinstance(port, int):
        return port
    for container in pod["spec"]["containers"]:
        for declared in container.get("ports", []):
            if declared.get("name") == port:
                return int(declared["containerPort"])
    raise Unavailable(f"Its pod has no port named {port}.")


def _with_path(url: str) -> str:
    origin = url.rstrip("/")
    return origin + _PATH if origin.count("/") == len("//") else url


def _series(reply: Reply, at: datetime) -> list[Series]:
    if reply.status != HTTPStatus.OK:
        raise Unavailable(f"It answered {reply.status}.")
    try:
        series = exporters.parse(reply.body.decode(errors="replace"), gpu_series.NAMES, at=at)
    except ValueError:
        raise Unavailable("Its answer is not in Prometheus's text format.") from None
    if not series:
        raise Unavailable("It reports no card.")
    return series
