"""Asking for background work. `workers/table.py` says what each task's name stands for."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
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


# One run of these does everything there is, so a nudge is dropped while another has yet to begin.
_COALESCED = {"place_queued", "release_jobs"}


def nudge(task: str, *ids: str) -> None:
    """Have a task run once the current transaction commits. If that fails, a sweep finds the work."""
    headers = {ID_KEY: current_request_id.get() or nudging_request_id.get()}

    def send() -> None:
        if task in _COALESCED and _is_pending(task):
            return
        try:
            current_app.send_task(task, ids, headers=headers, retry=False, ignore_result=True)
        except OperationalError as error:
            logger.warning("Could not send %s, which is left to the next sweep: %s", task, error)

    transaction.on_commit(send)


@signals.task_prerun.connect
def _take_up_request_id(task: Any, **_: object) -> None:
    nudging_request_id.set(task.request.get(ID_KEY) or "")


@signals.task_postrun.connect
def _drop_request_id(**_: object) -> None:
    nudging_request_id.set("")


def nudge_first(task: str, ids: Sequence[str]) -> None:
    """Nudge for the first of many rows, and leave the rest to the task's sweep."""
    for row_id in ids[:MOST_NUDGES_AT_ONCE]:
        nudge(task, row_id)


def note_begun(task: str) -> None:
    """Before it reads anything, so that any later change is nudged anew."""
    if task in _COALESCED:
        with suppress(RedisError):
            cache.delete(f"pending:{task}")


def _is_pending(task: str) -> bool:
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
            nudge(task, *ids)
