"""Keeping what sweeps measure. A sweep only adds small rows, and a run's history is rewritten once for many of them."""

from collections import defaultdict
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from apps.core.models import save_all
from apps.fleet.models import MetricSource
from apps.metrics.usage import Usage
from apps.runtimes.series import MAX_SAMPLE_AGE
from apps.sessions.models import Run
from apps.sessions.states import RunPhase
from apps.sessions.usage.models import UsageHistory, UsageReading
from apps.sessions.usage.stretches import Measure

FOLD_AFTER = timedelta(minutes=10)
# For one transaction, which on SQLite keeps every other writer waiting.
_MOST_RUNS = 100
_MOST_READINGS = 5000


def record(cluster_id: str, usage: Usage) -> None:
    since = usage.since
    if usage.source is not MetricSource.PROMETHEUS:  # Only it remembers what happened while gShare was not looking.
        since = max(since, usage.until - MAX_SAMPLE_AGE)
    # The sweep may have paused a run since it measured it.
    runs = Run.objects.filter(node__cluster=cluster_id, phase__in=[RunPhase.RUNNING, RunPhase.STOPPING])
    UsageReading.objects.bulk_create(
        UsageReading(
            run_id=run_id,
            since=max(since, ready_at or since),
            until=usage.until,
            **{measure.key: getattr(reading, measure.key) for measure in Measure},
        )
        for run_id, ready_at in runs.values_list("pk", "ready_at")
        if (reading := usage.readings.get(run_id))
    )


def fold_old_readings() -> None:
    due = UsageReading.objects.filter(until__lte=timezone.now() - FOLD_AFTER).values_list("run", flat=True)
    while run_ids := list(due.distinct().order_by("run_id")[:_MOST_RUNS]):
        _fold(run_ids)


@transaction.atomic
def _fold(run_ids: list[str]) -> None:
    UsageHistory.objects.bulk_create([UsageHistory(run_id=run_id) for run_id in run_ids], ignore_conflicts=True)
    histories = list(UsageHistory.objects.filter(run__in=run_ids).order_by("run_id").select_for_update())
    readings = list(UsageReading.objects.filter(run__in=run_ids).order_by("until")[:_MOST_READINGS])
    of_run = defaultdict(list)
    for reading in readings:
        of_run[reading.run_id].append(reading)
    for history in histories:
        history.add(of_run[history.run_id])
    save_all(histories, ["since", "until", "point_seconds", "points"])
    UsageReading.objects.filter(pk__in=[reading.pk for reading in readings]).delete()
