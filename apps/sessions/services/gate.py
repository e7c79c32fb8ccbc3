"""Who the ingress controller may let into a run: the bearer of an unused link, or of the cookie it became.

Both belong to one run, and a run only moves forward. So whatever stops it, as disabling its owner does,
ends them for good.
"""

import hashlib
import secrets
from datetime import timedelta
from urllib.parse import urlencode, urlsplit

from django.utils import timezone

from apps.core import secret_store
from apps.fleet.models import Cluster
from apps.runtimes import ssh
from apps.sessions.models import ConnectLink, Run
from apps.sessions.states import RunPhase

LINK_LIFETIME = timedelta(seconds=60)
LINK_PARAMETER = "gshare_link"

# Written out, since having the ORM build it each time takes twice as long as running it. Joins take longer to plan.
_OPEN_RUN = """
    SELECT run.id, run.url FROM gpu_sessions_run run
    WHERE run.id = %s AND run.phase = %s AND run.gate <> %s AND run.job_id IS NULL AND (
        SELECT is_active FROM accounts_user
        WHERE id = (SELECT owner_id FROM gpu_sessions_session WHERE id = run.session_id)
    )
"""


def issue_link(run: Run, app_path: str) -> str:
    query = urlencode({"next": urlsplit(run.url).path + app_path, LINK_PARAMETER: _issue_token(run)})
    return f"{sign_in_url(run)}?{query}"


def issue_tunnel_link(run: Run) -> str:
    return f"{tunnel_url(run)}?{urlencode({LINK_PARAMETER: _issue_token(run)})}"


def tunnel_url(run: Run) -> str:
    return f"{run.url}{ssh.PATH}"


def sign_in_url(run: Run) -> str:
    """Jupyter's own. Given the run's secret, all it does is set Jupyter's cookie and redirect to `next`."""
    return f"{run.url}login"


def open_run(run_id: str) -> Run | None:
    """Find the run if anyone may enter it now. This is asked for each request to a session."""
    return next(iter(Run.objects.raw(_OPEN_RUN, [run_id, RunPhase.RUNNING, Cluster.Gate.PLAIN])), None)


def use_link(run: Run, token: str) -> bool:
    """The deletion is the check, so of any number of racing requests only one succeeds."""
    deleted, _ = ConnectLink.objects.filter(digest=_digest(token), run=run, expires_at__gt=timezone.now()).delete()
    return bool(deleted)


def cookie_value(run: Run) -> str:
    return secret_store.derive("gate", run.pk)


def _issue_token(run: Run) -> str:
    token = secrets.token_urlsafe(32)
    ConnectLink.objects.create(digest=_digest(token), run=run, expires_at=timezone.now() + LINK_LIFETIME)
    return token


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
