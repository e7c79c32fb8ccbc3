"""Changing a session's state or reason. The caller holds the session's lock."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.models import save_all
from apps.core.tasks import nudge_first
from apps.notifications.models import Notification
from apps.notifications.services import notify_all
from apps.sessions.models import Event, Run, Session
from apps.sessions.pricing import Price
from apps.sessions.states import NEXT_STATES, STILL_STATES, State

_KEPT = ("kept_gpu_rate_micros", "kept_preset_rate_micros")


def lock_session(session_id: str) -> Session:
    return Session.objects.with_related().locked().get(pk=session_id)


@contextmanager
def locked_run(run: Run) -> Iterator[Run]:
    """Open a transaction, and yield the run as it is now, with it and its session locked."""
    with transaction.atomic():
        session = lock_session(run.session_id)
        yield session.runs.locked().get(pk=run.pk)


def move(session: Session, state: State, reason: str, *, actor: User | None = None, action: str = "") -> None:
    move_all({session: reason}, state, actor=actor, action=action)


def move_all(
    reasons: Mapping[Session, str],
    state: State,
    *,
    actor: User | None = None,
    action: str = "",
    also: Iterable[str] = (),
) -> None:
    """`also` names other fields to be saved in the same query."""
    now, entries = timezone.now(), []
    for session, reason in reasons.items():
        previous = State(session.state)
        if state not in NEXT_STATES[previous]:
            raise RuntimeError(f"{session.pk} cannot go from {previous} to {state}.")
        session.state, session.reason, session.state_changed_at = state, reason, now
        session.expires_at, session.expiry_warnings = None, 0  # They were about the pause that this ends.
        session.kept_gpu_rate_micros = session.kept_preset_rate_micros = None  # And these about the wait.
        before, after = {"state": previous}, {"state": state, "reason": reason}
        entries.append(audit.entry(f"session.{action or state}", session, actor=actor, before=before, after=after))
    _save_with_events(
        list(reasons), ["state", "reason", "state_changed_at", "expires_at", "expiry_warnings", *_KEPT, *also]
    )
    audit.record_all(entries)
    if state in STILL_STATES:
        nudge_first("advance_jobs", [session.pk for session in reasons if session.job_id])


def keep_price(session: Session, price: Price) -> None:
    """A queued session starts at no more than this, whatever the rates are by then and whichever model it gets."""
    session.kept_gpu_rate_micros, session.kept_preset_rate_micros = price.gpu_rate_micros, price.preset_rate_micros
    session.save(update_fields=_KEPT)


def explain(session: Session, reason: str) -> None:
    """Give the present state a new reason."""
    explain_all({session: reason})


def explain_all(reasons: Mapping[Session, str]) -> None:
    changed = [session for session, reason in reasons.items() if reason and reason != session.reason]
    for session in changed:
        session.reason = reasons[session]
    _save_with_events(changed, ["reason"])


def note(session: Session, news: str) -> None:
    """Add to the timeline, and leave the present state its reason."""
    Event.objects.create(session=session, state=session.state, reason=news)


def come_to_rest(session: Session, reason: str, *, start_failed: bool) -> None:
    """`failed` is only for a session that has no files yet, so it never hides anyone's."""
    move(session, State.FAILED if start_failed and not session.has_files else State.PAUSED, reason)


def tell_owner(session: Session, news: str, details: str) -> None:
    tell_owners({session: details}, news)


def tell_owners(details: Mapping[Session, str], news: str) -> None:
    """Nothing is said of a throwaway: its sweep gives one notice for all."""
    notify_all(
        [
            Notification(user=session.owner, title=f"“{session}” {news}", body=body, path=session.get_absolute_url())
            for session, body in details.items()
            if not session.is_throwaway
        ]
    )


def _save_with_events(sessions: list[Session], fields: list[str]) -> None:
    save_all(sessions, fields)
    Event.objects.bulk_create(Event(session_id=s.pk, state=s.state, reason=s.reason) for s in sessions)
