"""What people are told. For the super_admins, devices that fail or return together share one notice."""

from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from apps.core.wording import counted, format_duration, listed
from apps.fleet.models import Cluster, Device, Node
from apps.health import xids
from apps.health.models import DeviceHealth, Fault, NodeWatch, Source
from apps.health.services.history import DCGM_LAG, Sighting
from apps.health.standing import probation
from apps.notifications.services import notify_super_admins
from apps.sessions.models import Run
from apps.sessions.services import timeline

# A loop can cause thousands, so a timeline gets each code once in this time.
QUIET_FOR = timedelta(hours=1)


def tell_of_failures(node: Node, faults: list[Fault]) -> None:
    if not faults:
        return
    first, where = faults[0], f"on {node} of {node.cluster}"
    if len(faults) > 1:
        title = f"{len(faults)} devices {where} have failed"
    elif first.device.kind == DeviceHealth.Kind.UNNAMED:
        title = f"Some {first.device.label} {where} cannot be used"
    else:
        title = f"{first.device.label} {where} has failed{f' with Xid {first.xid}' if first.xid else ''}"
    lines = [_describe(fault) for fault in faults]
    if node.cordoned_for_fault:
        lines.append(f"{node} is cordoned. If you uncordon it, its other devices are used meanwhile.")
    elif any(fault.device.card and not fault.xid for fault in faults):
        lines.append(f"If a fatal Xid follows, {node} is cordoned too.")
    notify_super_admins(title, "\n".join(lines), path=_path(node, faults))


def tell_of_doubts(node: Node, faults: list[Fault]) -> None:
    if faults:
        subject, verb = (faults[0].device.label, "is") if len(faults) == 1 else (f"{len(faults)} devices", "are")
        lines = [*map(_describe, faults), "Sessions stay where they are, unless a source reports a fatal fault."]
        title = f"{subject} on {node} of {node.cluster} {verb} fenced"
        notify_super_admins(title, "\n".join(lines), path=_path(node, faults))


def tell_of_old_xid(fault: Fault) -> None:
    device, node = fault.device, fault.device.node
    notify_super_admins(
        f"{device.label} on {node} of {node.cluster} shows an old Xid",
        f"{_describe(fault)} It still answers, so its sessions stay unless a source reports a fault.",
        path=_path(node, [fault]),
    )


def tell_of_returns(node: Node, faults: list[Fault]) -> None:
    if faults := [fault for fault in faults if fault.device.kind != DeviceHealth.Kind.UNNAMED]:
        subject, verb = (faults[0].device.label, "is") if len(faults) == 1 else (f"{len(faults)} devices", "are")
        lines = [f"{fault.device.label}: {fault.get_outcome_display()}." for fault in faults]
        lines.append(f"{node} is {'still cordoned' if node.cordoned else 'open to sessions'}.")
        title = f"{subject} on {node} of {node.cluster} {verb} back in service"
        notify_super_admins(title, "\n".join(lines), path=_path(node, faults))


@transaction.atomic
def tell_of_exporters(cluster: Cluster) -> None:
    untold = NodeWatch.objects.filter(node__cluster=cluster, admins_know=False).exclude(exporter_problem="")
    if watches := list(untold.select_related("node").order_by("pk").select_for_update(of=["self"], no_key=True)):
        NodeWatch.objects.filter(pk__in=[watch.pk for watch in watches]).update(admins_know=True)
        notify_super_admins(
            f"AMD's exporter does not answer on {counted(len(watches), 'node')} of {cluster}",
            f"The devices of {listed([watch.node.name for watch in watches])} keep their last known health, so a "
            f"new fault would go unseen. {watches[0].exporter_problem}",
            path=reverse("admin:health_nodewatch_changelist"),
        )


def note_on_timelines(card: Device, sightings: Iterable[Sighting]) -> None:
    """Tell people of the Xids that their own programs cause."""
    theirs = [each for each in sightings if each.code in xids.CAUSED_BY_PROGRAMS and each.is_dated]
    if not theirs:
        return
    earliest = min(sighting.at for sighting in theirs) - DCGM_LAG
    runs = list(card.runs.filter(Q(stopped_at=None) | Q(stopped_at__gte=earliest)).defer("log_tail"))
    blamed = {(run.session_id, each.code) for each in theirs if (run := _culprit(each, card, runs))}
    for session_id, code in sorted(blamed):
        session = timeline.lock_session(session_id)
        news = f"A program in this session caused {xids.describe(code)} on its GPU. That is usually a bug in it."
        if not session.timeline.filter(reason=news, created_at__gt=timezone.now() - QUIET_FOR).exists():
            timeline.note(session, news)


def _describe(fault: Fault) -> str:
    device = fault.device
    if device.kind == DeviceHealth.Kind.UNNAMED:
        counts = device.node.resources[device.resource]
        return (
            f"{device.label}: {counts['allocatable']} of {counts['capacity']} are allocatable. Devices have failed, "
            "or their device plugin is down. Nothing says which, so no session is moved."
        )
    affected = fault.runs.count()
    sessions = f" {counted(affected, 'session')} had it." if affected else ""
    outlook = (
        f"{fault.get_hold_display()}, so only an admin can return it to service."
        if fault.hold
        else f"It returns by itself once its node has restarted, or after {format_duration(probation())} of health."
    )
    return f"{device.label} is fenced. {fault.reason}{sessions} {outlook}"


def _path(node: Node, faults: list[Fault]) -> str:
    if len(faults) == 1:
        return reverse("admin:health_devicehealth_change", args=[faults[0].device_id])
    return reverse("admin:fleet_node_change", args=[node.pk])


def _culprit(sighting: Sighting, card: Device, runs: list[Run]) -> Run | None:
    """Only when nobody else can have done it."""
    if sighting.pod_uids or sighting.run_ids:
        is_alone = len(set(sighting.pod_uids)) <= 1 and len(set(sighting.run_ids)) == 1
        return next((run for run in runs if is_alone and run.pk in sighting.run_ids), None)
    since = sighting.at - DCGM_LAG if sighting.source == Source.DCGM else sighting.at
    holders = [run for run in runs if run.created_at <= sighting.at and (run.stopped_at or since) >= since]
    holders = [run for run in holders if not run.was_parked_throughout(since, sighting.at)]
    return holders[0] if len(holders) == 1 and not card.foreign_slots else None
