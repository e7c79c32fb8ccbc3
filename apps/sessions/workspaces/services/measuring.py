"""Asking running sessions how full their disks are, and their cluster whether those can grow."""

from collections import defaultdict
from datetime import timedelta

from django.db.models import Case, Exists, F, OuterRef, Q, When
from django.utils import timezone

from apps.core.models import save_all
from apps.core.parallel import ask_each
from apps.core.tasks import nudge
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.runtimes.folder_sizes import WORKSPACE
from apps.runtimes.protocol import Runtime, WorkloadStatus
from apps.sessions.models import Mount, Run, Session
from apps.sessions.states import ENDED_STATES, RunPhase
from apps.sessions.workspaces.models import WorkspaceDisk
from apps.sessions.workspaces.services import counting, readings
from apps.storage.models import Volume

MOST_MEASURED = 500  # In one sweep of one cluster.
MEASURING_SECONDS = 15

MOST_ASKED = 200  # In one sweep of one cluster.
ASKING_SECONDS = 5
ASK_AGAIN_AFTER = timedelta(minutes=5)


def nudge_measurements() -> None:
    for cluster_id in Cluster.objects.filter(retired_at=None, last_error="").values_list("pk", flat=True):
        nudge("measure_disks", cluster_id)


def measure(cluster_id: str) -> None:
    cluster = Cluster.objects.filter(pk=cluster_id, retired_at=None, last_error="").first()
    if cluster is None:
        return
    runtime = runtimes.runtime_for(cluster)
    _learn_classes(cluster, runtime)  # First, so that a warning can say whether the workspace can grow.
    if runs := _due(cluster):
        _measure(runs, runtime, is_local=cluster.is_local)


def take_last_reading(run: Run, runtime: Runtime, status: WorkloadStatus) -> None:
    """Of a run that is about to be removed. A pod that has ended cannot be asked, but this machine's folders can."""
    is_ending = status.is_over or any(breach.ends_run for breach in status.breaches)
    if is_ending and run.ready_at and run.node.cluster.is_local and not run.session.is_ended:
        _measure([run], runtime, is_local=True)


def _due(cluster: Cluster) -> list[Run]:
    """Those that have never been asked go first, and then the most overdue."""
    turn = Case(When(session__disk__asked_run_id=F("pk"), then="session__disk__due_at"))
    running = Run.objects.filter(node__cluster=cluster, phase=RunPhase.RUNNING).annotate(turn=turn)
    due = running.filter(Q(turn=None) | Q(turn__lte=timezone.now())).order_by(F("turn").asc(nulls_first=True), "pk")
    return list(due.select_related("session").defer("log_tail")[:MOST_MEASURED])


def _measure(runs: list[Run], runtime: Runtime, *, is_local: bool) -> None:
    volumes: dict[str, dict[str, str]] = defaultdict(dict)
    # A pod's figures are its owner's word, which is taken only about a volume that they could fill anyway.
    writable = Mount.objects.filter(run__in=runs, read_only=False)
    sizes_gib = {run.pk: {WORKSPACE: run.session.workspace_gib} for run in runs}
    for run_id, folder, volume_id, size_gib in writable.values_list("run", "folder", "volume", "volume__size_gib"):
        volumes[run_id][folder] = volume_id
        if size_gib:
            sizes_gib[run_id][folder] = size_gib
    folders, asked_at = {run.pk: list(volumes[run.pk]) for run in runs}, timezone.now()
    answers, failures = ask_each(
        lambda run: runtime.disk_usage(run.ref, folders[run.pk]), runs, seconds=MEASURING_SECONDS
    )
    counted = counting.count(answers, sizes_gib, runtime, is_local=is_local)
    # Before any stop, so that whoever is told of one can grow the volume.
    if ids := {volumes[run.pk][folder] for run, each in counted.items() for folder in each.used if folder}:
        Volume.objects.filter(pk__in=ids, is_counted=False).update(is_counted=True)
    readings.take_in({**answers, **failures}, volumes, asked_at=asked_at, counted=counted)
    counting.stop_overfillers(counted)


def _learn_classes(cluster: Cluster, runtime: Runtime) -> None:
    """Which workspaces can grow is learnt ahead of time, since a request to grow one cannot wait for the cluster."""
    _follow_changes(cluster)
    now, rows = timezone.now(), []
    # Until it has run, a session may yet go to another cluster. After that, its class never changes.
    has_run = Exists(Run.objects.filter(session=OuterRef("pk"), ready_at__isnull=False))
    unknown = Session.objects.filter(has_run, cluster=cluster, disk__expandable=None).exclude(state__in=ENDED_STATES)
    due = unknown.filter(Q(disk__class_asked_at=None) | Q(disk__class_asked_at__lte=now - ASK_AGAIN_AFTER))
    sessions = list(due.order_by(F("disk__class_asked_at").asc(nulls_first=True), "-pk")[:MOST_ASKED])
    answers, failures = ask_each(lambda each: runtime.workspace_class(each.workspace), sessions, seconds=ASKING_SECONDS)
    for session in sorted([*answers, *failures], key=lambda each: each.pk):
        rows.append(disk := WorkspaceDisk(session_id=session.pk, class_asked_at=now))
        if answer := answers.get(session):
            disk.storage_class, disk.expandable = answer.name, answer.expandable
    save_all(rows, ["storage_class", "expandable", "class_asked_at"])


def _follow_changes(cluster: Cluster) -> None:
    """An admin can allow or forbid expansion at any time, and the cluster's list of classes is kept up to date."""
    for expandable in (True, False):
        names = cluster.storage_classes.filter(present=True, expandable=expandable).values("name")
        outdated = WorkspaceDisk.objects.filter(
            session__cluster=cluster, storage_class__in=names, expandable=not expandable
        )
        if outdated.exists():  # Spares SQLite a writer's turn.
            outdated.update(expandable=expandable)
