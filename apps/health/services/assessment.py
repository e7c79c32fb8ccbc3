"""Everything that follows from what is known of one node's devices, in one transaction."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from apps.core.suspension import is_suspended
from apps.fleet.models import Node
from apps.fleet.services import nodes
from apps.fleet.services.inventory import lock_fleet
from apps.health import dcgm, xids
from apps.health.models import DeviceHealth, Fault, Source
from apps.health.services import evacuation, faults, history, inventory_signs, notices, vanishing, watches
from apps.health.services.history import News, Sighting
from apps.health.standing import Complaint, opinions_on

# A fatal Xid that comes this soon after another source's complaint is the same news.
ONE_NOTICE = timedelta(minutes=5)


@dataclass(frozen=True)
class Evidence:
    """What has just come in, and is in no row yet."""

    sightings: Iterable[Sighting] = ()
    traces: Mapping[str, dcgm.Trace] = field(default_factory=dict)  # By device id.
    is_first_reading: bool = False


@transaction.atomic
def assess(node_id: str, evidence: Evidence | None = None) -> None:
    evidence = evidence or Evidence()
    node, devices = lock(node_id)
    inventory_signs.take_in(node, devices)
    sightings = defaultdict(list)
    for sighting in evidence.sightings:
        sightings[sighting.device_id].append(sighting)
    for device in devices:
        if trace := evidence.traces.get(device.pk):
            sightings[device.pk] += _read_trace(device, trace, is_dated=not evidence.is_first_reading)
    vanishing.take_in(node, devices)
    troubled, returned = [], []
    may_act = not is_suspended()  # After a restore, a fault is recorded and fenced. The first sweep does the rest.
    for device in devices:
        if _take_in_trouble(device, sightings[device.pk]):
            troubled.append(device)
        if (fault := device.fault) and may_act:
            evacuation.clear(device, fault)
            if outcome := faults.follow_recovery(device, fault, opinions_on(device)):
                faults.close(device, fault, outcome)
                returned.append(fault)
    enforce(node, devices)
    if may_act:
        evacuation.refund([*returned, *(device.fault for device in devices if device.fault)])
    news = [device.fault for device in troubled if device.fault]
    notices.tell_of_failures(node, [fault for fault in news if fault.failed_at])
    notices.tell_of_doubts(node, [fault for fault in news if not fault.failed_at])
    notices.tell_of_returns(node, returned)


def lock(node_id: str) -> tuple[Node, list[DeviceHealth]]:
    lock_fleet()
    watches.lock_node(node_id)
    node = Node.objects.select_related("cluster").get(pk=node_id)
    return node, watches.devices_of(node)


def enforce(node: Node, devices: list[DeviceHealth]) -> None:
    """Make the fences that placement reads match the open faults, and lift a cordon that none of them needs."""
    fenced: Counter[tuple[str, str]] = Counter()
    for device in devices:
        if device.card:
            nodes.set_fence(device.card, device.fault.summary if device.fault else "")
        elif device.fault and device.is_listed and device.kind != DeviceHealth.Kind.UNNAMED:
            fenced[device.resource, device.reporter] += 1
    # The plugin and AMD's labels name the same devices differently, so the larger count stands.
    nodes.set_fenced_resources(node, {resource: count for (resource, _), count in reversed(fenced.most_common())})
    if node.cordoned_for_fault and not any(device.needs_cordon for device in devices):
        nodes.lift_fault_cordon(node)
        node.refresh_from_db(fields=["cordoned", "cordoned_for_fault"])


def _read_trace(device: DeviceHealth, trace: dcgm.Trace, *, is_dated: bool) -> list[Sighting]:
    before = dcgm.Memory.from_json(device.dcgm_memory)
    memory, found = before.advance(trace, boot_id=device.node.boot_id, now=timezone.now())
    is_noisy = memory.counts_any(settings.FATAL_XIDS) or any(code in settings.FATAL_XIDS for code, _ in found)
    device.dcgm_memory, device.dcgm_quiet_at = memory.to_json(), None if is_noisy else trace.answered_at
    device.save(update_fields=["dcgm_memory", "dcgm_quiet_at"])

    def may_be_over(code: int, at: datetime) -> bool:
        """The gauge keeps a code for good, so one of unknown age says little of a card that still answers."""
        answers = trace.answered_at is not None and trace.answered_at >= at
        return not is_dated and answers and not memory.counts_any([code])

    return [
        Sighting(device.pk, Source.DCGM, code, at, is_dated=is_dated, may_be_over=may_be_over(code, at))
        for code, at in found
    ]


def _take_in_trouble(device: DeviceHealth, sightings: list[Sighting]) -> bool:
    """Return True if there is something to tell the admins."""
    news = history.record_xids(device, sightings)
    if device.card:
        notices.note_on_timelines(device.card, [each.sighting for each in news if not each.is_echo])
    fatal = [each for each in news if each.sighting.code in settings.FATAL_XIDS]
    unclear = [each for each in news if each.sighting.code in xids.DOUBTFUL - settings.FATAL_XIDS]
    fatal += [each for each in unclear[:1] + unclear[1:][-1:] if _needs_recovery(device, each.sighting)]
    fatal.sort(key=lambda each: each.sighting.at)
    is_borne_out = fatal and opinions_on(device).complaints
    old = [each.sighting for each in fatal if each.sighting.may_be_over and _is_new(each, device)]
    fatal = [each for each in fatal if is_borne_out or not each.sighting.may_be_over]
    # A card in trouble can raise hundreds, of which the first dates the fault and the last says that it goes on.
    telling = [each for each in fatal if _is_new(each, device)]
    told = [_take_in_fatal(device, each.sighting) for each in telling[:1] + telling[1:][-1:]]
    if (echo := next((each for each in fatal if each.is_echo), None)) and device.fault and device.fault.xid:
        faults.corroborate(device, device.fault, _complaint(echo.sighting))
    if doubts := [each.sighting for each in unclear if _is_new(each, device) and not each.sighting.may_be_over]:
        told.append(faults.suspect(device, _complaint(doubts[-1])))
    for complaint in opinions_on(device).complaints:
        told.append((faults.complain if complaint.is_fatal else faults.suspect)(device, complaint))
    if old and device.fault is None:
        reason = f"At some time before it was watched, it raised {xids.describe(old[-1].code)}."
        faults.suspect(device, Complaint(Source.DCGM, old[-1].at, reason, is_fatal=False))
        notices.tell_of_old_xid(faults.open_for(device))
    return any(told)


def _needs_recovery(device: DeviceHealth, sighting: Sighting) -> bool:
    """Whether a doubtful Xid and the driver's call for a recovery have come together, in either order."""
    recovery = {xids.RECOVERY_NEEDED}
    return history.has_xid_near(
        device, xids.DOUBTFUL - recovery if sighting.code in recovery else recovery, sighting.at
    )


def _is_new(news: News, device: DeviceHealth) -> bool:
    """Late word of a fault that is over is only history."""
    return not news.is_echo and (device.returned_at is None or news.sighting.at >= device.returned_at)


def _take_in_fatal(device: DeviceHealth, sighting: Sighting) -> bool:
    node, had_xid = device.node, bool(device.fault and device.fault.xid)
    is_new = faults.complain(device, _complaint(sighting))
    is_acknowledged = had_xid and node.uncordoned_at is not None and sighting.at < node.uncordoned_at
    if node.cordoned or is_acknowledged:
        return is_new
    nodes.cordon_for_fault(node)
    node.refresh_from_db(fields=["cordoned", "cordoned_for_fault"])
    history.record(device, f"{node} was cordoned.")
    return is_new or had_xid or not _was_just_told(faults.open_for(device))


def _was_just_told(fault: Fault) -> bool:
    return timezone.now() - fault.opened_at <= ONE_NOTICE


def _complaint(sighting: Sighting) -> Complaint:
    return Complaint(sighting.source, sighting.at, f"It raised {xids.describe(sighting.code)}.", sighting.code)
