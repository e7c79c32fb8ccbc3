from collections.abc import Iterable
from urllib.parse import urlsplit

from django import template
from django.conf import settings

from apps.accounts.models import User
from apps.catalog.models import Offering
from apps.fleet.models import Cluster, Device, NodePool
from apps.runtimes.origins import Form
from apps.sessions.models import Session
from apps.sessions.services import origins
from apps.sessions.states import State

register = template.Library()

_BRIEF_STATES = {State.STARTING, State.PARKING, State.RESUMING, State.PAUSING, State.TERMINATING}


@register.filter
def is_changing(session: Session) -> bool:
    """Whether its next state is only moments away, so that a page should look again soon."""
    return session.state in _BRIEF_STATES


@register.filter
def any_changing(sessions: Iterable[Session]) -> bool:
    return any(map(is_changing, sessions))


@register.inclusion_tag("sessions/parts/address.html")
def address(session: Session, port: int) -> dict[str, object]:
    url = origins.url_if_any(session, port)
    is_under_localhost = (urlsplit(url or "").hostname or "").endswith(".localhost")  # Unknown to an older curl.
    return {"session": session, "port": port, "url": url, "is_under_localhost": is_under_localhost}


@register.inclusion_tag("sessions/parts/why_no_cards.html")
def why_no_cards(user: User) -> dict[str, object]:
    """For someone who is offered none, so that any dedicated card is dedicated to others."""
    nodes = {"node__present": True, "node__cluster__in": Cluster.objects.registered()}
    cards = Device.objects.filter(present=True, offering__in=Offering.objects.enabled(), **nodes)
    dedicated = cards.filter(node__pool__in=NodePool.objects.exclude(group=None, organization=None))
    return {"user": user, "is_guest": user.is_only_a_guest, "are_dedicated": dedicated.exists()}


@register.inclusion_tag("sessions/parts/safari_hint.html", takes_context=True)
def safari_hint(context: template.RequestContext) -> dict[str, bool]:
    """Other browsers resolve names under localhost themselves. Those built on Chromium also say "Safari"."""
    agent, domain = context.request.headers.get("User-Agent", ""), settings.SESSION_DOMAIN
    is_under_localhost = bool(domain and domain.form is Form.NAMES and f".{domain.host}".endswith(".localhost"))
    return {"is_needed": is_under_localhost and "Safari/" in agent and "Chrom" not in agent}
