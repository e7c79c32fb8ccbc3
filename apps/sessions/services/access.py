"""Getting into a session, and reading what it printed."""

from http import HTTPStatus
from urllib.parse import urlencode

from django.http.request import split_domain_port

from apps.accounts.models import User
from apps.audit import services as audit
from apps.catalog.models import App
from apps.core.errors import Refusal
from apps.core.limits import MAX_LOG_BYTES
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.runtimes.protocol import Runtime, RuntimeFailure
from apps.sessions import admission
from apps.sessions.models import Run, Session
from apps.sessions.services import gate
from apps.sessions.services.lifecycle import WrongState, require_owner
from apps.sessions.states import RunPhase

_APP_PATHS = {App.JUPYTERLAB: "lab", App.TERMINAL: "terminals/1", App.VSCODE: "vscode/"}


class ClusterUnavailable(Refusal):
    code = "cluster_unavailable"
    status = HTTPStatus.SERVICE_UNAVAILABLE


class NoSuchApp(Refusal):
    code = "no_such_app"


def connect(session: Session, *, actor: User, console: str, app: App | None = None) -> str:
    """Return a link to one of the session's apps, by default the first.

    Through a gate it works once, and otherwise for as long as the present run lasts. `console` is the Host
    of the request that asks.
    """
    require_owner(session, actor, "open")
    admission.check_standing(session)
    app = app or session.apps[0]
    if app not in session.apps:
        offered = ", ".join(each.label for each in session.apps)
        raise NoSuchApp(f"This session does not have {app.label}. It has {offered}.", apps=session.apps)
    run = session.runs.filter(phase=RunPhase.RUNNING).first()
    if run is None:
        raise WrongState(session, "opened")
    audit.record("session.connect", session, actor=actor)
    if run.gate != Cluster.Gate.PLAIN:
        return gate.issue_link(run, _APP_PATHS[app])
    # A local session that listens on every address is reached by the name that reached the console.
    host, _port = split_domain_port(console)
    base = run.url.replace("//0.0.0.0:", f"//{host}:").replace("//[::]:", f"//{host}:")
    return f"{base}{_APP_PATHS[app]}?{urlencode({'token': run.secret})}"


def read_log(session: Session, *, actor: User) -> str:
    """The end of the latest run's output, which is kept when the run ends."""
    if not actor.is_super_admin:
        require_owner(session, actor, "read the log of")
    run = session.runs.select_related("node__cluster").first()
    if run is None or run.is_settled:
        return run.log_tail if run else ""
    try:
        return live_log(run, runtimes.runtime_for(run.node.cluster)) or run.log_tail
    except RuntimeFailure as error:
        raise ClusterUnavailable(f"The log cannot be read just now. {error}") from None


def live_log(run: Run, runtime: Runtime) -> str:
    text = runtime.logs(run.ref, max_bytes=MAX_LOG_BYTES)
    return text.replace(run.secret, "(hidden)").replace("\0", "")  # PostgreSQL cannot store NUL.
