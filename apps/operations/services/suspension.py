"""Suspending a database that has just been restored, in the restore's own transaction."""

from datetime import datetime, timedelta

from allauth.account.models import EmailConfirmation
from allauth.socialaccount.models import SocialToken
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX, make_password
from django.contrib.sessions.models import Session as SignIn
from django.db.models import F, Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import ApiToken, User
from apps.audit import head
from apps.audit import services as audit
from apps.core import suspension
from apps.core.models import IdempotencyKey, Restore
from apps.core.wording import format_moment
from apps.fleet.models import Node
from apps.monitoring.tenants.models import MetricsToken
from apps.notifications.services import notify_super_admins
from apps.people.models import Invitation
from apps.sessions.models import ConnectLink, Job, Session, SessionShare, Visit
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
    _end_credentials()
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


def _end_credentials() -> None:
    """End people's ways in. Any of them may have been revoked after the backup was made."""
    now = timezone.now()
    for model in (SignIn, ConnectLink, IdempotencyKey, EmailConfirmation, SocialToken):
        model.objects.all().delete()
    Visit.objects.all().delete()
    SessionShare.objects.all().delete()
    ApiToken.objects.filter(revoked_at=None).update(revoked_at=now)
    MetricsToken.objects.filter(revoked_at=None).update(revoked_at=now)
    unanswered = Invitation.objects.filter(accepted_at=None, revoked_at=None, expires_at__gt=now)
    unanswered.update(digest="", expires_at=now, email_due_at=None)
    _end_reset_links()


def _end_reset_links() -> None:
    """They are not stored. Each is signed over its person's password hash and the second of their last sign-in."""
    User.objects.exclude(last_login=None).update(last_login=F("last_login") + timedelta(seconds=1))
    never_signed_in = User.objects.filter(last_login=None)
    without_password = never_signed_in.filter(password__startswith=UNUSABLE_PASSWORD_PREFIX) | never_signed_in.filter(
        password=""
    )
    without_password.update(password=make_password(None))  # An invitation can still give them their first.
    never_signed_in.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).update(last_login=F("created_at"))
