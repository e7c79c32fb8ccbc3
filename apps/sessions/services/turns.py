"""Pacing the creation of GPU pods on each node.

HAMi binds one pod to a node at a time. Every pod that it turns away costs it requests that the next bind needs, and
then waits for longer each time, so a class that is created all at once starts far later than one that is fed in. A run
keeps its turn only until its pod is bound, so the pace is the cluster's own.
"""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from apps.core.tasks import nudge
from apps.runtimes.protocol import WorkloadStatus
from apps.sessions.models import Run, RunQuerySet
from apps.sessions.states import RunPhase

TURNS_PER_NODE = 4  # More than one, so that their claims are provisioned side by side.
TURN = timedelta(seconds=15)  # A pod that waits for anything but the node's lock holds nobody up for longer.
LONGEST_WAIT = timedelta(minutes=10)  # Or a node that binds nothing would cost each four in its line that long.

_NOT_YET_CREATED = Q(turn_ends_at=None, seen_at=None, lease_until=None)


def waiting() -> RunQuerySet:
    return _starting().filter(_NOT_YET_CREATED)


def must_wait(run: Run) -> bool:
    """Needs no lock: only those ahead of it count, and they only ever leave."""
    if not _takes_turns(run) or run.turn_ends_at or run.seen_at or run.lease_until:
        return False
    if timezone.now() - run.created_at > LONGEST_WAIT:
        return False
    ahead = _starting().filter(_NOT_YET_CREATED | Q(turn_ends_at__gt=timezone.now()), node=run.node_id, pk__lt=run.pk)
    return ahead.count() >= TURNS_PER_NODE


def step_aside(run: Run) -> None:
    """For a run that waits for something else first, and must not hold up those behind it."""
    if _takes_turns(run) and not run.turn_ends_at:
        Run.objects.filter(pk=run.pk, turn_ends_at=None).update(turn_ends_at=timezone.now())


def follow(run: Run, status: WorkloadStatus) -> None:
    if not (_takes_turns(run) and run.turn_ends_at):
        return
    now, row = timezone.now(), Run.objects.filter(pk=run.pk)
    if status.node_busy and run.turn_ends_at < now + TURN - timedelta(seconds=3):  # Not a write at every look.
        row.update(turn_ends_at=now + TURN)
    elif not status.unbound and run.turn_ends_at > now:
        row.update(turn_ends_at=now)
        for run_id in waiting().filter(node=run.node_id).order_by("pk").values_list("pk", flat=True)[:TURNS_PER_NODE]:
            nudge("reconcile_run", run_id)


def _takes_turns(run: Run) -> bool:
    return run.phase == RunPhase.STARTING and run.gpu_count > 0 and not run.node.cluster.is_local


def _starting() -> RunQuerySet:
    return Run.objects.filter(phase=RunPhase.STARTING, gpu_count__gt=0)
