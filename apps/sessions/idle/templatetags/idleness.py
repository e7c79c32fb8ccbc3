from django import template

from apps.accounts.models import User
from apps.sessions.idle.models import Watch
from apps.sessions.idle.outlook import Outlook, outlook_of
from apps.sessions.models import Session
from apps.sessions.states import State

register = template.Library()


@register.simple_tag
def idle_outlook(session: Session) -> Outlook | None:
    return outlook_of(session) if session.state == State.RUNNING else None


@register.simple_tag
def idle_warnings(user: User) -> list[Outlook]:
    watches = Watch.objects.warning(user).select_related("run__session__owner", "run__session__group")
    return [outlook_of(watch.run.session) for watch in watches]
