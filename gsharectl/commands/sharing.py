import sys
from argparse import Namespace

from gsharectl import output
from gsharectl.client.shares import SessionShare
from gsharectl.commands.common import signed_in
from gsharectl.errors import Exit, Failure

WARNING = (
    "Sharing a whole session gives them your files and variables. They can run anything as you, on your credit, "
    "change your volumes and read your secrets. What they copy or leave behind outlasts the share."
)


def share(args: Namespace) -> None:
    shares = signed_in().shares
    session_id = shares.session_of(args.target)
    if not args.port:
        _confirm(is_agreed=args.yes)
    made = shares.add(
        session_id,
        port=args.port,
        whole_session=not args.port,
        emails=args.emails,
        whole_group=args.group,
        hours=args.hours,
        until=args.until,
    )
    _show(args, made)


def list_(args: Namespace) -> None:
    _show(args, signed_in().shares.list(args.target))


def unshare(args: Namespace) -> None:
    shares = signed_in().shares
    ended = shares.remove(args.target, port=args.port, emails=args.emails, whole_group=args.group)
    lines = [(f"Stopped sharing {_what(row)} with {_whom(row)}.",) for row in ended]
    output.table(args, ended, lines)
    if left := shares.list(ended[0]["session"]):
        output.remark(f"It is still shared: {'; '.join(f'{_what(row)} with {_whom(row)}' for row in left)}.")


def visits(args: Namespace) -> None:
    rows = signed_in().shares.visits(args.target, now=args.now)
    cells = [(row["email"], row["port"] or "all", row["kind"], output.moment(row["entered_at"])) for row in rows]
    output.table(args, rows, cells, "WHO PORT BY ENTERED")


def _confirm(*, is_agreed: bool) -> None:
    output.remark(WARNING)
    if not is_agreed and sys.stdin.isatty():
        output.remark("Share all of it? [y/N]")
        is_agreed = sys.stdin.readline().strip().lower() in ("y", "yes")
    if not is_agreed:
        raise Failure(Exit.USAGE, "Nothing was shared. Give --port for one port, or --yes for the whole session.")


def _show(args: Namespace, shares: list[SessionShare]) -> None:
    output.table(args, shares, map(_cells, shares), "SESSION PORT OWNER WITH UNTIL ADDRESS ID")


def _cells(row: SessionShare) -> list[object]:
    who = [row["owner_email"], row["email"] or "group"]
    return [row["session_name"], row["port"] or "all", *who, output.moment(row["expires_at"]), row["url"], row["id"]]


def _what(row: SessionShare) -> str:
    return f"port {row['port']}" if row["port"] else "the whole session"


def _whom(row: SessionShare) -> str:
    return str(row["email"] or "its group")
