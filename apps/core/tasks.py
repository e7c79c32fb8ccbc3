"""Asking for background work. The tasks themselves are in `workers.tasks`."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import Any

from celery import current_app, signals
from django.core.cache import cache
from django.db import transaction
from kombu.exceptions import OperationalError
from redis import RedisError

from apps.core.request_id import ID_KEY, current_request_id, nudging_request_id

logger = logging.getLogger(__name__)

SINGLE_FLIGHT_SECONDS = 30
PENDING_SECONDS = 15
MOST_NUDGES_AT_ONCE = 50


class Task(StrEnum):
    POLL_CLUSTER = "poll_cluster"
    PROBE_CLUSTER = "probe_cluster"
    CLEAN_UP_CLUSTER = "clean_up_cluster"
    KEEP_NETWORK_POLICIES = "keep_network_policies"
    PUSH_CORDON = "push_cordon"
    REMOVE_STRAY = "remove_stray"
    CHECK_ROUTE = "check_route"
    RECONCILE_RUN = "reconcile_run"
    RENEW_TIME_LIMIT = "renew_time_limit"
    PLACE_QUEUED = "place_queued"
    ADVANCE_JOBS = "advance_jobs"
    COLLECT_OUTPUT = "collect_output"
    MEASURE_DISKS = "measure_disks"
    EXPAND_WORKSPACE = "expand_workspace"
    PURGE_WORKSPACE = "purge_workspace"
    LOCATE_WORKSPACE = "locate_workspace"
    DISCOVER_STORAGE = "discover_storage"
    EXPAND_VOLUME = "expand_volume"
    LOCATE_VOLUME = "locate_volume"
    PURGE_VOLUME = "purge_volume"
    SWEEP_CLUSTER = "sweep_cluster"
    CHECK_BACKENDS = "check_backends"
    CHECK_CLUSTER_HEALTH = "check_cluster_health"
    SYNC_METRIC_ACCESS = "sync_metric_access"
    SEND_EMAIL = "send_email"
    SEND_INVITATION = "send_invitation"
    SEND_WEBHOOKS = "send_webhooks"


# One run of these does everything there is, so a nudge is dropped while another has yet to begin.
_COALESCED = {Task.PLACE_QUEUED}


def nudge(task: Task, *ids: str) -> None:
    """Have a task run once the current transaction commits. If that fails, a sweep finds the work."""
    headers = {ID_KEY: current_request_id.get() or nudging_request_id.get()}

    def send() -> None:
        if task in _COALESCED and _is_pending(task):
            return
        try:
            current_app.send_task(task.value, ids, headers=headers, retry=False, ignore_result=True)
        except OperationalError as error:
            logger.warning("Could not send %s, which is left to the next sweep: %s", task, error)

    transaction.on_commit(send)


@signals.task_prerun.connect
def _take_up_request_id(task: Any, **_: object) -> None:
    nudging_request_id.set(task.request.get(ID_KEY) or "")


@signals.task_postrun.connect
def _drop_request_id(**_: object) -> None:
    nudging_request_id.set("")


def nudge_first(task: Task, ids: Sequence[str]) -> None:
    """Nudge for the first of many rows, and leave the rest to the task's sweep."""
    for row_id in ids[:MOST_NUDGES_AT_ONCE]:
        nudge(task, row_id)


def note_begun(task: Task) -> None:
    """A coalesced task calls this before it reads anything, so that any later change is nudged anew."""
    with suppress(RedisError):
        cache.delete(f"pending:{task}")


def _is_pending(task: Task) -> bool:
    with suppress(RedisError):
        return not cache.add(f"pending:{task}", True, PENDING_SECONDS)
    return False


def for_each(ids: Iterable[str], action: Callable[[str], object]) -> None:
    """Sweep over rows, so that one that raises does not stall the rest."""
    for row_id in list(ids):
        try:
            action(row_id)
        except Exception:
            logger.exception("%s failed for %s", action.__name__, row_id)


@contextmanager
def single_flight(*name: str) -> Iterator[bool]:
    """Yield False while the same work is under way elsewhere.

    This keeps a slow cluster from filling every worker. Correctness never rests on it.
    """
    key = ":".join(["flight", *name])
    is_first = True
    with suppress(RedisError):
        is_first = cache.add(key, True, SINGLE_FLIGHT_SECONDS)
    try:
        yield is_first
    finally:
        if is_first:
            with suppress(RedisError):
                cache.delete(key)


@contextmanager
def repeating_flight(task: str, *ids: str) -> Iterator[bool]:
    """As `single_flight`, but if any was turned away, the task is nudged again: it may have read too early."""
    wanted = ":".join(["wanted", task, *ids])
    with suppress(RedisError):
        cache.set(wanted, True, SINGLE_FLIGHT_SECONDS)  # First, or the one under way could end without seeing it.
    with single_flight(task, *ids) as is_first:
        if is_first:
            with suppress(RedisError):
                cache.delete(wanted)
        yield is_first
    with suppress(RedisError):
        if is_first and cache.get(wanted):
            nudge(Task(task), *ids)
