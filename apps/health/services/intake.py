"""Taking in what the agent and the device plugin post. Posts may be late or repeated."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from http import HTTPStatus

from django.db import transaction
from django.utils import timezone

from apps.core.errors import LimitReached, Refusal
from apps.core.models import save_all
from apps.fleet.models import Cluster, Node
from apps.fleet.services import inventory, nodes
from apps.health.models import DeviceHealth, NodeWatch, Source
from apps.health.services import assessment, history, watches
from apps.health.services.history import Sighting
from apps.runtimes.health import CardCondition, NodeHealth, PluginDevice
from apps.runtimes.usage import PodName

MAX_DEVICES_EVER_PER_NODE = 4096
ONE_EPISODE = timedelta(hours=1)  # An exporter that comes and goes within this is one problem, and told once.

_LONGEST_TRANSIT = timedelta(minutes=1)
_FIGURES = ["temperature_celsius", "corrected_ecc_errors", "uncorrected_ecc_errors"]


class UnknownNode(Refusal):
    code = "unknown_node"
    status = HTTPStatus.NOT_FOUND


def take_in(cluster: Cluster, report: NodeHealth) -> None:
    node = cluster.nodes.filter(name=report.node, deleted=False).first()
    if node is None:
        raise UnknownNode(f"{cluster} has not reported a node “{report.node}”, or its node selector leaves that out.")
    report = _on_our_clock(report)
    if report.cuda_version and report.cuda_version != node.agents_cuda_version:
        nodes.note_agents_cuda_version(node, report.cuda_version)
    _take_in_memory(node, report.cards or ())
    # Nearly every post only refreshes figures, and those must not queue for the fleet lock.
    with transaction.atomic():
        watch, devices = watches.lock_node(node.pk), list(node.device_healths.all())
        cards = {device.name: device for device in devices if device.card_id}
        has_changed = _take_in_conditions(watch, report, cards, devices)
    sightings = [
        Sighting(cards[xid.card_uuid].pk, Source.AGENT, xid.code, xid.at, xid.pod_uids, xid.run_ids)
        for xid in report.xids
        if xid.card_uuid in cards  # Others are not offered, as under MIG.
    ]
    if has_changed or sightings:
        assessment.assess(node.pk, assessment.Evidence(sightings))


def _take_in_memory(node: Node, conditions: Iterable[CardCondition]) -> None:
    if measured := {each.uuid: each.memory_mib for each in conditions if each.memory_mib}:
        cards = node.devices.filter(uuid__in=measured).values_list("pk", "uuid", "agents_memory_mib")
        if news := {pk: measured[uuid] for pk, uuid, known in cards if known != measured[uuid]}:
            inventory.note_agents_memory(news)


def _on_our_clock(report: NodeHealth) -> NodeHealth:
    """A post is stamped as it is sent, so an old stamp shows a slow clock, which would backdate faults and refunds.

    The correction is in whole steps, so that a repeated Xid gets the same time again.
    """
    lag = max(0, (timezone.now() - report.observed_at) // _LONGEST_TRANSIT) * _LONGEST_TRANSIT
    xids = tuple(replace(xid, at=xid.at + lag) for xid in report.xids)
    return replace(report, observed_at=report.observed_at + lag, xids=xids)


def _take_in_conditions(
    watch: NodeWatch, report: NodeHealth, cards: dict[str, DeviceHealth], devices: list[DeviceHealth]
) -> bool:
    """Return True if a device has failed or recovered, or a failed one has changed hands."""
    at, before = min(report.observed_at, timezone.now()), _failing(devices)
    if report.cards is not None and _is_newer(at, watch.cards_at):
        watch.cards_at = at
        _take_in_cards(report.cards, cards, at)
    if (report.plugin_devices is not None or report.exporter_problem is not None) and _is_newer(at, watch.plugin_at):
        watch.plugin_at = at
        _take_in_exporter(watch, report.exporter_problem or "", at)  # A plugin may have stopped using one.
        if report.plugin_devices is not None:
            _take_in_plugin_devices(watch, report.plugin_devices, devices, at)
    watch.save()
    return _failing(devices) != before


def _failing(devices: list[DeviceHealth]) -> set[tuple[str, str | None]]:
    return {(device.pk, device.holder_id) for device in devices if device.failing_since}


def _is_newer(at: datetime, last: datetime | None) -> bool:
    return last is None or at >= last or last > timezone.now()  # The last means that our clock was set back.


def _take_in_cards(conditions: Iterable[CardCondition], cards: dict[str, DeviceHealth], at: datetime) -> None:
    known = {cards[condition.uuid]: condition for condition in conditions if condition.uuid in cards}
    for device, condition in known.items():
        errors = condition.uncorrected_ecc_errors
        if errors and errors > (device.uncorrected_ecc_errors or 0):
            history.record(device, f"Uncorrected memory errors since its driver loaded: {errors}.", source=Source.AGENT)
        for name in _FIGURES:
            if (figure := getattr(condition, name)) is not None or name == "temperature_celsius":
                setattr(device, name, figure)
        # A broken card may answer every call with an error, which is no sign of health.
        if condition.is_lost or any(getattr(condition, name) is not None for name in _FIGURES):
            _note(device, at, is_failing=condition.is_lost)
    save_all(list(known), ["reported_at", "failing_since", *_FIGURES])


def _take_in_exporter(watch: NodeWatch, problem: str, at: datetime) -> None:
    if problem:
        if not watch.exporter_problem and watch.exporter_failed_at and at - watch.exporter_failed_at > ONE_EPISODE:
            watch.admins_know = False
        watch.exporter_failed_at = at
    watch.exporter_problem = problem


def _take_in_plugin_devices(
    watch: NodeWatch, reported: Iterable[PluginDevice], devices: list[DeviceHealth], at: datetime
) -> None:
    known = {device.name: device for device in devices if device.reporter == Source.PLUGIN}
    listed = {each.address: each for each in reported}
    if len(known.keys() | listed.keys()) > MAX_DEVICES_EVER_PER_NODE:
        raise LimitReached(f"A node can have had at most {MAX_DEVICES_EVER_PER_NODE:,} devices.")
    run_ids = {run.ref.pod: run.pk for run in watch.node.runs.live().only("namespace", "session")}
    for address in listed.keys() - known.keys():
        kind = DeviceHealth.Kind.NIC
        known[address] = DeviceHealth(node_id=watch.pk, kind=kind, name=address, reporter=Source.PLUGIN)
        devices.append(known[address])
    for address, device in known.items():
        each = listed.get(address)
        device.is_listed, device.holder_id = each is not None, None
        if each:
            device.resource, device.holder_id = each.resource, run_ids.get(PodName(each.namespace, each.pod))
            if not (each.healthy and watch.exporter_problem):  # Without the exporter, "healthy" is only a memory.
                _note(device, at, is_failing=not each.healthy)
    save_all(list(known.values()), ["resource", "is_listed", "holder", "reported_at", "failing_since"])


def _note(device: DeviceHealth, at: datetime, *, is_failing: bool) -> None:
    if not (is_failing and device.returned_at and at < device.returned_at):
        device.reported_at, device.failing_since = timezone.now(), (device.failing_since or at) if is_failing else None
