"""Pods' CPU and memory without Prometheus: from the metrics API or, failing that, from each node's kubelet."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus

from apps.core import parallel
from apps.runtimes.kubernetes import manifests, objects
from apps.runtimes.kubernetes.client import Client
from apps.runtimes.kubernetes.objects import Json, quantity
from apps.runtimes.protocol import Unavailable, Workload
from apps.runtimes.series import MAX_SAMPLE_AGE
from apps.runtimes.usage import CpuCounter, HostUsage, HostUse, PodName

_KUBELET_SECONDS = 5
_ALL_KUBELETS_SECONDS = 15
_NANO = 1e-9
_MALFORMED = (ValueError, TypeError, KeyError, ArithmeticError)


def read(client: Client, workloads: Sequence[Workload]) -> HostUsage:
    found: dict[PodName, HostUse] = {}
    with suppress(Unavailable):  # Many clusters have no metrics-server.
        found = from_metrics_api(client)
    nodes = sorted({workload.node for workload in workloads if workload.pod not in found})
    summaries, failures = parallel.ask_all(partial(from_kubelet, client), nodes, seconds=_ALL_KUBELETS_SECONDS)
    for summary in summaries.values():
        found = summary | found
    return HostUsage(
        {workload.run_id: found[workload.pod] for workload in workloads if workload.pod in found},
        parallel.summarize("CPU use could not be read from the kubelet of", failures),
    )


def from_metrics_api(client: Client) -> dict[PodName, HostUse]:
    found = {}
    for pod in client.items(objects.POD_METRICS, labels=manifests.RUN_LABEL):
        with suppress(*_MALFORMED):
            usage = _session_container(pod)["usage"]
            if _is_fresh(pod["timestamp"]):
                name = PodName(pod["metadata"]["namespace"], pod["metadata"]["name"])
                found[name] = HostUse(int(quantity(usage["memory"])), float(quantity(usage["cpu"])))
    return found


def from_kubelet(client: Client, node: str) -> dict[PodName, HostUse]:
    path = f"{objects.NODES.path(node)}/proxy/stats/summary?only_cpu_and_memory=true"
    reply = client.relay(path, timeout_seconds=_KUBELET_SECONDS)
    if reply.status != HTTPStatus.OK:
        raise Unavailable(f"It answered {reply.status}.")
    try:
        pods = list(json.loads(reply.body)["pods"] or [])
    except _MALFORMED:
        raise Unavailable("Its answer is not a kubelet's.") from None
    found = {}
    for pod in pods:
        with suppress(*_MALFORMED):  # As one that has only just started is.
            container = _session_container(pod)
            if _is_fresh(container["cpu"]["time"]):
                found[PodName(pod["podRef"]["namespace"], pod["podRef"]["name"])] = _use(container)
    return found


def _use(container: Json) -> HostUse:
    cpu = container["cpu"]
    return HostUse(
        memory_bytes=container.get("memory", {}).get("workingSetBytes"),
        cpu_cores=cpu["usageNanoCores"] * _NANO if "usageNanoCores" in cpu else None,
        cpu_counter=CpuCounter(cpu["usageCoreNanoSeconds"] * _NANO, datetime.fromisoformat(cpu["time"])),
    )


def _session_container(pod: Json) -> Json:
    containers: dict[str, Json] = {container["name"]: container for container in pod["containers"]}
    return containers[manifests.CONTAINER]


def _is_fresh(timestamp: str) -> bool:
    return datetime.now(UTC) - datetime.fromisoformat(timestamp) <= MAX_SAMPLE_AGE
