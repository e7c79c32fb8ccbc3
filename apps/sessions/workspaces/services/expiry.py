"""Terminating sessions that have been paused for longer than their policy allows, after two warnings."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from apps.catalog.models import Policy
from apps.catalog.policies import Limits, Rulebook, limits_for
from apps.core.tasks import for_each
from apps.core.wording import counted, format_moment
from apps.notifications.models import Topic
from apps.notifications.services import notify
from apps.sessions.models import Session
from apps.sessions.services import lifecycle, timeline
from apps.sessions.states import RESTING_STATES

# How long before the end each warning comes: this much, or this part of the limit if that is less.
WARNINGS = ((timedelta(days=7), 2), (timedelta(days=1), 4))


def sweep() -> None:
    resting = Session.objects.filter(state__in=RESTING_STATES)
    if not Policy.objects.filter(max_paused_seconds__gt=0).exists():
        resting = resting.exclude(expires_at=None)
    rules = Rulebook.for_everyone()
    sessions = resting.select_related("owner", "group").iterator()
    for_each((s.pk for s in sessions if _needs_review(s, _limit(rules.limits_for(s.owner, s.group)))), _review)


def _needs_review(session: Session, limit: timedelta | None) -> bool:
    if limit is None or _is_reprieved(session, limit):
        return session.expires_at is not None
    return timezone.now() >= _deadline(session, limit) - _lead(session, limit)


@transaction.atomic
def _review(session_id: str) -> None:
    session = timeline.lock_session(session_id)
    limit = _limit(limits_for(session.owner, session.group))
    if not (session.can_resume and _needs_review(session, limit)):
        return
    if limit is None or _is_reprieved(session, limit):
        session.expires_at, session.expiry_warnings = None, 0
        timeline.note(session, "Its policy has changed, so it does not expire as announced.")
    elif session.expiry_warnings < len(WARNINGS):
        # However late a warning comes, after an outage or a change of policy, it gives its full notice.
        session.expires_at = max(_deadline(session, limit), timezone.now() + _lead(session, limit))
        session.expiry_warnings += 1
        _warn(session, session.expires_at)
    else:
        hours = settings.WORKSPACE_RETENTION_HOURS if session.may_have_workspace else 0
        grace = f" It can be restored for {counted(hours, 'hour')}." if hours else ""
        lifecycle.terminate(session, actor=None, reason=f"It stayed paused for longer than its policy allows.{grace}")
        return
    session.save(update_fields=["expires_at", "expiry_warnings"])


def _limit(limits: Limits) -> timedelta | None:
    return timedelta(seconds=limits.max_paused_seconds) if limits.max_paused_seconds else None


def _is_reprieved(session: Session, limit: timedelta) -> bool:
    return session.expires_at is not None and session.state_changed_at + limit > session.expires_at


def _deadline(session: Session, limit: timedelta) -> datetime:
    return session.expires_at or session.state_changed_at + limit


def _lead(session: Session, limit: timedelta) -> timedelta:
    """How long before the deadline its next step is due."""
    if session.expiry_warnings >= len(WARNINGS):
        return timedelta()
    longest, parts = WARNINGS[session.expiry_warnings]
    return min(longest, limit / parts)


def _warn(session: Session, at: datetime) -> None:
    news = f"will be terminated at {format_moment(at, session.owner.zone)}"
    timeline.note(session, f"It {news}, unless it is resumed first.")
    body = "It has been paused for a long time. To keep its files, resume it, if only for a moment."
    if not session.owner.may_work_in(session.group):  # And so cannot resume it.
        body = "It has been paused for a long time. Download the files that you need before then."
    notify(session.owner, f"“{session}” {news}", body, path=session.get_absolute_url(), topic=Topic.STORAGE)
