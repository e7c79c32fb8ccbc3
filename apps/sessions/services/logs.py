"""Reading what a session printed."""

from http import HTTPStatus

from apps.accounts.models import User
from apps.core.errors import Refusal
from apps.core.limits import MAX_LOG_BYTES
from apps.fleet import runtimes
from apps.runtimes.protocol import Runtime, RuntimeFailure
from apps.sessions.models import Run, Session
from apps.sessions.services import job_output
from apps.sessions.services.lifecycle import require_owner
from apps.sessions.services.redaction import redacted


class ClusterUnavailable(Refusal):
    code = "cluster_unavailable"
    status = HTTPStatus.SERVICE_UNAVAILABLE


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
