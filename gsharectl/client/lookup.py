"""From what a person types to the row that they mean."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from gsharectl import output
from gsharectl.api import PAGE_SIZE, Api, Row
from gsharectl.client.watching import ACTIVE_STATES
from gsharectl.errors import Exit, Failure

Ref = str | Mapping[str, Any]  # A name, an id, or what another call returned.
R = TypeVar("R", bound=Mapping[str, Any])

ENDED_STATES = ("terminating", "terminated")
MAX_LISTED = 20


def as_id(prefix: str, text: str) -> str | None:
    """In either case, since ssh lower-cases hosts."""
    found = re.fullmatch(rf"{prefix}_([0-9a-z]{{26}})", text, re.IGNORECASE | re.ASCII)
    return f"{prefix}_{found[1].upper()}" if found else None


def id_or_name(ref: Ref) -> str:
    return ref if isinstance(ref, str) else str(ref["id"])


def only(kind: str, text: str, rows: list[R], choices: Callable[[], Iterable[str]] = tuple) -> R:
    """`choices` gives the names that would have done. It is called only if there is no row."""
    if not rows:
        names = list(dict.fromkeys(choices()))
        advice = f" Choose from: {listed([repr(name) for name in names], ', ')}." if names else ""
        raise Failure(Exit.NOT_FOUND, f"You have no {kind} called {text!r}.{advice}", details={"choices": names})
    if len(rows) > 1:
        message = f"More than one {kind} is called {text!r}. Give an id: {listed(list(map(_told_apart, rows)), '; ')}."
        raise Failure(Exit.NOT_FOUND, message, "ambiguous", {"ids": [row["id"] for row in rows]})
    return rows[0]


def newest_sweep(api: Api, text: str, rows: list[Row]) -> list[Row]:
    """For what only reads: the newest of several sweeps, or of their jobs. Any other namesakes stay ambiguous."""
    if len(rows) < 2 or not all(is_sweep(row) or row.get("sweep") for row in rows):
        return rows
    newest = max(rows, key=lambda row: row.get("sweep") or row["id"])
    kind = "sweeps are" if is_sweep(newest) else "sweeps have a job"
    api.remark(f"{len(rows)} {kind} called {text!r}. This is the newest, {_told_apart(newest)}.")
    return [newest]


def listed(items: list[str], separator: str) -> str:
    more = f" and {len(items) - MAX_LISTED} more" if len(items) > MAX_LISTED else ""
    return separator.join(items[:MAX_LISTED]) + more


def among(kind: str, text: str, rows: Iterable[R]) -> R:
    rows = list(rows)
    found = [row for row in rows if row["id"] == as_id(row["id"][:3], text)]
    found = found or [row for row in rows if text in (row["name"], row.get("fingerprint"))]
    return only(kind, text, found, lambda: (row["name"] for row in rows))


def session(api: Api, text: str, *, prefer_ended: bool = False) -> Row:
    """A name is only ever one of the caller's own, so that an admin's slip cannot end someone else's work."""
    if session_id := as_id("ses", text):
        return api.get(f"/sessions/{session_id}")
    return only("session", text, _sessions_called(api, text, prefer_ended), lambda: _names(api, "/sessions"))


def job(api: Api, text: str) -> Row:
    if job_id := as_id("job", text):
        return api.get(f"/jobs/{job_id}")
    return only("job", text, _called(api, "/jobs", text), lambda: _names(api, "/jobs"))


def sweep(api: Api, text: str, *, to_read: bool = False) -> Row:
    if sweep_id := as_id("swp", text):
        return api.get(f"/sweeps/{sweep_id}")
    rows = _called(api, "/sweeps", text)
    return only("sweep", text, newest_sweep(api, text, rows) if to_read else rows, lambda: _names(api, "/sweeps"))


def job_or_sweep(api: Api, text: str, *, to_read: bool = False) -> Row:
    if as_id("job", text):
        return job(api, text)
    if as_id("swp", text):
        return sweep(api, text)
    rows = _called(api, "/jobs", text) + _called(api, "/sweeps", text)
    rows = newest_sweep(api, text, rows) if to_read else rows
    return only("job or sweep", text, rows, lambda: _names(api, "/jobs", "/sweeps"))


def session_job_or_sweep(api: Api, text: str) -> Row:
    """Only for reading."""
    if as_id("ses", text) or as_id("job", text):
        return session_or_job(api, text)
    if as_id("swp", text):
        return sweep(api, text)
    rows = [_job_of_its_name(api, row) or row for row in _sessions_called(api, text)]
    rows = rows or _called(api, "/jobs", text) or _called(api, "/sweeps", text)
    rows = newest_sweep(api, text, rows)
    return only("session, job or sweep", text, rows, lambda: _names(api, "/sessions", "/jobs", "/sweeps"))


def session_or_job(api: Api, text: str) -> Row:
    if as_id("job", text):
        return job(api, text)
    if as_id("ses", text):
        return session(api, text)
    rows = _sessions_called(api, text) or _called(api, "/jobs", text)
    return only("session or job", text, rows, lambda: _names(api, "/sessions", "/jobs"))


def group_id(api: Api, text: str) -> str:
    return text if text == "own" else str(among("group", text, api.rows("/groups"))["id"])


def shares_with(shares: list[R], emails: Sequence[str] | None, whole_group: bool, *, see: str) -> list[R]:
    """Those picked, or all. A mistyped address is an error, or its owner would think that person shut out."""
    if emails is not None and not (emails or whole_group):  # An empty list must not come to mean everyone.
        raise Failure(Exit.USAGE, "Give some addresses, or leave `emails` out to end all shares.")
    named: set[str | None] = {None} if whole_group else set()
    named |= {email.lower() for email in ([emails] if isinstance(emails, str) else emails or ())}
    if missing := named - {row["email"] for row in shares}:
        whom = ", ".join(sorted(email or "its group" for email in missing))
        raise Failure(Exit.NOT_FOUND, f"There is no such share with {whom}. See `gsharectl {see}`.")
    if not shares:
        raise Failure(Exit.NOT_FOUND, f"There is no such share. See `gsharectl {see}`.")
    return [row for row in shares if not named or row["email"] in named]


def is_job(row: Mapping[str, Any]) -> bool:
    return bool(as_id("job", row["id"]))


def is_sweep(row: Mapping[str, Any]) -> bool:
    return bool(as_id("swp", row["id"]))


def path_of(row: Mapping[str, Any]) -> str:
    return f"/{'jobs' if is_job(row) else 'sessions'}/{row['id']}"


def shared_with_me(api: Api, session_id: str | None = None) -> list[Row]:
    return list(api.rows("/session-shares", with_me="true", **({"session": session_id} if session_id else {})))


def own_to_enter(api: Api, text: str) -> Row:
    """As `session_or_job`, but of several jobs with one name it is the one that runs."""
    if as_id("ses", text) or as_id("job", text):
        return session_or_job(api, text)
    return only(
        "session or job", text, _own_called(api, text, any_case=False), lambda: _names(api, "/sessions", "/jobs")
    )


def to_enter(api: Api, text: str, *, any_case: bool = False) -> Row:
    """A session or a job of one's own, or someone else's session, whose row then has the `ports` that are shared.

    One's own always wins, even if it has ended. Otherwise a colleague could take its name, and what is copied there.
    """
    if as_id("job", text):
        return job(api, text)
    if session_id := as_id("ses", text):
        rows = _as_sessions(shared_with_me(api, session_id)) or [session(api, text)]
    elif not (rows := _own_called(api, text, any_case=any_case)):
        shared = _as_sessions(shared_with_me(api))
        rows = [row for row in shared if _is_called(row, text, any_case=any_case)]
    row = only("session or job", text, rows, lambda: _names(api, "/sessions", "/jobs"))
    if "ports" in row and not session_id:
        api.remark(f"{row['name']} is a session of {row['owner_email']}.")
    return row


def host(api: Api, label: str) -> str:
    """The path of what an SSH host stands for. ssh lower-cases hosts."""
    found = as_id("ses", label) or as_id("job", label)
    return path_of({"id": found} if found else to_enter(api, label, any_case=True))


def _told_apart(row: Mapping[str, Any]) -> str:
    facts = [row.get(key) for key in ("state", "holder", "owner_email", "group_name", "cluster_name", "fingerprint")]
    if made := output.moment(row.get("created_at")):
        facts.append(f"made {made}")
    told = ", ".join(dict.fromkeys(filter(None, facts)))
    return f"{row['id']} ({told})" if told else str(row["id"])


def _called(api: Api, path: str, text: str) -> list[Row]:
    return [row for row in api.rows(path, name=text, owner=api.me["id"]) if row["name"] == text]  # "" is no filter.


def _sessions_called(api: Api, text: str, prefer_ended: bool = False) -> list[Row]:
    rows = _called(api, "/sessions", text)
    return [row for row in rows if (row["state"] in ENDED_STATES) == prefer_ended] or rows


def _job_of_its_name(api: Api, session: Row) -> Row | None:
    """A job's new workspace takes its name, and the job is what the person means, unless other work is there now."""
    jobs = list(api.rows("/jobs", name=session["name"], session=session["id"]))
    if session["job"] or session["state"] in ACTIVE_STATES:
        jobs = [job for job in jobs if job["id"] == session["job"]]
    return max(jobs, key=lambda job: job["id"], default=None)


def _names(api: Api, *paths: str) -> list[str]:
    """Of the newest page alone, with terminated sessions last."""
    rows = [row for path in paths for row in api.get(path, owner=api.me["id"], limit=PAGE_SIZE)["results"]]
    rows.sort(key=lambda row: row["state"] in ENDED_STATES)
    return [row["name"] if row.get("is_named", True) else row["id"] for row in rows]


def _own_called(api: Api, text: str, *, any_case: bool) -> list[Row]:
    def called(path: str, **query: object) -> list[Row]:
        rows = api.rows(path, owner=api.me["id"], **query, **({} if any_case else {"name": text}))
        return [row for row in rows if _is_called(row, text, any_case=any_case)]

    if any_case and (running := called("/sessions", state="running")):
        return running
    sessions = called("/sessions")
    if live := [row for row in sessions if row["state"] not in ENDED_STATES]:
        return live
    # Failing those, the latest that has ended, so that the server says why it cannot be reached.
    return called("/jobs", state="running") or sessions[:1] or called("/jobs")[:1]


def _is_called(row: Row, text: str, *, any_case: bool) -> bool:
    return bool(row["name"].lower() == text.lower() if any_case else row["name"] == text)


def _as_sessions(shares: list[Row]) -> list[Row]:
    sessions: dict[str, Row] = {}
    for share in shares:
        facts = {"id": share["session"], "name": share["session_name"], "owner_email": share["owner_email"]}
        sessions.setdefault(share["session"], facts | {"ports": set()})["ports"].add(share["port"])
    return list(sessions.values())
