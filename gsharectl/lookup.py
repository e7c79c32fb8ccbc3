"""From what a person types to the row that they mean."""

import re
from collections.abc import Iterable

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


def session_id_of_host(api: Api, label: str) -> str:
    if session_id := as_id("ses", label):
        return session_id
    running = api.rows("/sessions", owner=api.me["id"], state="running")
    if rows := [row for row in running if row["name"].lower() == label.lower()]:
        return str(only("session", label, rows)["id"])
    return str(session(api, label)["id"])  # So that the server says why it cannot be reached.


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
