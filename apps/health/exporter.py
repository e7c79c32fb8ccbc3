"""Health at `/metrics`. A device has a series only while it is out of service, so a healthy fleet adds few."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.registry import Collector

from apps.fleet.models import Node
from apps.health.models import DeviceHealth, Fault, NodeWatch, XidWatch
from apps.health.standing import standing_of
from apps.metrics.families import CLUSTER_LABEL, gauge


class HealthCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        for families in (_devices, _nodes, _sources):
            yield from families()


def _devices() -> Iterator[Metric]:
    devices = DeviceHealth.objects.in_fleet().filter(pk__in=Fault.objects.open().values("device")).with_standing()
    yield gauge(
        "device_out_of_service",
        "1 for each GPU or NIC that is fenced.",
        (
            (
                {
                    **_place(device.node.cluster.name, device.node.name),
                    "resource": device.resource,
                    "device": device.name,
                    "state": standing_of(device).state.value,
                    "xid": str(device.fault.xid or ""),
                },
                1,
            )
            for device in devices
            if device.fault
        ),
        labels=[CLUSTER_LABEL, "node", "resource", "device", "state", "xid"],
    )


def _nodes() -> Iterator[Metric]:
    nodes = Node.objects.filter(present=True, deleted=False).order_by()
    rows = list(nodes.values_list("cluster__name", "name", "resources", "cordoned_for_fault"))
    stocks = [
        ({**_place(cluster, name), "resource": resource}, counts)
        for cluster, name, resources, _ in rows
        for resource, counts in resources.items()
    ]
    for count, description in [
        ("capacity", "How many of an extended resource a node has."),
        ("allocatable", "How many of an extended resource the kubelet holds to be healthy."),
    ]:
        yield gauge(
            f"node_resource_{count}",
            description,
            ((labels, counts[count]) for labels, counts in stocks),
            labels=[CLUSTER_LABEL, "node", "resource"],
        )
    yield gauge(
        "node_cordoned_for_fault",
        "1 for each node that gShare has cordoned for a fatal Xid.",
        ((_place(cluster, name), 1) for cluster, name, _, is_cordoned in rows if is_cordoned),
        labels=[CLUSTER_LABEL, "node"],
    )


def _sources() -> Iterator[Metric]:
    watches = NodeWatch.objects.filter(node__present=True, node__deleted=False, plugin_at__isnull=False)
    yield gauge(
        "device_exporter_unreachable",
        "1 if a node's device plugin last said that AMD's exporter does not answer.",
        (
            (_place(cluster, name), bool(problem))
            for cluster, name, problem in watches.values_list("node__cluster__name", "node__name", "exporter_problem")
        ),
        labels=[CLUSTER_LABEL, "node"],
    )
    readings = XidWatch.objects.filter(cluster__retired_at=None).exclude(cluster__prometheus_url="")
    yield gauge(
        "xids_readable",
        "1 if the cluster's Prometheus answered the latest try, with data from dcgm-exporter.",
        (({CLUSTER_LABEL: name}, not problem) for name, problem in readings.values_list("cluster__name", "problem")),
        labels=[CLUSTER_LABEL],
    )


def _place(cluster: str, node: str) -> dict[str, str]:
    return {CLUSTER_LABEL: cluster, "node": node}
