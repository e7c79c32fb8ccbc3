"""Getting into a session, and reading what it printed."""

from dataclasses import dataclass, field
from datetime import timedelta
from http import HTTPStatus
from urllib.parse import quote, unquote, urlencode, urlsplit

from django.core.exceptions import ValidationError
from django.http.request import split_domain_port
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.catalog.models import App
from apps.core.errors import Refusal
from apps.core.limits import MAX_LOG_BYTES
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.personal.services.ssh_keys import authorized_keys
from apps.runtimes import ssh
from apps.runtimes.protocol import Runtime, RuntimeFailure
from apps.sessions import admission
from apps.sessions.models import Run, Session
from apps.sessions.services import gate, job_output
from apps.sessions.services.lifecycle import WrongState, require_no_job, require_owner
from apps.sessions.services.redaction import redacted
from apps.sessions.states import RunPhase

TICKET_LIFETIME = timedelta(minutes=2)  # The node's clock judges it.
_APP_PATHS = {App.JUPYTERLAB: "lab", App.TERMINAL: "terminals/1", App.VSCODE: "vscode/"}


class ClusterUnavailable(Refusal):
    code = "cluster_unavailable"
    status = HTTPStatus.SERVICE_UNAVAILABLE


class NoSuchApp(Refusal):
    code = "no_such_app"


class NoSshKey(Refusal):
    code = "no_ssh_key"


@dataclass(frozen=True)
class Tunnel:
    url: str = field(repr=False)
    ticket: str = field(repr=False)
    user: str = ssh.USER


def connect(session: Session, *, actor: User, console: str, app: App | None = None) -> str:
    """Return a link to one of the session's apps, by default the first.

    Through a gate it works once, and otherwise for as long as the present run lasts. `console` is the Host
    of the request that asks.
    """
    run = _run_to_enter(session, actor)
    app = app or next(iter(session.apps), App.JUPYTERLAB)
    if app not in session.apps:
        offered = ", ".join(each.label for each in session.apps)
        raise NoSuchApp(f"This session does not have {app.label}. It has {offered}.", apps=session.apps)
    audit.record("session.connect", session, actor=actor)
    if run.gate != Cluster.Gate.PLAIN:
        return gate.issue_link(run, _APP_PATHS[app])
    return f"{_base_url(run, console)}{_APP_PATHS[app]}?{urlencode({'token': run.secret})}"


def connect_to_port(session: Session, port: int, path: str = "", *, actor: User, console: str) -> str:
    """As `connect`, to whatever listens on a port inside the session."""
    run = _run_to_enter(session, actor)
    if ".." in unquote(path).partition("?")[0].replace("\\", "/").split("/"):
        raise ValidationError({"path": "Give a path without “..”."})
    target = f"proxy/{port}/{quote(path.lstrip('/'), safe='/?&=%#')}"
    audit.record("session.connect", session, actor=actor, after={"port": port})
    if run.gate != Cluster.Gate.PLAIN:
        return gate.issue_link(run, target)
    # By way of the sign-in page, so that the person's server is not handed the token in its query string.
    return f"{_base_url(run, console)}login?{urlencode({'next': urlsplit(run.url).path + target, 'token': run.secret})}"


def open_tunnel(session: Session, *, actor: User) -> Tunnel:
    """Return the way to one SSH connection, for the keys that its owner has now."""
    run = _run_to_enter(session, actor)
    if run.node.cluster.is_local:
        raise NoSuchApp(
            "Sessions on the server's own machine have no SSH. Use JupyterLab's terminal.", apps=session.apps
        )
    if not (keys := authorized_keys(actor.pk)):
        raise NoSshKey("You have not uploaded an SSH key. Run: gsharectl keys add")
    audit.record("session.connect", session, actor=actor, after={"app": "ssh"})
    url = gate.tunnel_url(run) if run.gate == Cluster.Gate.PLAIN else gate.issue_tunnel_link(run)
    ticket = ssh.ticket(keys, secret=run.secret, expires_at=timezone.now() + TICKET_LIFETIME)
    return Tunnel(f"ws{url.removeprefix('http')}", ticket)


def read_log(session: Session, *, actor: User) -> str:
    """The end of the latest run's output, which is kept when the run ends."""
    if not actor.is_super_admin:
        require_owner(session, actor, "read the log of")
    run = session.runs.select_related("node__cluster").first()
    if run and run.job:
        return job_output.read_end(run.job, MAX_LOG_BYTES)
    if run is None or run.is_settled:
        return run.log_tail if run else ""
    try:
        return live_log(run, runtimes.runtime_for(run.node.cluster)) or run.log_tail
    except RuntimeFailure as error:
        raise ClusterUnavailable(f"The log cannot be read just now. {error}") from None


def live_log(run: Run, runtime: Runtime) -> str:
    return redacted(runtime.logs(run.ref, max_bytes=MAX_LOG_BYTES), run)


def _run_to_enter(session: Session, actor: User) -> Run:
    require_owner(session, actor, "open")
    admission.check_standing(session)
    require_no_job(session, "opened")
    if run := session.runs.filter(phase=RunPhase.RUNNING, job=None).first():
        return run
    raise WrongState(session, "opened")


def _base_url(run: Run, console: str) -> str:
    """A local session that listens on every address is reached by the name that reached the console."""
    host, _port = split_domain_port(console)
    return run.url.replace("//0.0.0.0:", f"//{host}:").replace("//[::]:", f"//{host}:")
