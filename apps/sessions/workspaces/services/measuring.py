"""Asking running sessions how full their disks are."""

from collections import defaultdict

from django.db.models import Case, F, Q, When
from django.utils import timezone

from apps.core.tasks import nudge
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.runtimes.protocol import Runtime
from apps.sessions.models import Mount, Run
from apps.sessions.states import RunPhase
from apps.sessions.workspaces.services import classes, readings
from apps.sessions.workspaces.services.disk_requests import ask_each

MOST_MEASURED = 500  # In one sweep of one cluster.
MEASURING_SECONDS = 15


def nudge_measurements() -> None:
    for cluster_id in Cluster.objects.filter(retired_at=None, last_error="").values_list("pk", flat=True):
        nudge("measure_disks", cluster_id)


def measure(cluster_id: str) -> None:
    cluster = Cluster.objects.filter(pk=cluster_id, retired_at=None, last_error="").first()
    if cluster is None:
        return
    runtime = runtimes.runtime_for(cluster)
    classes.learn(cluster, runtime)  # First, so that a warning can say whether the workspace can grow.
    if runs := _due(cluster):
        _measure(runs, runtime)


def _due(cluster: Cluster) -> list[Run]:
    """Those that have never been asked go first, and then the most overdue."""
    turn = Case(When(session__disk__asked_run_id=F("pk"), then="session__disk__due_at"))
    running = Run.objects.filter(node__cluster=cluster, phase=RunPhase.RUNNING).annotate(turn=turn)
    due = running.filter(Q(turn=None) | Q(turn__lte=timezone.now())).order_by(F("turn").asc(nulls_first=True), "pk")
    return list(due.select_related("session").defer("log_tail")[:MOST_MEASURED])


def _measure(runs: list[Run], runtime: Runtime) -> None:
    volumes: dict[str, dict[str, str]] = defaultdict(dict)
    # A pod's figures are its owner's word, which is taken only about a volume that they could fill anyway.
    writable = Mount.objects.filter(run__in=runs, read_only=False)
    for run_id, folder, volume_id in writable.values_list("run", "folder", "volume"):
        volumes[run_id][folder] = volume_id
    folders, asked_at = {run.pk: list(volumes[run.pk]) for run in runs}, timezone.now()
    answers = ask_each(lambda run: runtime.disk_usage(run.ref, folders[run.pk]), runs, seconds=MEASURING_SECONDS)
    readings.take_in(answers, volumes, asked_at=asked_at)
