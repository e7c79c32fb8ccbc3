"""Getting sessions off a failed device, and giving their owners the time back. The caller holds the fleet lock."""

from datetime import datetime

from django.db.models import Q
from django.utils import timezone

from apps.catalog.policies import limits_for
from apps.core.wording import format_moment
from apps.health.models import DeviceHealth, Fault
from apps.health.standing import opinions_on
from apps.sessions.models import Run, Session
from apps.sessions.services import metering, runs, timeline
from apps.sessions.states import RunPhase, StopCause

_UNDER_WAY = (RunPhase.STARTING, RunPhase.RUNNING)


def clear(device: DeviceHealth, fault: Fault) -> None:
    """Deal with each run once. One that has ended since the device failed is refunded too."""
    if device.card:
        since, on_it = fault.failed_at, device.card.runs.all()
    else:  # The kubelet may hand a NIC out again during its probation, which is no harm unless it fails again.
        since = device.failing_since if opinions_on(device).complaints else None
        on_it = Run.objects.filter(pk__in=[device.holder_id])
    if since is None:
        return
    for run in on_it.filter(Q(stopped_at=None) | Q(stopped_at__gt=since)).exclude(pk__in=fault.runs.values("pk")):
        with timeline.locked_run(run) as run:
            fault.runs.add(run)
            _deal_with(run, device, fault, since)


def backdate(fault: Fault, earlier: datetime, later: datetime) -> None:
    """A slower source knows that it failed earlier."""
    for run in fault.runs.all():
        with timeline.locked_run(run) as run:
            metering.excuse(run, earlier, later)


def refund(faults: list[Fault]) -> None:
    """Pay what no posting is about to. This comes last, since no session may be locked after a wallet."""
    run_ids = Fault.runs.through.objects.filter(fault__in=faults).values("run")
    for run in Run.objects.filter(pk__in=run_ids).defer("log_tail"):
        is_posted = run.is_settled or all(run.posted_until and end <= run.posted_until for _, end in run.faulty_times)
        if is_posted and metering.refund_due(run):
            with timeline.locked_run(run) as run:
                metering.refund(run)


def _deal_with(run: Run, device: DeviceHealth, fault: Fault, since: datetime) -> None:
    session = run.session
    failed_at = format_moment(since, session.owner.zone)
    what = f"Its {device.get_kind_display()} on {device.node} failed at {failed_at}. {_cause(fault)}"
    if device.card and not run.has_cards:
        _deal_with_parked(run, what, since)
        return
    is_billed = run.ready_at is not None and run.price.hourly_micros > 0
    news = f"{what}The time since then is refunded." if is_billed else what.strip()
    if run.phase in _UNDER_WAY and limits_for(session.owner, session.group).move_off_faulty_devices is not False:
        moves = not (run.job_id or run.stays_put)
        runs.interrupt(run, StopCause.DEVICE_FAULT, f"{news} {_outlook(session, device)}" if moves else news)
    elif run.phase in _UNDER_WAY:
        news += " From now on it is billed as usual. To move it, save your work and restart it."
        _tell(session, "is on a faulty device", news)
    elif run.ready_at:
        _tell(session, "was on a faulty device", news)
    metering.excuse(run, since, timezone.now())


def _deal_with_parked(run: Run, what: str, since: datetime) -> None:
    """Its memory is safe, and the card may recover. Only a job moves, since nobody is there to choose."""
    session = run.session
    if run.parked_at and since < run.parked_at:
        metering.excuse(run, since, run.parked_at)
    if run.job_id and limits_for(session.owner, session.group).move_off_faulty_devices is not False:
        runs.interrupt(run, StopCause.DEVICE_FAULT, what.strip())
    elif run.phase in _UNDER_WAY:
        choice = "It can resume once that is back in service. To start on another, pause it, which loses its memory."
        _tell(session, "is parked, and its card has failed", f"{what}{choice}")


def _cause(fault: Fault) -> str:
    """What else the sources say is for admins."""
    return f"{fault.reason} " if fault.xid else ""


def _outlook(session: Session, device: DeviceHealth) -> str:
    node = device.node
    if session.workspace_nodes != [node.name]:
        return "It resumes by itself when there is room."
    if node.cordoned:
        return f"Its files are only on {node}, which is cordoned, so it waits until that is back in service."
    return f"Its files are only on {node}, so it resumes when there is room there."


def _tell(session: Session, title: str, news: str) -> None:
    timeline.note(session, news)
    timeline.tell_owner(session, title, news)
