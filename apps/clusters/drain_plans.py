"""What a drain does to its node and to the sessions there. `maintenance` carries it out. Nothing is written."""

from copy import copy
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.core.exceptions import ValidationError
from django.utils import timezone

from apps.core.plans import Consequence, comfort, loss, remark
from apps.core.wording import format_duration, format_moment, listed
from apps.fleet.models import Node
from apps.health.models import DeviceHealth
from apps.sessions.models import Run
from apps.sessions.services.planned_stops import NOTICE, SHORTEST_NOTICE
from apps.sessions.states import RunPhase, StopCause

FURTHEST_DRAIN = timedelta(days=366)


@dataclass(frozen=True)
class DrainPlan:
    node: Node  # As it is before.
    deadline: datetime
    mode: str
    closes_now: bool
    reopens: bool  # Only this drain had closed it, and is now put off.
    runs: list[Run]

    @property
    def consequences(self) -> list[Consequence]:
        """Empty for a first drain of a node on which nothing runs."""
        by_fate: dict[str, list[str]] = {}
        for run in self.runs:
            by_fate.setdefault(_fate_of(run), []).append(f"“{run.session}” ({run.session.owner})")
        said = [loss(fate, f"{listed(names, 20)}.") for fate, names in by_fate.items()]
        if self.runs:
            said.append(remark(f"That is at {format_moment(self.deadline)}. Their owners are told now."))
        if self.node.drain_at:
            said.append(remark(f"This replaces the drain that was planned for {format_moment(self.node.drain_at)}."))
        return [*said, self._of_the_node()] if said else []

    def _of_the_node(self) -> Consequence:
        if self.closes_now:
            return remark("It takes no new sessions from now on.")
        if self.node.cordoned and not self.reopens:
            return remark("It stays cordoned, since this drain is not the only reason for that.")
        whose = "sessions whose files are on it" if self.mode == Node.DrainMode.TERMINATE else "sessions"
        until = f"It takes {whose} until {format_duration(NOTICE)} before the deadline."
        return comfort("It opens again.", until) if self.reopens else remark(until)


def plan_drain(node: Node, *, mode: str, at: datetime | None) -> DrainPlan:
    now = timezone.now()
    if at and not now - SHORTEST_NOTICE <= at <= now + FURTHEST_DRAIN:
        raise ValidationError({"at": "Give a time within the next year."})
    deadline = max(at or now, now + SHORTEST_NOTICE)
    closes_now = deadline <= now + NOTICE
    reopens = node.cordoned and node.cordoned_for_drain and not closes_now and not _has_fatal_fault(node)
    draining = copy(node)
    draining.drain_at, draining.drain_mode = deadline, mode
    staying = draining.runs.unsettled().exclude(phase=RunPhase.STOPPING).defer("log_tail").order_by("pk")
    return DrainPlan(node, deadline, mode, closes_now, reopens, list(staying.select_related("session__owner", "job")))


def _has_fatal_fault(node: Node) -> bool:
    """One that came while it was closed anyway made no cordon of its own."""
    return any(device.needs_cordon for device in DeviceHealth.objects.with_standing().filter(node=node))


def _fate_of(run: Run) -> str:
    if run.drain_cause == StopCause.DRAIN_TERMINATE:
        return "Terminated, and their files deleted:"
    if run.job:
        return "Their jobs begin again from the top:" if run.job.requeue else "Their jobs are stopped for good:"
    if run.stays_put:
        return "Paused, losing what is in memory:"
    if run.is_tied_to_node:
        return "Stopped until the node is open again, since their files are only there:"
    return "Moved when there is room, losing what is in memory:"
