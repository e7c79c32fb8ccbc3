"""Workers and beat, judged by the records that tasks leave. So it works from any machine, and for `gshare up`."""

import json
import time
from collections.abc import Callable, Collection, Iterable
from datetime import timedelta

from celery import current_app
from django.conf import settings
from django.db.models import Max, Sum
from django.utils import timezone

from apps.monitoring.models import TaskRecord
from apps.operations.doctor import stores
from apps.runtimes.protocol import Check, Verdict

_ERRAND = "nudge_webhooks"  # A sweep that costs one query, and may run at any time.
_POLL_SECONDS = 0.2
_MISSED_TURNS = 4
_LEAST_PATIENCE = timedelta(minutes=2)

_WORKER_RUNS = Check("Worker", Verdict.OK, "It has just run a task.")
_BEAT_RUNS = Check("Beat", Verdict.OK, "It is sending sweeps.")
_NO_BEAT = Check("Beat", Verdict.FAILED, "No sweep is being sent. Start `gshare beat` with this REDIS_URL.")


def worker_and_beat(*, seconds: float) -> list[Check]:
    """Wait for a sweep, which takes both. If none comes, an errand of our own tells which is missing."""
    if _see_a_run_of(settings.CELERY_BEAT_SCHEDULE.keys() - {_ERRAND}, seconds=seconds / 2):
        return [_WORKER_RUNS, _BEAT_RUNS, sweeps()]
    if not settings.REDIS_URL:
        problem = "No sweep is running. Start `gshare up` on this data, or read its log."
        return [Check(name, Verdict.FAILED, problem) for name in ("Worker", "Beat")]
    waiting_before = _waiting()
    if _see_a_run_of([_ERRAND], seconds=seconds / 2, after=_send_errand):
        return [_WORKER_RUNS, _NO_BEAT]
    waiting = _waiting()
    problem = (
        f"None ran a task in time, and {waiting} wait. Start `gshare worker` with this REDIS_URL and DATABASE_URL. "
        "If one runs, read its log, or add another."
    )
    return [
        Check("Worker", Verdict.FAILED, problem),
        _BEAT_RUNS if _is_a_sweep_among(waiting - waiting_before) else _NO_BEAT,
    ]


def _see_a_run_of(names: Collection[str], *, seconds: float, after: Callable[[], None] = lambda: None) -> bool:
    def traces() -> object:
        """Until a restore is confirmed, the frequent sweeps only say that they rest."""
        return TaskRecord.objects.filter(name__in=names).aggregate(Sum("runs"), Max("rested_at"))

    before, deadline = traces(), time.monotonic() + seconds
    after()
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        if traces() != before:
            return True
    return False


def _period_of(sweep: str) -> timedelta:
    return timedelta(seconds=current_app.conf.beat_schedule[sweep]["schedule"])


def _send_errand() -> None:
    current_app.send_task(_ERRAND, retry=False, ignore_result=True, expires=60)


def _waiting() -> int:
    with stores.redis() as client:
        return int(client.llen(current_app.conf.task_default_queue))


def _is_a_sweep_among(newest: int) -> bool:
    """Of the messages that came last. Only beat sends this one, and it does so every second."""
    with stores.redis() as client:
        messages = client.lrange(current_app.conf.task_default_queue, 0, newest - 1) if newest > 0 else []
    return any(json.loads(message)["headers"]["task"] == "watch_changes" for message in messages)


def sweeps() -> Check:
    return judge_sweeps(TaskRecord.objects.filter(name__in=settings.CELERY_BEAT_SCHEDULE))


def judge_sweeps(records: Iterable[TaskRecord]) -> Check:
    if not (late := [record.name for record in records if _is_late(record)]):
        return Check("Sweeps", Verdict.OK, "None is overdue.")
    fix = "Unless gShare started within the last minute, the worker's log says why."
    return Check("Sweeps", Verdict.WARNING, f"These have not succeeded lately: {', '.join(late)}. {fix}")


def _is_late(record: TaskRecord) -> bool:
    patience = max(_MISSED_TURNS * _period_of(record.name), _LEAST_PATIENCE)
    return record.well_at is None or timezone.now() - record.well_at > patience
