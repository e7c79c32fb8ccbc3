"""Nodes: what they offer, what others have taken of it, and which of them can mount a volume."""

import re
from collections import defaultdict
from decimal import Decimal

from apps.runtimes.kubernetes import card_memory, hami
from apps.runtimes.kubernetes.manifests import TOLERATED_TAINT
from apps.runtimes.kubernetes.objects import Json, is_ready, label, mib, millis, name_of, quantity, renewal_of
from apps.runtimes.protocol import DeviceReport, LabelledDevice, NodeReport, ResourceReport, Withheld

_CORDON_TAINT = "node.kubernetes.io/unschedulable"
# GPU feature discovery has renamed these labels once.
_CUDA_LABEL_PREFIXES = ("nvidia.com/cuda.runtime-version", "nvidia.com/cuda.runtime")
_AMD_HEALTH_LABEL = re.compile(r"metricsexporter\.amd\.com\.(?P<kind>gpu|nic)\.(?P<id>.+)\.state")


def node_reports(nodes: list[Json], foreign_pods: list[Json], leases: dict[str, Json]) -> tuple[NodeReport, ...]:
    pods_on = defaultdict(list)
    for pod in foreign_pods:
        pods_on[pod["spec"].get("nodeName")].append(pod)
    return tuple(_node_report(node, pods_on[name_of(node)], leases.get(name_of(node))) for node in nodes)


def nodes_matching(nodes: list[Json], terms: list[Json]) -> frozenset[str]:
    """Name the nodes that satisfy any of these node selector terms."""
    return frozenset(name_of(node) for node in nodes if any(_satisfies(node, term) for term in terms))


def _node_report(node: Json, foreign_pods: list[Json], lease: Json | None) -> NodeReport:
    return NodeReport(
        name=name_of(node),
        cpu_millis=millis(_allocatable(node, "cpu")),
        memory_mib=mib(_allocatable(node, "memory")),
        devices=_devices(node, foreign_pods),
        ready=is_ready(node),
        schedulable=_is_schedulable(node),
        cordoned=bool(node["spec"].get("unschedulable")),
        heartbeat_at=renewal_of(lease),
        cuda_version=_cuda_version(node),
        foreign_cpu_millis=sum(millis(_requested(pod, "cpu")) for pod in foreign_pods),
        foreign_memory_mib=sum(mib(_requested(pod, "memory")) for pod in foreign_pods),
        resources=_resources(node, foreign_pods),
        labelled_devices=_labelled_devices(node),
        boot_id=node["status"].get("nodeInfo", {}).get("bootID", "")[:64],
    )


def _devices(node: Json, foreign_pods: list[Json]) -> tuple[DeviceReport, ...]:
    cards = hami.cards(node)
    foreign = hami.usage(foreign_pods, cards)
    # Its annotation outlives it.
    plugin_is_up = _allocatable(node, hami.SLOTS) > 0 and not hami.is_displaced(node, cards)
    cordoned = hami.cordoned_uuids(node)

    def withheld(card: hami.Card) -> str:
        if not card.healthy:  # This comes first: a plugin whose only card has failed offers no slots either.
            return ""
        if not plugin_is_up:
            return Withheld.PLUGIN_DOWN
        return Withheld.CORDONED if card.uuid in cordoned else ""

    return tuple(
        DeviceReport(
            uuid=card.uuid,
            index=card.index,
            model=card.model,
            memory_mib=card_memory.real_mib(card, node, cards),
            slots=card.slots,
            healthy=card.healthy and not withheld(card),
            withheld=withheld(card),
            foreign_memory_mib=foreign.memory_mib[card.uuid],
            # With `deviceCoreScaling` below 1, HAMi keeps the rest back.
            foreign_cores_percent=foreign.cores_percent[card.uuid] + max(0, 100 - (card.cores_percent or 100)),
            foreign_slots=foreign.slots[card.uuid],
        )
        for card in cards
        # HAMi rounds a request up to a MIG profile, so a session would take more than was reserved for it.
        if not card.is_mig
    )


def _resources(node: Json, foreign_pods: list[Json]) -> tuple[ResourceReport, ...]:
    return tuple(
        ResourceReport(
            name,
            capacity=int(quantity(capacity)),
            allocatable=int(_allocatable(node, name)),
            foreign=sum(int(_requested(pod, name)) for pod in foreign_pods),
        )
        for name, capacity in sorted(node["status"].get("capacity", {}).items())
        if "/" in name and "kubernetes.io/" not in name  # Kubernetes' own test for an extended resource.
    )


def _labelled_devices(node: Json) -> tuple[LabelledDevice, ...]:
    return tuple(
        LabelledDevice(match["kind"], match["id"], healthy=state.lower() == "healthy")
        for key, state in sorted(node["metadata"].get("labels", {}).items())
        if (match := _AMD_HEALTH_LABEL.fullmatch(key)) and state.lower() in ("healthy", "unhealthy")
    )


def _allocatable(node: Json, resource: str) -> Decimal:
    return quantity(node["status"].get("allocatable", {}).get(resource, "0"))


def _is_schedulable(node: Json) -> bool:
    return all(
        taint["key"] in (TOLERATED_TAINT, _CORDON_TAINT) or taint["effect"] == "PreferNoSchedule"
        for taint in node["spec"].get("taints", [])
    )


def _cuda_version(node: Json) -> str:
    for prefix in _CUDA_LABEL_PREFIXES:
        major, minor = label(node, f"{prefix}.major"), label(node, f"{prefix}.minor")
        if major.isdecimal() and minor.isdecimal():
            return f"{major}.{minor}"
    return ""


def _requested(pod: Json, resource: str) -> Decimal:
    """Count a pod as the scheduler does: the most it needs at any one time, plus its overhead."""

    def request_of(part: Json) -> Decimal:
        return quantity(part.get("resources", {}).get("requests", {}).get(resource, "0"))

    spec = pod["spec"]
    sidecars = peak = Decimal(0)
    for container in spec.get("initContainers", []):
        peak = max(peak, sidecars + request_of(container))
        if container.get("restartPolicy") == "Always":
            sidecars += request_of(container)
    running = sidecars + sum(map(request_of, spec["containers"]))
    return max(peak, running, request_of(spec)) + quantity(spec.get("overhead", {}).get(resource, "0"))


def _satisfies(node: Json, term: Json) -> bool:
    labels, fields = node["metadata"].get("labels", {}), {"metadata.name": name_of(node)}
    verdicts = [
        *(_meets(labels, rule) for rule in term.get("matchExpressions", [])),
        *(_meets(fields, rule) for rule in term.get("matchFields", [])),
    ]
    return bool(verdicts) and all(verdicts)  # To Kubernetes, an empty term matches nothing.


def _meets(facts: dict[str, str], rule: Json) -> bool:
    value = facts.get(rule["key"])
    match rule["operator"]:
        case "In":
            return value in rule["values"]
        case "NotIn":
            return value not in rule["values"]
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" if value and value.isdecimal():
            return int(value) > int(rule["values"][0])
        case "Lt" if value and value.isdecimal():
            return int(value) < int(rule["values"][0])
        case _:
            return False
