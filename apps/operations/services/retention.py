"""Deleting whatever has been kept for its time, a batch at a time, so that no transaction is long."""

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
from apps.audit.services import sealing
from apps.catalog.models import Boost
from apps.core.idempotency import KEY_LIFETIME
from apps.core.models import IdempotencyKey
from apps.core.tasks import for_each
from apps.credits.models import CreditRequest
from apps.health.models import Fault, HealthEvent
from apps.monitoring.tenants.models import MetricsToken
from apps.notifications.models import Notification, WebhookMessage
from apps.people.models import Import, Invitation
from apps.sessions.idle.models import Reclamation
from apps.sessions.models import ConnectLink, Event, Job, OutputPiece, Run, SavedSize, SessionShare, Sweep
from apps.sessions.services import visits
from apps.sessions.states import RunPhase
from apps.sessions.usage.models import UsageHistory

BATCH_SIZE = 500
MOST_BATCHES = 20  # Of each table in one sweep. The next sweep goes on with a backlog.

Rows = QuerySet[Any]


def sweep() -> None:
    now = timezone.now()
    days = settings.RETENTION_DAYS | {"health_history": settings.HEALTH_HISTORY_DAYS, "job_log": settings.JOB_LOG_DAYS}
    for_each((kind for kind in days if days[kind]), lambda kind: RULES[kind](now - timedelta(days=days[kind])))
    spent: dict[str, Rows] = {
        "sign-ins": SignIn.objects.filter(expire_date__lt=now),
        "links": ConnectLink.objects.filter(expires_at__lte=now),
        "visits": visits.spent(),
        "shares of sessions": SessionShare.objects.filter(expires_at__lte=now),
        "idempotency keys": IdempotencyKey.objects.filter(created_at__lt=now - KEY_LIFETIME),
        "imports": Import.objects.filter(created_at__lt=now - timedelta(days=7)),
        "webhook messages": WebhookMessage.objects.filter(created_at__lt=now - timedelta(days=30)),
        "invitations": Invitation.objects.filter(expires_at__lt=now - timedelta(days=90)),
    }
    for_each(spent, lambda name: _in_batches(spent[name]))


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
    sealing.prune(before)


def _ended_tokens(before: datetime) -> None:
    ended = Q(expires_at__lt=before) | Q(revoked_at__lt=before)
    _in_batches(ApiToken.objects.filter(ended))
    _in_batches(MetricsToken.objects.filter(ended))
    _in_batches(Boost.objects.filter(expires_at__lt=before))


def _health_history(before: datetime) -> None:
    _in_batches(HealthEvent.objects.filter(last_at__lt=before))
    _in_batches(Fault.objects.filter(closed_at__lt=before))


def _jobs(before: datetime) -> None:
    """A session with jobs to come keeps its earlier ones, which can ask for its workspace to be discarded."""
    with_hardware = Run.objects.live().exclude(job=None).values("job")
    old = Q(sweep=None, ended_at__lt=before) | Q(sweep__ended_at__lt=before)  # A sweep goes as a whole.
    _in_batches(Job.objects.filter(old, session__job=None).exclude(pk__in=with_hardware), _forget_jobs)
    _in_batches(Sweep.objects.filter(ended_at__lt=before, jobs=None), _forget_sweeps)


def _forget_jobs(batch: Rows) -> None:
    sizes = dict(batch.values_list("pk", "size"))
    Run.objects.filter(job__in=sizes).update(job=None, job_attempt=None)
    Job.objects.filter(pk__in=sizes).delete()
    SavedSize.objects.filter(pk__in=[size for size in sizes.values() if size]).delete()


def _forget_sweeps(batch: Rows) -> None:
    sizes = dict(batch.values_list("pk", "size"))
    Sweep.objects.filter(pk__in=sizes).delete()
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
    "health_history": _health_history,
    "job": _jobs,
    "job_log": lambda before: _in_batches(OutputPiece.objects.filter(job__ended_at__lt=before)),
    "notification": lambda before: _in_batches(Notification.objects.filter(created_at__lt=before)),
    "reclamation": lambda before: _in_batches(Reclamation.objects.filter(paused_at__lt=before)),
    "session_log": _session_logs,
    "timeline": lambda before: _in_batches(Event.objects.filter(created_at__lt=before)),
    "usage_history": _usage_history,
}
