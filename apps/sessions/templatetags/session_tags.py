from collections.abc import Iterable

from django import template

from apps.sessions.models import Session
from apps.sessions.states import State

register = template.Library()

_BRIEF_STATES = {State.STARTING, State.PAUSING, State.TERMINATING}


@register.filter
def is_changing(session: Session) -> bool:
    """Whether its next state is only moments away, so that a page should look again soon."""
    return session.state in _BRIEF_STATES


@register.filter
def any_changing(sessions: Iterable[Session]) -> bool:
    return any(map(is_changing, sessions))
