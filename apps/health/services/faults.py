"""A fault's life, from the first complaint to the return to service. The caller holds the fleet's and node's locks."""

from dataclasses import replace
from datetime import timedelta

from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.wording import format_moment
from apps.health.models import DeviceHealth, Fault, Source
from apps.health.services import evacuation, history
from apps.health.standing import Complaint, Opinions, inventory_time, is_fresh, probation

FLAPPING_FAULTS = 3
FLAPPING_WINDOW = timedelta(days=7)
# What a device's sources say just after a reboot may be from before it. One that takes longer serves a probation.
REBOOT_PATIENCE = timedelta(minutes=10)


def open_for(device: DeviceHealth) -> Fault:
    if device.fault is None:
        device.open_faults = [Fault.objects.create(device=device, boot_id=device.node.boot_id)]
    return device.open_faults[0]


def complain(device: DeviceHealth, complaint: Complaint) -> bool:
    """Return True if the device was not known to have failed."""
    now, fault = timezone.now(), open_for(device)
    complaint = replace(complaint, since=min(now, max(complaint.since, device.returned_at or complaint.since)))
    is_new = fault.failed_at is None
    if is_new:
        _fail(device, fault, complaint)
    corroborate(device, fault, complaint)
    if complaint.xid:
        fault.boot_id, fault.rebooted_at, fault.last_xid_at = device.node.boot_id, None, now
        if fault.xid is None:
            fault.xid, fault.reason = complaint.xid, complaint.reason
    _end_probation(device, fault, "It failed again")
    fault.save()
    return is_new


def suspect(device: DeviceHealth, complaint: Complaint) -> bool:
    """Fence it for a probation, and return True if it was in service. Without `failed_at`, nobody is moved."""
    is_new, fault = device.fault is None, open_for(device)
    if not fault.sources:
        fault.reason, fault.sources = complaint.reason, [complaint.source]
        history.record(device, f"Fenced. {fault.reason}", source=complaint.source)
        audit.record("device.fence", device, actor=None, after={"fault": fault.pk, "reason": fault.reason})
    _add_source(device, fault, complaint.source)
    _end_probation(device, fault, "It is in doubt again")
    fault.save()
    return is_new


def corroborate(device: DeviceHealth, fault: Fault, complaint: Complaint) -> None:
    _add_source(device, fault, complaint.source)
    since = max(complaint.since, device.returned_at or complaint.since)
    if fault.failed_at and since < fault.failed_at:
        evacuation.backdate(fault, since, fault.failed_at)
        fault.failed_at = since
    fault.save(update_fields=["sources", "failed_at"])


def follow_recovery(device: DeviceHealth, fault: Fault, opinions: Opinions) -> Fault.Outcome | None:
    """Say why the device may now return, if it may."""
    now, boot_id = timezone.now(), device.node.boot_id
    if boot_id and boot_id != fault.boot_id:
        if fault.boot_id:
            fault.rebooted_at = now
            history.record(device, "Its node restarted.")
        fault.boot_id = boot_id
    looks_healthy = bool(opinions.vouching) and not opinions.complaints and device.is_present and not fault.hold
    # Only a source that saw the fault could see it again, and a pause between two Xids is no recovery.
    is_vouched_for = looks_healthy and opinions.vouching.issuperset(fault.sources) and not is_fresh(fault.last_xid_at)
    if not (is_vouched_for and is_fresh(fault.healthy_until)):
        _end_probation(device, fault, "There is a gap in its data")
    if is_vouched_for:
        if fault.healthy_since is None:
            fault.healthy_since = now
            history.record(device, f"On probation until {format_moment(now + probation())}.")
        fault.healthy_until = now
    fault.save(update_fields=["boot_id", "rebooted_at", "healthy_since", "healthy_until"])
    has_just_rebooted = fault.rebooted_at and now - fault.rebooted_at <= REBOOT_PATIENCE
    if looks_healthy and has_just_rebooted and inventory_time(device.node):  # Until it is ready, HAMi cannot object.
        return Fault.Outcome.REBOOT
    if fault.healthy_since and now - fault.healthy_since >= probation():
        return Fault.Outcome.PROBATION
    return None


def close(device: DeviceHealth, fault: Fault, outcome: Fault.Outcome, *, actor: User | None = None) -> None:
    fault.closed_at = device.returned_at = timezone.now()
    fault.outcome, device.open_faults = outcome, []
    device.failing_since = device.missing_since = None
    fault.save(update_fields=["closed_at", "outcome"])
    device.save(update_fields=["returned_at", "failing_since", "missing_since"])
    history.record(device, f"Returned to service by {actor}." if actor else f"Back in service. {outcome.label}.")
    audit.record("device.return", device, actor=actor, after={"fault": fault.pk, "outcome": outcome})


def _add_source(device: DeviceHealth, fault: Fault, source: Source) -> None:
    if source not in fault.sources:
        fault.sources.append(source)
        history.record(device, f"Also reported by {source.label}.", source=source)


def _fail(device: DeviceHealth, fault: Fault, complaint: Complaint) -> None:
    fault.failed_at, fault.reason = complaint.since, complaint.reason
    # DCGM dates an Xid by a later scrape, so a mark that HAMi has only just made is the better date.
    is_marked = Source.HAMI in fault.sources
    if is_marked and complaint.source == Source.DCGM and complaint.since - fault.opened_at <= history.DCGM_LAG:
        fault.failed_at = min(complaint.since, fault.opened_at)
    fault.sources = list(dict.fromkeys([*([Source.HAMI] if is_marked else []), complaint.source]))
    fault.boot_id, fault.rebooted_at = device.node.boot_id, None
    history.record(device, f"Failed. {complaint.reason}", source=complaint.source)
    earlier = device.faults.filter(failed_at__gt=timezone.now() - FLAPPING_WINDOW).exclude(pk=fault.pk).count()
    if earlier + 1 >= FLAPPING_FAULTS and not fault.hold and device.kind != DeviceHealth.Kind.UNNAMED:
        fault.hold = Fault.Hold.FLAPPING
        history.record(device, f"It has failed {earlier + 1} times in {FLAPPING_WINDOW.days} days, so it stays fenced.")
    facts = {"fault": fault.pk, "reason": complaint.reason, "source": complaint.source}
    audit.record("device.fail", device, actor=None, after=facts)


def _end_probation(device: DeviceHealth, fault: Fault, why: str) -> None:
    if fault.healthy_since:
        fault.healthy_since = fault.healthy_until = None
        history.record(device, f"{why}, so its probation starts over.")
