import json
from argparse import Namespace

from gsharectl import output
from gsharectl.client import Client
from gsharectl.client.orders import JobOrder
from gsharectl.client.sweeps import Sweep, SweepRow
from gsharectl.commands import wording
from gsharectl.commands.common import by_name, detaching, is_to_wait, narrator, signed_in
from gsharectl.errors import Exit


def run(client: Client, args: Namespace, order: JobOrder) -> int:
    grid = by_name(args.grid, "--grid")
    sweep = client.sweeps.run(args.rest, array=args.array, grid=grid, max_parallel=args.max_parallel, **order)
    output.result(args, sweep, sweep["id"])
    if args.follow and not args.json:
        output.remark(f"Each job has its own log. See `gsharectl logs -f {sweep['id']} --index N`.")
    return see_through(client, args, sweep) if args.follow or is_to_wait(args) else 0


def retry(args: Namespace) -> int:
    client = signed_in()
    sweep = client.sweeps.retry(args.sweep, cancelled=args.cancelled, workdir=args.workdir)
    if sweep["project"] and args.workdir is None and not args.json:
        output.remark("Its jobs run in the folder as it was sent. To retry with your edits, give --workdir.")
    if args.json or not is_to_wait(args):  # The wait begins with the same news.
        output.result(args, sweep, wording.of_sweep(sweep))
    return see_through(client, args, sweep) if is_to_wait(args) else 0


def show(args: Namespace, sweep: Sweep) -> None:
    facts = {"Name": sweep["name"], "Id": sweep["id"], "State": sweep["state"], "Reason": sweep["reason"]}
    facts |= {"Jobs": wording.progress(sweep), "Settings": ", ".join(sweep["setting_names"])}
    facts |= {"At a time": str(sweep["max_parallel"] or ""), "Session": sweep["session"] or ""}
    facts |= wording.files(sweep)
    facts |= {"Cost": output.money(sweep["cost"]), "Created": output.moment(sweep["created_at"]) or ""}
    output.table(args, sweep, [fact for fact in facts.items() if fact[1]])


def results(args: Namespace) -> None:
    table = signed_in().sweeps.results(args.sweep, sort=args.sort, descending=args.descending)

    def cells(row: SweepRow) -> list[object]:
        found = [_shown(row["results"].get(name)) for name in table["result_names"]]
        spent = [output.duration(row["running_seconds"]), output.money(row["cost"])]
        return [row["index"], row["state"], *row["settings"].values(), *found, *spent]

    header = ["INDEX", "STATE", *table["setting_names"], *table["result_names"], "TIME", "COST"]
    output.table(args, table, [header, *map(cells, table["rows"])])
    for row in table["rows"]:
        if row["results_problem"] and not args.json:
            output.remark(f"Index {row['index']}: {row['results_problem']}")


def see_through(client: Client, args: Namespace, sweep: Sweep) -> int:
    """Tell of its progress until it ends."""
    with detaching(f"See `gsharectl results {sweep['id']}` and `gsharectl cancel {sweep['id']}`."):
        sweep = client.sweeps.wait(sweep, timeout=args.timeout, on_wait=narrator(args, wording.of_sweep))
    if args.json:
        output.as_json(sweep)
    else:
        output.remark(wording.of_sweep(sweep))
    return 0 if sweep["state"] == "succeeded" else Exit.ENDED_OTHERWISE


def _shown(value: object) -> object:
    if isinstance(value, bool):
        return json.dumps(value)
    return f"{value:.6g}" if isinstance(value, float) else value
