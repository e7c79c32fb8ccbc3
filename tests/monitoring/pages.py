"""The parts of exporters' pages that only the rules read."""

from tests.support import exporters


def dcgm_fields(uuid, fields, **labels):
    """One card's, or one MIG instance's. Each field is named without its DCGM_FI_."""
    labels = {"UUID": uuid, "modelName": exporters.MODEL, **labels}
    return exporters.page((f"DCGM_FI_{name}", labels, value) for name, value in fields.items())


def kube_pod(pod, phase, *containers, node=""):
    """Each container is its limits, named without their nvidia_com_. Kubernetes makes them its requests too."""
    place = {"namespace": pod.namespace, "pod": pod.name, "node": node}
    rows = [
        (f"kube_pod_container_resource_{kind}", place | {"container": f"c{index}", "resource": resource}, amount)
        for index, limits in enumerate(containers)
        for resource, amount in [("cpu", 4), *((f"nvidia_com_{name}", limits[name]) for name in limits)]
        for kind in ("requests", "limits")
    ]
    return exporters.kube_state({pod: (node, phase)}) + exporters.page(rows)


def kube_node(node, *, slots, healthy_slots):
    return exporters.page(
        (f"kube_node_status_{kind}", {"node": node, "resource": resource}, amount)
        for kind, gpus in [("capacity", slots), ("allocatable", healthy_slots)]
        for resource, amount in [("cpu", 64), ("nvidia_com_gpu", gpus)]
    )
