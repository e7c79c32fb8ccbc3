import sys
from argparse import Namespace

from gsharectl import lookup, orders, output
from gsharectl.api import Api, Row
from gsharectl.errors import Exit, Failure

WARNING = (
    "Sharing a whole session gives them your files and variables. They can run anything as you, on your credit, "
    "change your volumes and read your secrets. What they copy or leave behind outlasts the share."
)


def share(args: Namespace) -> None:
    api = Api.signed_in()
    session_id = _session_id(api, args.target)
    if not args.port:
        _confirm(is_agreed=args.yes)
    body = orders.given(port=args.port, emails=args.emails, hours=args.hours, expires_at=args.until)
    body |= {"whole_session": not args.port, "whole_group": args.group}
    _show(args, api.post(f"/sessions/{session_id}/share", body)["results"])


def list_(args: Namespace) -> None:
    api = Api.signed_in()
    if args.target:
        _show(args, list(api.rows("/session-shares", session=_session_id(api, args.target))))
    else:
        _show(args, [*api.rows("/session-shares", owner=api.me["id"]), *lookup.shared_with_me(api)])


def unshare(args: Namespace) -> None:
    api = Api.signed_in()
    if share_id := lookup.as_id("shr", args.target):
        shares = [api.get(f"/session-shares/{share_id}")]
    else:
        shares = list(api.rows("/session-shares", session=_session_id(api, args.target)))
    shares = [row for row in shares if args.port in (None, row["port"])]
    ended = _of_those_named(args, shares)
    for row in ended:
        api.delete(f"/session-shares/{row['id']}")
    lines = [(f"Stopped sharing {_what(row)} with {_whom(row)}.",) for row in ended]
    output.table(args, ended, lines)
    for session_id in {row["session"] for row in ended}:
        if left := list(api.rows("/session-shares", session=session_id)):
            output.remark(f"It is still shared: {'; '.join(f'{_what(row)} with {_whom(row)}' for row in left)}.")


def visits(args: Namespace) -> None:
    api = Api.signed_in()
    path = f"/sessions/{_session_id(api, args.target)}"
    rows = api.get(f"{path}/visitors")["results"] if args.now else list(api.rows(f"{path}/visits"))
    cells = [(row["email"], row["port"] or "all", row["kind"], output.moment(row["entered_at"])) for row in rows]
    output.table(args, rows, cells, "WHO PORT BY ENTERED")


def _session_id(api: Api, text: str) -> str:
    row = lookup.own_to_enter(api, text)
    return str(row["session"] if lookup.is_job(row) else row["id"])


def _confirm(*, is_agreed: bool) -> None:
    output.remark(WARNING)
    if not is_agreed and sys.stdin.isatty():
        output.remark("Share all of it? [y/N]")
        is_agreed = sys.stdin.readline().strip().lower() in ("y", "yes")
    if not is_agreed:
        raise Failure(Exit.USAGE, "Nothing was shared. Give --port for one port, or --yes for the whole session.")


def _of_those_named(args: Namespace, shares: list[Row]) -> list[Row]:
    """A mistyped address is an error, or its owner would think that person shut out."""
    named = {None} if args.group else {email.lower() for email in args.emails or ()}
    if missing := named - {row["email"] for row in shares}:
        whom = ", ".join(sorted(email or "its group" for email in missing))
        raise Failure(Exit.NOT_FOUND, f"There is no such share with {whom}. See `gsharectl shares`.")
    if not shares:
        raise Failure(Exit.NOT_FOUND, "There is no such share. See `gsharectl shares`.")
    return [row for row in shares if not named or row["email"] in named]


def _show(args: Namespace, shares: list[Row]) -> None:
    output.table(args, shares, map(_cells, shares), "SESSION PORT OWNER WITH UNTIL ADDRESS ID")


def _cells(row: Row) -> list[object]:
    who = [row["owner_email"], row["email"] or "group"]
    return [row["session_name"], row["port"] or "all", *who, output.moment(row["expires_at"]), row["url"], row["id"]]


def _what(row: Row) -> str:
    return f"port {row['port']}" if row["port"] else "the whole session"


def _whom(row: Row) -> str:
    return str(row["email"] or "its group")
