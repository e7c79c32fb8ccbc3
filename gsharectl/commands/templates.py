from argparse import Namespace

from gsharectl import output
from gsharectl.client.templates import Template
from gsharectl.commands import sessions
from gsharectl.commands.common import signed_in


def list_(args: Namespace) -> None:
    def cells(row: Template) -> list[object]:
        terms = {"enter": row["staff_may_enter"], "collect": row["staff_may_collect"]}
        staff_may = ", ".join(term for term, is_on in terms.items() if is_on) or None
        return [
            row["name"],
            "yours" if row["owner"] else "group",
            output.money(row["hourly_rate"]),
            staff_may,
            row["link"],
        ]

    rows = signed_in().templates.list()
    output.table(args, rows, map(cells, rows), "NAME WHOSE CREDITS/H STAFF-MAY LINK")


def start(args: Namespace) -> None:
    client, terms = signed_in(), {"staff_may_enter": args.staff_may_enter, "staff_may_collect": args.staff_may_collect}
    session = client.templates.start(args.template, **terms)
    sessions.report(
        client, args, session, through=("queued", "starting"), to=("running", "parking", "parked", "resuming")
    )


def hand_out(args: Namespace) -> None:
    handout = signed_in().templates.hand_out(args.template, args.folder)
    summary = f"Handout {handout['edition']} has {len(handout['files'])} files. {handout['problem']}"
    output.result(args, handout, summary.strip())
