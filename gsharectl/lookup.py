"""From what a person types to the row that they mean."""

import re
from collections.abc import Iterable

from gsharectl import output
from gsharectl.api import Api, Row
from gsharectl.errors import Exit, Failure

ENDED_STATES = ("terminating", "terminated")


def as_id(prefix: str, text: str) -> str | None:
    """In either case, since ssh lower-cases hosts."""
    found = re.fullmatch(rf"{prefix}_([0-9a-z]{{26}})", text, re.IGNORECASE | re.ASCII)
    return f"{prefix}_{found[1].upper()}" if found else None


def only(kind: str, text: str, rows: list[Row]) -> Row:
    if not rows:
        raise Failure(Exit.NOT_FOUND, f"You have no {kind} called {text!r}.")
    if len(rows) > 1:
        ids = [row["id"] for row in rows]
        choices = ", ".join(row["id"] + (f" ({row['state']})" if "state" in row else "") for row in rows[:10])
        message = f"More than one {kind} is called {text!r}. Give an id: {choices}."
        raise Failure(Exit.NOT_FOUND, message, "ambiguous", {"ids": ids})
    return rows[0]


def among(kind: str, text: str, rows: Iterable[Row]) -> Row:
    return only(kind, text, [row for row in rows if text in (row["id"], row["name"], row.get("fingerprint"))])


def session(api: Api, text: str) -> Row:
    """A name is only ever one of the caller's own, so that an admin's slip cannot end someone else's work."""
    if session_id := as_id("ses", text):
        return api.get(f"/sessions/{session_id}")
    rows = [
        row for row in api.rows("/sessions", name=text, owner=api.me["id"]) if row["name"] == text
    ]  # "" is no filter.
    return only("session", text, [row for row in rows if row["state"] not in ENDED_STATES] or rows)


def job(api: Api, text: str) -> Row:
    if job_id := as_id("job", text):
        return api.get(f"/jobs/{job_id}")
    return among("job", text, api.rows("/jobs", name=text, owner=api.me["id"]))


def session_or_job(api: Api, text: str) -> Row:
    if as_id("job", text):
        return job(api, text)
    try:
        return session(api, text)
    except Failure as failure:
        if failure.code != "not_found" or as_id("ses", text):
            raise
    return among("session or job", text, api.rows("/jobs", name=text, owner=api.me["id"]))


def is_job(row: Row) -> bool:
    return bool(as_id("job", row["id"]))


def path_of(row: Row) -> str:
    return f"/{'jobs' if is_job(row) else 'sessions'}/{row['id']}"


def shared_with_me(api: Api, session_id: str | None = None) -> list[Row]:
    return list(api.rows("/session-shares", with_me="true", **({"session": session_id} if session_id else {})))


def own_to_enter(api: Api, text: str) -> Row:
    """As `session_or_job`, but of several jobs with one name it is the one that runs."""
    if as_id("ses", text) or as_id("job", text):
        return session_or_job(api, text)
    return only("session or job", text, _own_called(api, text, any_case=False))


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
    row = only("session or job", text, rows)
    if "ports" in row and not session_id:
        output.remark(f"{row['name']} is a session of {row['owner_email']}.")
    return row


def host(api: Api, label: str) -> str:
    """The path of what an SSH host stands for. ssh lower-cases hosts."""
    found = as_id("ses", label) or as_id("job", label)
    return path_of({"id": found} if found else to_enter(api, label, any_case=True))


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
