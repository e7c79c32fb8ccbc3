"""What the name of a session or a job means. It is the caller's own, so an admin's slip ends nobody else's work."""

from typing import Any

import django_filters
from django.db.models import Q, QuerySet

from apps.accounts.models import User
from apps.core.api.names import Naming, is_id
from apps.core.wording import format_moment
from apps.sessions.models import Job, Session, SessionShare, Sweep
from apps.sessions.states import ENDED_STATES, JobState


def _about(row: Session | Job | Sweep) -> str:
    return f"{row.state}, made {format_moment(row.created_at)}"


def _live_first(rows: QuerySet[Session], user: User) -> list[QuerySet[Session]]:
    own = rows.filter(owner=user, is_throwaway=False)
    return [own.exclude(state__in=ENDED_STATES), own.filter(state__in=ENDED_STATES)]


def _own_then_shared(rows: QuerySet[Session], user: User) -> list[QuerySet[Session]]:
    """One's own wins even if it has ended. Otherwise a colleague could take its name, and what is copied there."""
    return [*_live_first(rows, user), rows.filter(pk__in=SessionShare.objects.held_by(user).values("session"))]


def _own_jobs(rows: QuerySet[Job], user: User) -> QuerySet[Job]:
    return rows.filter(session__owner=user)


SESSIONS = Naming(tiers=_live_first, about=_about)
SESSIONS_TO_RESTORE = Naming(tiers=lambda rows, user: _live_first(rows, user)[::-1], about=_about)
SESSIONS_TO_ENTER = Naming(tiers=_own_then_shared, about=lambda session: f"{session.owner}, {_about(session)}")
JOBS = Naming(tiers=lambda rows, user: [_own_jobs(rows, user)], about=_about)
SWEEPS = Naming(tiers=lambda rows, user: [rows.filter(session__owner=user)], about=_about)
JOBS_TO_ENTER = Naming(
    tiers=lambda rows, user: [_own_jobs(rows, user).filter(state=JobState.RUNNING), _own_jobs(rows, user)], about=_about
)


class OwnFilter(django_filters.CharFilter):  # type: ignore[misc]  # django-filter has no types.
    """`?session=` or `?sweep=`, by id, or by the name of any of the caller's own."""

    def filter(self, rows: QuerySet[Any], key: str) -> QuerySet[Any]:
        if not key:
            return rows
        by_name = Q((f"{self.field_name}__name", key), session__owner=self.parent.request.user)
        return rows.filter(Q((self.field_name, key)) if is_id(key) else by_name)
