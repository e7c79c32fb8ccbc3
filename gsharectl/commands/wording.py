"""Sessions and jobs in words."""

from collections.abc import Mapping
from typing import Any

from gsharectl.client.jobs import UNFINISHED, Job
from gsharectl.client.sessions import Session

_SHORTEST_CUT_NAME = 99  # The server names a job after its command, and cuts a long one.


def of_session(session: Session) -> str:
    return f"{session['name']} is {session['state']}. {session['reason']}".rstrip()


def of_job(job: Job) -> str:
    verb = "is " if job["state"] in UNFINISHED else "was " if job["state"] in ("cancelled", "interrupted") else ""
    reason = job["reason"] or (f"Its exit code was {job['exit_code']}." if job["exit_code"] else "")
    return f"{job_label(job)} {verb}{job['state']}. {reason}".rstrip()


def job_label(job: Job) -> str:
    """The name that it was given, or else its id."""
    name, command = job["name"], " ".join(" ".join(job["command"]).split())
    is_default = name == command or (len(name) >= _SHORTEST_CUT_NAME and command.startswith(name))
    return job["id"] if is_default else name


def gpu(row: Mapping[str, Any]) -> str | None:
    if not (has := row["gpu"]):
        return None
    amount = has["count"] if has["count"] > 1 else f"{has['share']:g}"
    is_open = len(row["offerings"]) > 1 and row["state"] not in ("starting", "running", "pausing")
    model = f"any of {len(row['offerings'])} models" if is_open else has["gpu_model"]
    return f"{amount} × {model}"
