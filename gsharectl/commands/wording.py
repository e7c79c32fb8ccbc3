"""Sessions, jobs and sweeps in words."""

from collections.abc import Mapping
from typing import Any

from gsharectl import output
from gsharectl.client.jobs import UNFINISHED, Job
from gsharectl.client.sessions import Session
from gsharectl.client.sweeps import Sweep

_PROGRESS = ("succeeded", "failed", "interrupted", "cancelled", "running", "queued")


def of_session(session: Session) -> str:
    return _sentence(f"{session['name']} is", session["state"], session["reason"])


def giving_way(session: Session) -> str:
    moment = output.moment(session.get("gives_way_at"))
    return f"It must give way at {moment}, when other work needs its place." if moment else ""


def of_job(job: Job) -> str:
    verb = " is" if job["state"] in UNFINISHED else " was" if job["state"] in ("cancelled", "interrupted") else ""
    reason = job["reason"] or (f"Its exit code was {job['exit_code']}." if job["exit_code"] else "")
    return _sentence(job_label(job) + verb, job_state(job), f"{place(job)} {reason}".strip())


def of_sweep(sweep: Sweep) -> str:
    if sweep["state"] not in UNFINISHED:
        return f"{job_label(sweep)} {'was ' * (sweep['state'] == 'cancelled')}{sweep['state']}: {sweep['reason']}"
    return f"{job_label(sweep)} is {sweep['state']}: {progress(sweep)}. {sweep['reason']}".rstrip()


def progress(sweep: Sweep) -> str:
    counts: Mapping[str, Any] = sweep["counts"]
    return ", ".join(f"{counts[state]} {state}" for state in _PROGRESS if counts[state])


def place(job: Job) -> str:
    if job.get("position"):
        return f"Number {job['position']} of {job['waiting']} in the queue."
    ahead = job.get("jobs_ahead")
    return f"Behind {ahead} job{'s' * (ahead != 1)}." if ahead else ""


def job_state(job: Job) -> str:
    """A job's own state is `queued` while it starts, and while a short one ends."""
    return job["phase"] if job["phase"] in ("starting", "ending") else job["state"]


def job_label(job: Job | Sweep) -> str:
    """The name that it was given, or else its id."""
    return job["name"] if job["is_named"] else job["id"]


def gpu(row: Mapping[str, Any]) -> str | None:
    """Of a session, or of a job's size."""
    if not (has := row["gpu"]):
        return None
    amount = has["count"] if has["count"] > 1 else f"{has['share']:g}"
    is_open = len(row["offerings"]) > 1 and row.get("state") in (None, "queued", "paused", "failed", "terminated")
    model = f"any of {len(row['offerings'])} models" if is_open else has["gpu_model"]
    return f"{amount} × {model}"


def _sentence(subject: str, state: str, reason: str) -> str:
    """A reason that begins with the state goes on from it, as in "is starting on node1."."""
    if reason.startswith((f"{state.capitalize()} ", f"{state.capitalize()}.")):
        return f"{subject} {state}{reason[len(state) :]}"
    return f"{subject} {state}. {reason}".rstrip()


def files(work: Job | Sweep) -> dict[str, str]:
    """Rows for `show`."""
    facts = {"Project": work["project"] or "", "Setup": work["setup"], "Setup job": work["setup_job"] or ""}
    return facts | {"Outputs": f"{place['volume']}:{place['path']}" if (place := work["outputs"]) else ""}
