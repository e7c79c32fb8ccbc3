"""Giving Celery the tasks of the table."""

import logging
import time
from contextlib import nullcontext
from enum import StrEnum
from typing import Any

import celery
from celery import states
from django.db import DatabaseError
from django.utils.module_loading import import_string

from apps.core.parallel import CallFailed
from apps.core.suspension import is_suspended
from apps.core.tasks import note_begun, repeating_flight, single_flight
from apps.monitoring.services import task_records
from workers.table import TASKS, Overlap, Task

logger = logging.getLogger(__name__)


class Outcome(StrEnum):
    """What a task returns if it did not do its work."""

    SKIPPED = "skipped"
    FAILED = "failed"


class RecordedTask(celery.Task):  # type: ignore[type-arg]  # Generic only in its stub.
    """Keeps each run's duration and outcome for `/metrics`."""

    def before_start(self, task_id: str, args: Any, kwargs: Any) -> None:
        self.request.update(began=time.monotonic())  # Threads share a task, but each has its own request.

    def after_return(self, status: str, retval: Any, *_: Any, **__: Any) -> None:
        if retval is Outcome.SKIPPED:
            return
        has_succeeded = status == states.SUCCESS and retval is not Outcome.FAILED
        try:
            seconds = time.monotonic() - self.request.get("began")
            task_records.record(self.name, seconds=seconds, has_succeeded=has_succeeded)
        except DatabaseError as error:
            logger.warning("Could not record a run of %s: %s", self.name, error)


def _register(name: str, task: Task) -> None:
    for step in task.steps:
        import_string(step)  # A wrong path stops the worker now, and not one sweep for ever.

    @celery.shared_task(name=name, base=RecordedTask)
    def run(*ids: str) -> Outcome | None:
        if not task.while_suspended and is_suspended():
            if task.every:
                task_records.record_rest(name)
            return Outcome.SKIPPED
        note_begun(name)
        flight = repeating_flight if task.overlap is Overlap.REPEATED else single_flight
        with nullcontext(True) if task.overlap is Overlap.ALLOWED else flight(name, *ids) as is_first:
            if not is_first:
                return Outcome.SKIPPED
            failed = [step for step in task.steps if not _succeeds(step, ids)]
        return Outcome.FAILED if failed else None


def _succeeds(step: str, ids: tuple[str, ...]) -> bool:
    try:
        import_string(step)(*ids)
    except CallFailed as error:  # Another machine's fault, so our traceback would not help.
        logger.warning("%s failed for %s: %s", step, " ".join(ids), error)
    except Exception:
        logger.exception("%s failed for %s", step, " ".join(ids))
    else:
        return True
    return False


for _name, _task in TASKS.items():
    _register(_name, _task)
