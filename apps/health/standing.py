"""What each source says of a device just now, and what that comes to. A source with no recent word has no opinion."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone

from apps.core.wording import format_moment
from apps.fleet.models import Device, Node
from apps.health.models import DeviceHealth, Fault, Source

FRESH_FOR = timedelta(minutes=2)
# A device plugin that restarts offers nothing for a while, and one that names its failed device needs time to.
GAP_PATIENCE = timedelta(minutes=2)

_COMPLAINTS = {
    Source.AGENT: "The driver can no longer reach it.",
    Source.PLUGIN: "The device plugin reports it unhealthy.",
    Source.LABEL: "AMD's exporter has labelled it unhealthy.",
    Source.KUBELET: "Fewer are allocatable than the node has, and nothing says which have failed.",
    Source.HAMI: "HAMi has marked it unhealthy, and goes on doing so until its device plugin restarts.",
}
_VANISHED = "It has vanished from its node."


class State(models.TextChoices):
    HEALTHY = "healthy"
    FAULTY = "faulty"
    PROBATION = "probation", "On probation"
    FLAPPING = "flapping"
    FENCED = "fenced", "Fenced by hand"
    WITHHELD = "withheld"
    UNKNOWN = "unknown", "No data"
    GONE = "gone"


@dataclass(frozen=True)
class Complaint:
    source: Source
    since: datetime
    reason: str
    xid: int | None = None
    is_fatal: bool = True  # Otherwise it only fences the device.


@dataclass(frozen=True)
class Opinions:
    vouching: frozenset[str]  # The sources that say that it is healthy.
    complaints: tuple[Complaint, ...]


@dataclass(frozen=True)
class Standing:
    state: State
    explanation: str = ""


def probation() -> timedelta:
    return timedelta(seconds=settings.PROBATION_SECONDS)


def is_fresh(moment: datetime | None) -> bool:
    return moment is not None and timezone.now() - moment <= FRESH_FOR


def inventory_time(node: Node) -> datetime | None:
    """When the node's row was last true. A dead node's labels and counts stay as they were."""
    reported_at = node.cluster.reported_at
    return reported_at if node.present and node.ready and node.online and is_fresh(reported_at) else None


def opinions_on(device: DeviceHealth) -> Opinions:
    vouching, complaints = set(), []
    if device.is_listed and is_fresh(device.reported_at):
        reporter = Source(device.reporter)
        if device.failing_since is None:
            vouching.add(reporter)
        elif reporter != Source.KUBELET or timezone.now() - device.failing_since >= GAP_PATIENCE:
            complaints.append(Complaint(reporter, device.failing_since, _COMPLAINTS[reporter]))
    if is_fresh(device.dcgm_quiet_at):
        vouching.add(Source.DCGM)
    if (card := device.card) and card.present and (at := inventory_time(device.node)):
        if card.healthy or card.withheld == Device.Excuse.CORDONED:
            vouching.add(Source.HAMI)
        elif not card.withheld:
            # HAMi does this for nearly any Xid, including some that a program can cause.
            complaints.append(Complaint(Source.HAMI, at, _COMPLAINTS[Source.HAMI], is_fatal=False))
    if card and device.missing_since and timezone.now() - device.missing_since >= GAP_PATIENCE:
        complaints.insert(0, Complaint(Source.AGENT if card.present else Source.HAMI, device.missing_since, _VANISHED))
    return Opinions(frozenset(vouching), tuple(complaints))


def standing_of(device: DeviceHealth) -> Standing:
    opinions = opinions_on(device)
    if not device.is_present:
        return Standing(State.GONE, device.fault.reason if device.fault else "")
    if device.fault:
        return _out_of_service(device.fault, opinions)
    if opinions.complaints:  # The next sweep fences it.
        return Standing(State.FAULTY, opinions.complaints[0].reason)
    if device.card and device.card.withheld:
        return Standing(State.WITHHELD, f"{device.card.get_withheld_display()}.")
    # These are brought up to date only while their node shows trouble, so for them no news is good news.
    is_inferred = device.reporter in (Source.LABEL, Source.KUBELET)
    is_untroubled = is_inferred and device.failing_since is None and inventory_time(device.node)
    return Standing(State.HEALTHY if opinions.vouching or is_untroubled else State.UNKNOWN)


def _out_of_service(fault: Fault, opinions: Opinions) -> Standing:
    if fault.hold:
        state = State.FENCED if fault.hold == Fault.Hold.ADMIN else State.FLAPPING
        return Standing(state, " ".join(filter(None, [fault.reason, fault.note, "Only an admin can return it."])))
    if fault.healthy_since and is_fresh(fault.healthy_until):
        until = format_moment(fault.healthy_since + probation())
        return Standing(State.PROBATION, f"{fault.reason} If it stays healthy, it returns at {until}.")
    silent = [Source(source).label for source in fault.sources if source not in opinions.vouching]
    if silent and not opinions.complaints:
        return Standing(State.FAULTY, f"{fault.reason} Its probation waits for good news from {' and '.join(silent)}.")
    return Standing(State.FAULTY, fault.reason)
