"""The address of a session's apps or of one of its ports, and the way back from an address."""

from urllib.parse import urlsplit

from django.conf import settings
from django.db import transaction
from django.db.models import Q

from apps.core.errors import LimitReached, Refusal
from apps.fleet.models import Cluster
from apps.fleet.services import inventory
from apps.runtimes.origins import Form, Place, SessionDomain
from apps.runtimes.relay import APP
from apps.sessions.models import OriginPort, Session
from apps.sessions.states import ACTIVE_STATES

# Each is its owner's for good, so one person must not be able to use them all up.
MOST_ORIGIN_PORTS_EACH = 20


class NoAddress(Refusal):
    code = "no_address"


def url_of(session: Session, port: int = APP) -> str:
    """It ends in "/", and is the same for every run, unless the session domain is a range of ports."""
    if (cluster := session.cluster) is None:
        raise NoAddress("It has no address until it has been placed.")
    if cluster.origin_problem or (domain := cluster.served_domain) is None:
        raise NoAddress(f"An admin has to give this cluster's sessions an address first. {cluster.origin_problem}")
    if domain.form is Form.PORTS:
        return domain.url_at(_origin_port(session, port, domain.ports))
    return domain.url(Place(session.pk, port))


def url_if_any(session: Session, port: int = APP) -> str | None:
    """For showing. In a range of ports a resting session has none, since another of its owner's may take its number."""
    domain = session.cluster.served_domain if session.cluster else None
    if domain and domain.form is Form.PORTS and session.state not in ACTIVE_STATES:
        return None
    try:
        return url_of(session, port)
    except (NoAddress, LimitReached):
        return None


def base_path(session: Session, cluster: Cluster) -> str:
    domain = cluster.served_domain
    return urlsplit(domain.url(Place(session.pk))).path if domain and domain.form is Form.PATHS else "/"


def locate(authority: str, path: str) -> Place | None:
    """Say what an address stands for, whoever may see that."""
    clusters = Cluster.objects.registered().exclude(session_domain="")
    domains = {settings.SESSION_DOMAIN, *(cluster.served_domain for cluster in clusters)}
    return next(filter(None, (_place_in(domain, authority, path) for domain in domains if domain)), None)


def _place_in(domain: SessionDomain, authority: str, path: str) -> Place | None:
    found = domain.locate(authority, path)
    if not isinstance(found, int):
        return found
    taken = OriginPort.objects.filter(pk=found).exclude(session=None).values_list("session", "port").first()
    return Place(*taken) if taken else None


def _origin_port(session: Session, port: int, numbers: range) -> int:
    in_range = OriginPort.objects.filter(number__gte=numbers[0], number__lte=numbers[-1])
    if origin := in_range.filter(session=session, port=port).first():
        return origin.number
    with transaction.atomic():
        inventory.lock_fleet()
        if origin := in_range.filter(session=session, port=port).first():
            return origin.number
        OriginPort.objects.filter(session=session, port=port).update(session=None)  # From an earlier range.
        own = in_range.filter(owner=session.owner_id)
        # A visitor may have left a service worker at a shared port, which must never come to control JupyterLab.
        alike = own.filter(port=APP) if port == APP else own.exclude(port=APP)
        number = alike.filter(Q(session=None) | ~Q(session__state__in=ACTIVE_STATES)).values_list("pk").first()
        if number is None and own.count() >= MOST_ORIGIN_PORTS_EACH:
            raise LimitReached(
                f"This server has {MOST_ORIGIN_PORTS_EACH} addresses for each person, and yours are in use. "
                "Pause a session whose ports you no longer need."
            )
        origin = OriginPort(
            number=number[0] if number else _unused(numbers), owner_id=session.owner_id, session=session, port=port
        )
        origin.save()
        return origin.number


def _unused(numbers: range) -> int:
    if unused := set(numbers).difference(OriginPort.objects.values_list("pk", flat=True)):
        return min(unused)
    raise NoAddress("Every port for sessions has an owner. An admin has to widen GSHARE_SESSION_DOMAIN's range.")
