"""Keeping nodes, devices and storage classes as their cluster reports them, and counting what is reserved."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import F, Min
from django.utils import timezone

from apps.audit import services as audit
from apps.catalog.services import offering_for, resize_offering
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.locks import Lock, advisory_lock
from apps.core.tasks import nudge
from apps.fleet import runtimes
from apps.fleet.models import NO_DRAIN, Cluster, Device, Node, StorageClass
from apps.fleet.services import liveness
from apps.runtimes.protocol import DeviceReport, NodeReport, Report
from apps.runtimes.volumes import StorageClassReport
from apps.scheduling.snapshot import GpuRequest

Hardware = TypeVar("Hardware", Node, Device)

# Reports and rows use the same names for these.
_NODE_FACTS = ["ready", "schedulable", "cpu_millis", "memory_mib", "cuda_version", "boot_id"]


_NODE_FACTS += ["foreign_cpu_millis", "foreign_memory_mib"]
_DEVICE_FACTS = ["index", "healthy", "withheld", "slots"]
_DEVICE_FACTS += ["foreign_memory_mib", "foreign_cores_percent", "foreign_slots"]


def lock_fleet() -> None:
    """Become the one writer of nodes, devices and allocations. It comes before every other lock."""
    advisory_lock(Lock.FLEET)


@transaction.atomic(savepoint=False)
def take_in(cluster: Cluster, report: Report, *, reached_directly: bool = True) -> bool:
    """Return False, leaving the inventory as it is, if a report at least as new is already in."""
    lock_fleet()
    cluster.refresh_from_db()
    if cluster.retired_at:
        return False
    if reached_directly:  # An operator's report shows that the cluster is there, not that gShare can reach it.
        liveness.note_contact(cluster, report.observed_at)
    # A last report that lies in the future is from before our clock was set back.
    if cluster.reported_at and report.observed_at <= cluster.reported_at <= timezone.now():
        return False
    if cluster.reported_at and report.observed_at - cluster.reported_at > liveness.LONG_ABSENCE:
        cluster.recovered_at = report.observed_at
    cluster.reported_at = report.observed_at
    cluster.save(update_fields=["reported_at", "recovered_at"])

    nodes = {node.name: node for node in cluster.nodes.all()}
    was_online = {name: node.online for name, node in nodes.items()}
    reported = {node_report.name: node_report for node_report in report.nodes}
    for name, node_report in reported.items():
        node = nodes.setdefault(name, Node(cluster=cluster, name=name, cordon_synced_at=report.observed_at))
        _take_in_node(node, node_report, report.observed_at, may_go_offline=cluster.is_settled)
    for name in nodes.keys() - reported.keys():
        _converge(nodes[name], present=False, online=False)
    present = {nodes[name]: reported[name] for name in reported if nodes[name].present}
    _take_in_devices(cluster, present)
    liveness.watch_plugins(cluster, present, report.observed_at)
    for online in (False, True):
        changed = [name for name in was_online if was_online[name] != online and nodes[name].online == online]
        liveness.announce_nodes(cluster, changed, online=online)
    return True


@transaction.atomic
def note_agents_memory(memory_mib_by_device: Mapping[str, int]) -> None:
    """What the driver says that cards have. From the next report on, no more than that is sold."""
    lock_fleet()
    for device_id, memory_mib in memory_mib_by_device.items():
        Device.objects.filter(pk=device_id).update(agents_memory_mib=memory_mib)


def reserve(claims: Iterable[tuple[str, GpuRequest]]) -> None:
    """Count each request against the card with that id."""
    _count(claims, +1)


def unreserve(claims: Iterable[tuple[str, GpuRequest]]) -> None:
    _count(claims, -1)


def nudge_storage_discoveries() -> None:
    for cluster_id in Cluster.objects.registered().filter(last_error="").values_list("pk", flat=True):
        nudge("discover_storage", cluster_id)


def discover_storage(cluster_id: str) -> None:
    if cluster := Cluster.objects.registered().filter(pk=cluster_id).first():
        take_in_storage_classes(cluster, runtimes.runtime_for(cluster).storage_classes())


@transaction.atomic
def take_in_storage_classes(cluster: Cluster, reports: Iterable[StorageClassReport]) -> None:
    """A cluster's classes wait for a super_admin to offer them. This machine's has nothing to be decided."""
    lock_fleet()
    rows = [
        StorageClass(
            cluster=cluster,
            name=report.name,
            provisioner=report.provisioner,
            expandable=report.expandable,
            is_default=report.is_default,
            enabled=cluster.is_local,
            any_node=cluster.is_local,
        )
        for report in reports
    ]
    StorageClass.objects.bulk_create(
        rows,
        update_conflicts=True,
        unique_fields=["cluster", "name"],
        update_fields=["provisioner", "expandable", "is_default", "present"],
    )
    cluster.storage_classes.exclude(name__in=[row.name for row in rows]).update(present=False)


def _count(claims: Iterable[tuple[str, GpuRequest]], sign: int) -> None:
    """Adds rather than sets, so that the constraint catches a writer who decided on stale counts."""
    requests_by_card = defaultdict(list)
    for device_id, gpu in claims:
        requests_by_card[device_id].append(gpu)
    cards_by_total = defaultdict(list)
    for device_id, gpus in requests_by_card.items():
        total = sum(gpu.memory_milli for gpu in gpus), sum(gpu.cores_milli for gpu in gpus), len(gpus)
        cards_by_total[total].append(device_id)
    for (memory_milli, cores_milli, slots), device_ids in cards_by_total.items():
        Device.objects.filter(pk__in=device_ids).update(
            reserved_memory_milli=F("reserved_memory_milli") + sign * memory_milli,
            reserved_cores_milli=F("reserved_cores_milli") + sign * cores_milli,
            reserved_slots=F("reserved_slots") + sign * slots,
        )


def _take_in_node(node: Node, report: NodeReport, observed_at: datetime, *, may_go_offline: bool) -> None:
    online = liveness.is_online(report, observed_at)
    if node.deleted and not online:
        return  # Kubernetes goes on listing a dead node until someone deletes it there too.
    facts = {fact: getattr(report, fact) for fact in _NODE_FACTS}
    # Only GPU Feature Discovery tells Kubernetes of the driver. A node that has restarted may have another.
    if node.boot_id and report.boot_id != node.boot_id:
        facts["agents_cuda_version"] = ""
    else:
        facts["cuda_version"] = report.cuda_version or node.agents_cuda_version
    facts["labelled_devices"] = [asdict(device) for device in report.labelled_devices]
    facts["resources"] = {
        each.name: {"capacity": each.capacity, "allocatable": each.allocatable, "foreign": each.foreign}
        for each in report.resources
    }
    if online or may_go_offline:
        facts["online"] = online
    if report.cordoned is not None and node.cordon_synced_at and node.cordon_synced_at <= observed_at:
        facts["cordoned"] = report.cordoned
        if node.cordoned and not report.cordoned:
            facts |= {"cordoned_for_fault": False, "uncordoned_at": observed_at, **NO_DRAIN}
    _converge(node, present=True, deleted=False, **facts)


def _take_in_devices(cluster: Cluster, reports: dict[Node, NodeReport]) -> None:
    offering, resized = cache(offering_for), set()
    unreported = {(d.node_id, d.uuid): d for d in Device.objects.filter(node__cluster=cluster)}
    for node, report in reports.items():
        for card in {card.uuid: card for card in report.devices if _fits_its_columns(card)}.values():
            known = unreported.pop((node.pk, card.uuid), None)
            memory_mib = min(card.memory_mib, (known and known.agents_memory_mib) or card.memory_mib)
            if known and known.memory_mib != memory_mib:
                resized.add(known.offering_id)
            _converge(
                known or Device(node=node, uuid=card.uuid),
                present=True,
                memory_mib=memory_mib,
                offering_id=offering(card.model, memory_mib=card.memory_mib, simulated=card.simulated).pk,
                **{fact: getattr(card, fact) for fact in _DEVICE_FACTS},
            )
    for device in unreported.values():
        _converge(device, present=False)
    if resized:
        cards = Device.objects.filter(offering__in=resized, present=True).order_by()
        for offering_id, least_mib in cards.values_list("offering").annotate(Min("memory_mib")):
            resize_offering(offering_id, least_mib)


def _fits_its_columns(card: DeviceReport) -> bool:
    """One card with a garbled annotation must not cost the cluster its whole report."""
    texts_fit = all(0 < len(text) <= MAX_NAME_LENGTH and text.isprintable() for text in (card.uuid, card.model))
    numbers = (card.memory_mib, card.slots, card.foreign_memory_mib, card.foreign_cores_percent, card.foreign_slots)
    return texts_fit and 0 <= card.index < 2**15 and all(0 <= number < 2**31 for number in numbers)


def _converge(row: Hardware, **facts: object) -> None:
    """Write what differs."""
    before = {name: getattr(row, name) for name, value in facts.items() if getattr(row, name) != value}
    for name in before:
        setattr(row, name, facts[name])
    kind = row._meta.model_name
    if row._state.adding:
        row.save(force_insert=True)
        audit.record(f"{kind}.create", row, actor=None, after=facts)
    elif before:
        row.save(update_fields=before)
        if before := {name: value for name, value in before.items() if _is_news(name, value, facts[name])}:
            audit.record(f"{kind}.update", row, actor=None, before=before, after={n: facts[n] for n in before})


def _is_news(fact: str, before: Any, after: Any) -> bool:
    """Other people's pods come and go too often to be audited."""
    if fact == "resources":
        old, new = ({name: counts | {"foreign": 0} for name, counts in each.items()} for each in (before, after))
        return old != new
    return not fact.startswith("foreign_")
