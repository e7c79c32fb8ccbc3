"""Letting a person into a session. Each way in begins a `Visit`, which a gateway then takes up through `visits`."""

import secrets
from dataclasses import dataclass, field
from datetime import timedelta
from urllib.parse import quote, unquote, urlencode, urlsplit

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts.models import ApiToken, User
from apps.audit import services as audit
from apps.catalog.models import App
from apps.core.errors import Forbidden, Refusal
from apps.core.wording import listed
from apps.fleet import local_sandbox
from apps.personal.services.ssh_keys import authorized_keys
from apps.runtimes import ssh
from apps.runtimes.admissions import ENTER_PATH, SSH_PATH, digest
from apps.runtimes.relay import APP
from apps.sessions import admission
from apps.sessions.lessons.services import arrivals
from apps.sessions.models import ConnectLink, Job, Run, Session, Visit
from apps.sessions.services import origins
from apps.sessions.services.lifecycle import WrongState, require_no_job, require_owner
from apps.sessions.states import RunPhase

LINK_LIFETIME = timedelta(seconds=60)
MOST_VISITS = 200  # Of one kind, by one person to one run. Past that, the oldest end.
_APP_PATHS = {App.JUPYTERLAB: "lab", App.TERMINAL: "terminals/1", App.VSCODE: "vscode/"}


class NoSuchApp(Refusal):
    code = "no_such_app"


class NoSshKey(Refusal):
    code = "no_ssh_key"


class NoRelay(Refusal):
    code = "no_relay"


class NotRunning(Refusal):
    code = "wrong_state"


@dataclass(frozen=True)
class Visitor:
    """A person, with the sign-in or the API token that they showed. Their visit ends when that does."""

    user: User
    sign_in: str = field(default="", repr=False)
    token: ApiToken | None = None


@dataclass(frozen=True)
class Tunnel:
    url: str
    ticket: str = field(repr=False)
    user: str = ssh.USER


def connect(session: Session, visitor: Visitor, app: App | None = None) -> str:
    """Return a link that opens one of the session's apps once, by default the first."""
    run = _run_with_apps(session, visitor)
    app = app or next(iter(session.apps), App.JUPYTERLAB)
    if app not in session.apps:
        offered = ", ".join(each.label for each in session.apps)
        raise NoSuchApp(f"This session does not have {app.label}. It has {offered}.", apps=session.apps)
    return _link(begin_visit(run, visitor, Visit.Kind.BROWSER), run.base_path + _APP_PATHS[app])


def connect_to_port(session: Session, visitor: Visitor, port: int, path: str = "") -> str:
    """As `connect`, to whatever listens on a port inside the session."""
    run = run_to_enter(session, visitor.user, port)
    if ".." in unquote(path).partition("?")[0].replace("\\", "/").split("/"):
        raise ValidationError({"path": "Give a path without “..”."})
    visit = begin_visit(run, visitor, Visit.Kind.BROWSER, port)
    return _link(visit, urlsplit(visit.url).path + quote(path.lstrip("/"), safe="/?&=%#"))


def connect_again(session: Session, visitor: Visitor, port: int, target: str) -> str:
    """As `connect`, to the path and query that a browser asked the gateway for."""
    run = run_to_enter(session, visitor.user, port) if port else _run_with_apps(session, visitor)
    return _link(begin_visit(run, visitor, Visit.Kind.BROWSER, port), target)


def open_tunnel(session: Session, visitor: Visitor) -> Tunnel:
    """Return the way to one SSH connection, for the keys that the visitor has now."""
    run = run_to_enter(session, visitor.user, APP)
    if not authorized_keys(visitor.user.pk):
        raise NoSshKey("You have not uploaded an SSH key. Run: gsharectl keys add")
    visit = begin_visit(run, visitor, Visit.Kind.SSH)
    return Tunnel(f"ws{visit.url.removeprefix('http')}{SSH_PATH}", _issue_secret(visit))


def address(session: Session, user: User, port: int = APP) -> str:
    """The plain address, which opens nothing by itself."""
    _check_is_let_in(session, user, port)
    if session.is_ended:
        raise WrongState(session, "reached")
    return origins.url_of(session, port)


def session_running(job: Job, user: User) -> Session:
    """The way into a job is its session's, but only during its turn, or it would lead into another job."""
    require_owner(job.session, user, "open")
    if not job.runs.filter(phase=RunPhase.RUNNING).exists():
        raise NotRunning("A job has ports and SSH only while it runs.", state=job.state)
    return job.session


def run_to_enter(session: Session, user: User, port: int) -> Run:
    """`VisitQuerySet.allowed` goes on asking the same."""
    _check_is_let_in(session, user, port)
    admission.check_standing(session)
    if (run := session.runs.filter(phase=RunPhase.RUNNING).first()) is None:
        raise WrongState(session, "opened") if user.pk == session.owner_id else NotRunning("It is not running now.")
    if not run.relay_address:
        raise NoRelay("It began before gShare was upgraded, and cannot be opened just yet. Try again in a minute.")
    return run


@transaction.atomic
def begin_visit(run: Run, visitor: Visitor, kind: Visit.Kind, port: int = APP) -> Visit:
    user, url = visitor.user, origins.url_of(run.session, port)
    if kind is Visit.Kind.BROWSER and port == APP and not run.base_path.startswith(urlsplit(url).path):
        raise origins.NoAddress("The address of sessions has changed since this one began. Restart it.")
    details = {"app": "ssh"} if kind is Visit.Kind.SSH else {"port": port} if port else None
    audit.record("session.connect", run.session, actor=user, after=details)
    if user.pk == run.session.owner_id:
        arrivals.note_owner_came(run.session)
    if surplus := list(run.visits.filter(user=user, kind=kind).values_list("pk", flat=True)[MOST_VISITS - 1 :]):
        Visit.objects.filter(pk__in=surplus).delete()
    credentials = {"sign_in": visitor.sign_in, "token": visitor.token, "times_reset": user.times_reset}
    return run.visits.create(kind=kind, user=user, port=port, url=url, **credentials)


def end_unattended_visits(user: User) -> None:
    """On signing out. A page that `gsharectl open` opened has no sign-in to end with, but may be in that browser."""
    Visit.objects.filter(user=user, kind=Visit.Kind.BROWSER, sign_in="").delete()


def _check_is_let_in(session: Session, user: User, port: int) -> None:
    if user.pk == session.owner_id:
        return
    ports = set(session.shares.held_by(user).values_list("port", flat=True))
    if Session.objects.open_to_staff(user).filter(pk=session.pk).exists():
        ports.add(APP)
    if not ports:
        raise Forbidden("Only its owner, and those whom they share it with, can open a session.")
    if not ports & {APP, port}:
        raise Forbidden(f"Of this session, only this is shared with you: port {listed(list(map(str, sorted(ports))))}.")
    # Without a sandbox, a shell in a local session is a shell on the server, and so is a way to any port.
    if (port == APP or port not in ports) and (cluster := session.cluster):
        if not cluster.is_open_to(user):
            raise Forbidden(f"{cluster} is not open to you.")
        running = session.runs.filter(phase=RunPhase.RUNNING).values_list("pk", flat=True)
        is_guarded = cluster.is_local and not (cluster.simulated or user.is_super_admin)
        if is_guarded and any(map(local_sandbox.keeps_members_out_of, running)):
            raise Forbidden("This session began without a sandbox. Ask its owner to restart it.")


def end_other_sign_ins_visits(user: User, sign_in: str) -> None:
    """For a change that ends sign-ins only as each next comes to the console, which a visitor need never do."""
    Visit.objects.filter(user=user).exclude(sign_in__in=["", sign_in]).delete()


def _run_with_apps(session: Session, visitor: Visitor) -> Run:
    if session.owner_id == visitor.user.pk:
        require_no_job(session, "opened")
    run = run_to_enter(session, visitor.user, APP)
    if run.job_id:
        raise NoSuchApp("It is running a job, which has ports and SSH but no apps.", apps=[])
    return run


def _link(visit: Visit, target: str) -> str:
    return f"{visit.url}{ENTER_PATH}?{urlencode({'next': target, 'link': _issue_secret(visit)})}"


def _issue_secret(visit: Visit) -> str:
    secret, expires_at = secrets.token_urlsafe(32), timezone.now() + LINK_LIFETIME
    ConnectLink.objects.create(digest=digest(secret), run=visit.run, visit=visit, expires_at=expires_at)
    return secret
