"""Applying the retention settings, a batch at a time, so that no transaction is long."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.admin.models import LogEntry
from django.contrib.sessions.models import Session as SignIn
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.accounts.models import ApiToken
from apps.audit import pruning
from apps.catalog.models import Boost
from apps.credits.models import CreditRequest
from apps.monitoring.tenants.models import MetricsToken
from apps.notifications.models import Notification
from apps.sessions.idle.models import Reclamation
from apps.sessions.models import Event, Job, Run, SavedSize
from apps.sessions.states import RunPhase
from apps.sessions.usage.models import UsageHistory

logger = logging.getLogger(__name__)

BATCH_SIZE = 500
MOST_BATCHES = 20  # Of each table in one sweep. The next sweep goes on with a backlog.

Rows = QuerySet[Any]


def sweep() -> None:
    now = timezone.now()
    _in_batches(SignIn.objects.filter(expire_date__lt=now))
    for kind, days in settings.RETENTION_DAYS.items():
        if days:
            try:
                RULES[kind](now - timedelta(days=days))
            except Exception:  # So that one table does not stall the rest.
                logger.exception("Could not apply GSHARE_%s_DAYS", kind.upper())


def _in_batches(rows: Rows, forget: Callable[[Rows], object] = lambda batch: batch.delete()) -> None:
    for _ in range(MOST_BATCHES):
        ids = list(rows.order_by().values_list("pk", flat=True)[:BATCH_SIZE])
        if ids:
            with transaction.atomic():
                forget(rows.filter(pk__in=ids))
        if len(ids) < BATCH_SIZE:
            return


def _audit_log(before: datetime) -> None:
    _in_batches(LogEntry.objects.filter(action_time__lt=before))
    pruning.prune(before)


def _ended_tokens(before: datetime) -> None:
    ended = Q(expires_at__lt=before) | Q(revoked_at__lt=before)
    _in_batches(ApiToken.objects.filter(ended))
    _in_batches(MetricsToken.objects.filter(ended))
    _in_batches(Boost.objects.filter(expires_at__lt=before))


def _jobs(before: datetime) -> None:
    """A session with jobs to come keeps its earlier ones, which can ask for its workspace to be discarded."""
    with_hardware = Run.objects.live().exclude(job=None).values("job")
    _in_batches(Job.objects.filter(ended_at__lt=before, session__job=None).exclude(pk__in=with_hardware), _forget_jobs)


def _forget_jobs(batch: Rows) -> None:
    sizes = dict(batch.values_list("pk", "size"))
    Run.objects.filter(job__in=sizes).update(job=None, job_attempt=None)
    Job.objects.filter(pk__in=sizes).delete()
    SavedSize.objects.filter(pk__in=[size for size in sizes.values() if size]).delete()


def _session_logs(before: datetime) -> None:
    logged = Run.objects.filter(phase=RunPhase.ENDED, stopped_at__lt=before).exclude(log_tail="")
    _in_batches(logged, lambda batch: batch.update(log_tail=""))


def _usage_history(before: datetime) -> None:
    _in_batches(UsageHistory.objects.filter(run__phase=RunPhase.ENDED, run__stopped_at__lt=before))


RULES: dict[str, Callable[[datetime], None]] = {
    "audit_log": _audit_log,
    "credit_request": lambda before: _in_batches(CreditRequest.objects.filter(closed_at__lt=before)),
    "ended_token": _ended_tokens,
    "job": _jobs,
    "notification": lambda before: _in_batches(Notification.objects.filter(created_at__lt=before)),
    "reclamation": lambda before: _in_batches(Reclamation.objects.filter(paused_at__lt=before)),
    "session_log": _session_logs,
    "timeline": lambda before: _in_batches(Event.objects.filter(created_at__lt=before)),
    "usage_history": _usage_history,
}
