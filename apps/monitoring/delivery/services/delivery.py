"""Running the passes that are due. A lease in the database gives each group one writer at a time."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from threading import BoundedSemaphore, Thread

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.models import F, Sum
from django.utils import timezone

from apps.accounts.models import Group
from apps.core.errors import Refusal, describe
from apps.core.models import save_all
from apps.core.parallel import throttled
from apps.monitoring.delivery import spec, targets, tenancy
from apps.monitoring.delivery.models import Cursor, MetricAccess
from apps.monitoring.delivery.passes import BACKFILL, LONGEST_BACKOFF, PASS_SECONDS, Pass
from apps.monitoring.delivery.services import accesses

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=2 * PASS_SECONDS)
MAX_GROUPS_PER_SWEEP = 200
COSTLY_CPU_SECONDS = 0.5

_FINDINGS = ["due_at", "collected_until", "series_count", "matched", "unmatched", "error"]
_PROGRESS = [field.name for field in Cursor._meta.concrete_fields if field.name not in ("id", "access", "replica")]

_connection_turns = BoundedSemaphore(2)


def start_due() -> list[Thread]:
    """Give each group that has work a thread of its own, so that a slow target holds up no worker and no other."""
    busy = MetricAccess.objects.leased().values("group")
    due = MetricAccess.objects.due().exclude(group__in=busy).values_list("group", flat=True)
    threads = []
    for group_id in list(dict.fromkeys(due))[:MAX_GROUPS_PER_SWEEP]:
        threads.append(thread := Thread(target=deliver, args=[group_id], name=f"deliver-{group_id}", daemon=True))
        thread.start()
    return threads


def deliver(group_id: str) -> None:
    """Run a pass over each of the group's deliveries that is due."""
    try:
        for _ in range(accesses.MAX_PER_GROUP):
            with _own_connection():
                if (access := _claim(group_id)) is None:
                    return
                work = _prepare(access)
            cpu_seconds = _run(work) if work else 0
            with _own_connection():
                _record(access, list(work.cursors.values()) if work else [], cpu_seconds=cpu_seconds)
    except Exception:
        logger.exception("Delivery failed for %s", group_id)  # Its lease runs out.


@transaction.atomic
def _claim(group_id: str) -> MetricAccess | None:
    """One pass at a time for the whole group also makes its cap exact."""
    Group.objects.select_for_update(no_key=True).filter(pk=group_id).first()
    accesses.stop_orphans(group_id)
    rows = MetricAccess.objects.filter(group=group_id)
    if rows.leased().exists() or not (access := rows.due().select_related("group", "cluster").locked().first()):
        return None
    access.leased_until = timezone.now() + LEASE
    access.save(update_fields=["leased_until"])
    return access


def _prepare(access: MetricAccess) -> Pass | None:
    access.due_at = timezone.now() + LONGEST_BACKOFF  # Unless the pass knows better.
    try:
        source, wanted = tenancy.source_of(access), spec.parse(access.spec)
        target = wanted.target and targets.with_secrets(wanted.target, access.secrets_reference)
    except tenancy.OutOfScope:
        accesses.remove(access.pk)  # The next listing finds whose the resource is now.
        return None
    except (Refusal, ValidationError) as error:
        access.error = describe(error)
        return None
    if target is None:
        return None
    others = access.group.metric_accesses.exclude(pk=access.pk).filter(series_count__gt=F("extra_series"))
    taken = others.aggregate(taken=Sum(F("series_count") - F("extra_series"), default=0))["taken"]
    allowance = max(settings.DELIVERY_MAX_SERIES - taken, 0) + access.extra_series
    return Pass(access, wanted, target, source, tenancy.reach_of(access, source), allowance=allowance)


def _run(work: Pass) -> float:
    """Return the CPU seconds that it took."""
    began = time.thread_time()
    try:
        work.run()
    except Exception:  # The group's other deliveries go on, and so does what this one had written.
        logger.exception("A pass failed for %s", work.access.pk)
        work.access.error = "gShare failed while delivering. Its log has the details."
    return time.thread_time() - began + work.writers_cpu_seconds


@transaction.atomic
def _record(access: MetricAccess, cursors: list[Cursor], *, cpu_seconds: float) -> None:
    row = MetricAccess.objects.filter(pk=access.pk, leased_until=access.leased_until)
    if not row.locked().exists():  # It was deleted, or another writer has taken over.
        return
    save_all([cursor for cursor in cursors if cursor.pk], _PROGRESS)
    Cursor.objects.bulk_create([cursor for cursor in cursors if not cursor.pk])
    access.cursors.filter(is_current=False, delivered_until__lt=timezone.now() - BACKFILL).delete()
    row.filter(revision=access.revision).update(**{name: getattr(access, name) for name in _FINDINGS})
    row.update(leased_until=None, last_gap=access.last_gap)
    if cpu_seconds > COSTLY_CPU_SECONDS:  # No group keeps more than a third of a core busy.
        rested = timezone.now() + timedelta(seconds=2 * cpu_seconds)
        MetricAccess.objects.filter(group=access.group_id, due_at__lt=rested).update(due_at=rested)


@contextmanager
def _own_connection() -> Iterator[None]:
    """The database, for a thread that outlives the task which started it.

    Connect outside the pool, which Celery closes after every task, and hold nothing while waiting on a target.
    """
    if connections.all(initialized_only=True):  # Whoever opened it looks after it.
        yield
        return
    connection = connections[DEFAULT_DB_ALIAS]
    options = {name: value for name, value in connection.settings_dict["OPTIONS"].items() if name != "pool"}
    connection.settings_dict = connection.settings_dict | {"OPTIONS": options}
    with throttled(_connection_turns, seconds=60):
        try:
            yield
        finally:
            connection.close()
            del connections[DEFAULT_DB_ALIAS]
