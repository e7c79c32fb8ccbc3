"""What a gateway asks: whom a link, a ticket or an API token admits, and whose visits have ended.

`gateway` is the cluster whose own gateway asks, or None for the control plane's. Each hears only of its own runs.
"""

import secrets
from collections.abc import Collection
from datetime import timedelta
from urllib.parse import urlsplit

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.accounts.services import use_token
from apps.audit import services as audit
from apps.core import secret_store
from apps.core.errors import Forbidden
from apps.core.tasks import nudge
from apps.fleet.models import Cluster
from apps.personal.services.ssh_keys import authorized_keys
from apps.runtimes.admissions import Admission, digest
from apps.runtimes.origins import Form
from apps.sessions.models import ConnectLink, Session, Visit, VisitQuerySet
from apps.sessions.services import access, origins, timeline

PROGRAM_VISIT = timedelta(hours=1)  # A program's calls within this time are one visit.
_NOTE_AGAIN_AFTER = timedelta(hours=1)  # Or a loop of rsync would bury the rest of the timeline.
_SPENT = "A link to a session works once, within a minute. Open the session from gShare again."
_MOST_IDS_IN_A_QUERY = 500


def enter(gateway: Cluster | None, link: str, authority: str) -> tuple[Admission, str]:
    """Trade a link for the cookie that stands for its visit."""
    cookie = secrets.token_urlsafe(32)
    return _admission(_redeem(gateway, link, authority, Visit.Kind.BROWSER, cookie_digest=digest(cookie))), cookie


def enter_by_ssh(gateway: Cluster | None, ticket: str, authority: str) -> tuple[Admission, list[str]]:
    """Also return the keys that may sign in."""
    visit = _redeem(gateway, ticket, authority, Visit.Kind.SSH)
    return _admission(visit), list(authorized_keys(visit.user_id))


def admit_program(gateway: Cluster | None, secret: str, authority: str, path: str) -> Admission:
    if (token := use_token(secret)) is None:
        raise _denial("The API token is unknown, expired or revoked.")
    place = origins.locate(authority, path)
    session = Session.objects.enterable_by(token.user).filter(pk=place.session_id).first() if place else None
    if not (place and session and session.cluster and _is_served_by(gateway, session.cluster)):
        audit.record_denial(actor=token.user, target="gateway", target_id="", attempt=authority)
        raise Forbidden("No session that you may enter is at this address.")
    run = access.run_to_enter(session, token.user, place.port)
    recent = _served_by(gateway).filter(entered_at__gt=timezone.now() - PROGRAM_VISIT, kind=Visit.Kind.PROGRAM)
    if not (visit := recent.filter(run=run, port=place.port, token=token).first()):
        with transaction.atomic():
            visit = access.begin_visit(run, access.Visitor(token.user, token=token), Visit.Kind.PROGRAM, place.port)
            _note_entry(visit)
    return _admission(visit)


def link_to_port(gateway: Cluster | None, visit_id: str, port: int, path: str) -> str:
    """For a visitor who follows `proxy/<port>/`, and may have no sign-in to the console."""
    if (visit := _served_by(gateway).filter(pk=visit_id, kind=Visit.Kind.BROWSER).first()) is None:
        raise Forbidden("Your visit to this session has ended.")
    session, visitor = visit.run.session, access.Visitor(visit.user, visit.sign_in, visit.token)
    return access.connect_again(session, visitor, port, urlsplit(origins.url_of(session, port)).path + path)


def changes(gateway: Cluster | None, known: Collection[str]) -> tuple[list[str], list[Admission]]:
    """Return which of the visits that a gateway knows have ended, and the browsers' that it has yet to know.

    So every replica knows every browser, and can keep it in while the control plane is away.
    """
    entered = _served_by(gateway).exclude(entered_at=None)
    kinds = dict(entered.order_by().values_list("pk", "kind"))
    new = [pk for pk in kinds.keys() - known if kinds[pk] == Visit.Kind.BROWSER]
    batches = (new[start : start + _MOST_IDS_IN_A_QUERY] for start in range(0, len(new), _MOST_IDS_IN_A_QUERY))
    visits = (visit for batch in batches for visit in _with_runs(Visit.objects.filter(pk__in=batch)))
    return [pk for pk in known if pk not in kinds], [_admission(visit) for visit in visits]


def hint_at_wish(gateway: Cluster | None, run_id: str) -> None:
    """Something in the run may be waiting for its cards."""
    if _served_by(gateway).filter(run=run_id).exclude(entered_at=None).exists():
        nudge("follow_parking", run_id)


def end_ssh(gateway: Cluster | None, visit_id: str) -> None:
    Visit.objects.filter(pk__in=_served_by(gateway).filter(pk=visit_id, kind=Visit.Kind.SSH).values("pk")).delete()


def in_class(gateway: Cluster | None, visit_ids: Collection[str]) -> list[Visit]:
    """Those of these for which JupyterLab shows a hand to raise."""
    return list(filter(_is_in_class, _served_by(gateway).filter(pk__in=visit_ids).exclude(entered_at=None)))


def spent() -> VisitQuerySet:
    """Those that nobody can use any more."""
    is_unused = Q(entered_at=None, created_at__lt=timezone.now() - 2 * access.LINK_LIFETIME)
    return Visit.objects.filter(is_unused | ~Q(pk__in=Visit.objects.allowed().values("pk")))


def _served_by(gateway: Cluster | None) -> VisitQuerySet:
    cluster = "run__session__cluster"
    has_none = Q(**{f"{cluster}__session_domain": ""}) | Q(**{f"{cluster}__gateway_token_digest": ""})
    return _with_runs(Visit.objects.allowed().filter(Q(**{cluster: gateway}) if gateway else has_none))


def _with_runs(visits: VisitQuerySet) -> VisitQuerySet:
    return visits.select_related("run__session__cluster", "run__session__from_template__template")


def _is_served_by(gateway: Cluster | None, cluster: Cluster) -> bool:
    return cluster == gateway if gateway else not cluster.has_own_gateway


def _redeem(gateway: Cluster | None, secret: str, authority: str, kind: Visit.Kind, cookie_digest: str = "") -> Visit:
    link = ConnectLink.objects.filter(digest=digest(secret), expires_at__gt=timezone.now())
    visit = _served_by(gateway).filter(pk__in=link.values("visit"), kind=kind).first()
    if visit and urlsplit(visit.url).netloc == authority:
        with transaction.atomic():
            if link.delete()[0]:  # The deletion is the check, so of any number of racing requests only one succeeds.
                visit.cookie_digest = cookie_digest
                _note_entry(visit)
                return visit
    raise _denial(_SPENT)


def _note_entry(visit: Visit) -> None:
    visit.entered_at = timezone.now()
    Visit.objects.filter(pk=visit.pk).update(entered_at=visit.entered_at, cookie_digest=visit.cookie_digest)
    session = visit.run.session
    if visit.user_id != session.owner_id:
        audit.record("session.visit", session, actor=visit.user, after={"by": visit.kind, "port": visit.port or None})
        what = f"port {visit.port}" if visit.port else "the session"
        how = {Visit.Kind.SSH: " by SSH", Visit.Kind.PROGRAM: " with an API token"}.get(Visit.Kind(visit.kind), "")
        news = f"{visit.user} entered {what}{how}."
        if not session.timeline.filter(reason=news, created_at__gt=visit.entered_at - _NOTE_AGAIN_AFTER).exists():
            timeline.note(session, news)


def _is_in_class(visit: Visit) -> bool:
    session = visit.run.session
    link = getattr(session, "from_template", None)
    is_own = visit.user_id == session.owner_id and visit.kind == Visit.Kind.BROWSER and not visit.port
    return is_own and link is not None and link.template.owner_id is None


def _denial(message: str) -> Forbidden:
    audit.record_denial(actor=None, target="gateway", target_id="", attempt=message)
    return Forbidden(message)


def _admission(visit: Visit) -> Admission:
    run, cluster = visit.run, visit.run.session.cluster
    assert cluster is not None  # noqa: S101 - a session that has a run has been placed
    domain = cluster.served_domain
    shares_cookies = domain is None or domain.form is not Form.NAMES
    return Admission(
        id=visit.pk,
        cookie_digest=visit.cookie_digest,
        url=visit.url,
        port=visit.port,
        cookie_prefix=f"{secret_store.derive('cookies', f'{run.session_id} {visit.port}')[:16]}." * shares_cookies,
        run_id=run.pk,
        namespace=run.namespace,
        relay_address=run.relay_address if cluster.is_local or cluster.has_own_gateway else "",
        cluster_id=cluster.pk,
        credential=run.relay_credential,
        countersign=run.relay_lock.countersign,
        app_path="" if run.job_id else run.base_path,
        app_token=run.secret,
        has_cards=bool(run.gpu_count),
        is_in_class=_is_in_class(visit),
    )
