"""Suspending a database that has just been restored, in the restore's own transaction."""

from datetime import datetime

from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from apps.audit import head
from apps.audit import services as audit
from apps.core import suspension
from apps.core.models import Restore
from apps.core.wording import format_moment
from apps.fleet.models import Node
from apps.notifications.services import notify_super_admins
from apps.operations.services import credentials
from apps.sessions.models import Job, Session
from apps.sessions.services import timeline
from apps.sessions.states import STILL_STATES, State
from apps.storage.models import Volume


def begin(*, backup_made_at: datetime) -> Restore:
    in_doubt: dict[str, QuerySet[Session] | QuerySet[Job] | QuerySet[Volume] | QuerySet[Node]] = {
        "sessions": Session.objects.filter(~Q(state__in=STILL_STATES) | Q(job__isnull=False)),
        "jobs": Job.objects.unfinished(),
        "terminated": Session.objects.filter(state=State.TERMINATED).exclude(purge_due_at=None),
        "deleted_volumes": Volume.objects.exclude(purge_due_at=None),
        "drains": Node.objects.exclude(drain_at=None),
    }
    restore = Restore.objects.create(
        backup_made_at=backup_made_at,
        in_doubt={kind: list(rows.values_list("pk", flat=True)) for kind, rows in in_doubt.items()},
    )
    audit.record(head.RESTORE_ACTION, restore, actor=None, after={"backup_made_at": backup_made_at})
    credentials.end_all()
    waive_rent()
    for session in Session.objects.exclude(state__in=STILL_STATES).iterator():
        if session.state == State.QUEUED:
            timeline.explain(session, suspension.EXPLANATION)
        else:
            timeline.note(session, suspension.EXPLANATION)
    notify_super_admins(
        "A restore needs to be confirmed",
        f"The backup is of {format_moment(backup_made_at)}. {suspension.EXPLANATION}",
        path=reverse("admin:core_restore_confirm"),
    )
    return restore


def waive_rent() -> None:
    """Nothing shows whether a volume was deleted in the meantime, or what was paid for it."""
    Volume.objects.live().filter(rent_until__lt=timezone.now()).update(rent_until=timezone.now(), rent_remainder=0)
