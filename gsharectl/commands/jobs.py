from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from gsharectl import output
from gsharectl.api import Deadline, Row
from gsharectl.client import Client, lookup, orders
from gsharectl.client.jobs import UNFINISHED, Job, Jobs
from gsharectl.client.sweeps import Sweep, Sweeps
from gsharectl.client.watching import OnWait, Watcher
from gsharectl.commands import sweeps, wording
from gsharectl.commands.common import by_name, detaching, each_of, is_to_wait, narrator, order_of, signed_in
from gsharectl.errors import Exit, Failure


def _read_order(args: Namespace) -> orders.JobOrder:
    if args.file:
        from gsharectl import job_file

        job_file.fill_in(args, args.parser, args.file)
    if not args.rest:
        raise Failure(Exit.USAGE, "Put the command after `--`, as in `gsharectl run --gpu 1 -- python train.py`.")
    if args.max_parallel and args.array is None and not args.grid:
        raise Failure(Exit.USAGE, "--max-parallel goes with --array or --grid.")
    args.env = by_name(args.env, "--env")
    order = order_of(args, orders.JobOrder)
    orders.check_job(order)
    return order


def run(args: Namespace) -> int:
    order, client = _read_order(args), signed_in()
    if args.array is not None or args.grid:
        return sweeps.run(client, args, order)
    job = client.jobs.run(args.rest, **order)
    narrate, tell_of_giving_way = narrator(args, wording.of_job), _teller_of_giving_way(client, args)
    if not (args.follow or is_to_wait(args)):
        output.result(args, job, job["id"])
        tell_of_giving_way(job)
        return 0

    def say(job: Job) -> None:
        narrate(job)
        tell_of_giving_way(job)

    with detaching(f"See `gsharectl logs -f {job['id']}` and `gsharectl cancel {job['id']}`."):
        deadline = Deadline(args.timeout)
        if args.json:
            output.as_json(job)  # At once, so that a script has the id whatever happens to the wait.
        elif args.follow:
            output.remark(job["id"])  # Stdout is the job's.
        else:
            output.result(args, job, job["id"])
        if args.follow:
            # Following its log brings no news of a job that has started.
            tell_of_giving_way(cast(Job, Watcher(client.api, deadline, say).outlast(lookup.path_of(job), ["queued"])))
            for text in client.jobs.logs(job, follow=True, timeout=deadline, on_wait=say):
                output.log(args, text)
        job = client.jobs.wait(job, timeout=deadline, on_wait=say)
    if args.json:
        output.as_json(job)
    else:
        output.remark(wording.of_job(job))
    return _exit_status(job)


def list_(args: Namespace) -> None:
    client = signed_in()
    if args.sweep:
        _table(args, client.sweeps.jobs(args.sweep, state=args.state))
        return
    alone = [job for job in client.jobs.list(session=args.session, state=args.state) if not job["sweep"]]
    _table(args, sorted([*alone, *client.sweeps.list(session=args.session, state=args.state)], key=_age))


def wait(args: Namespace) -> int:
    client, deadline = signed_in(), Deadline(args.timeout)
    with detaching("See `gsharectl jobs`."):
        rows = _find_all(client, args.jobs, to_read=True)  # All first, so that a typing mistake shows at once.
        rows = [_outlast(client, row, deadline, narrator(args, _described)) for row in rows]
    _table(args, rows)
    for row in rows:
        if _exit_status(row) == Exit.ENDED_OTHERWISE and not args.json:
            output.remark(_described(row))  # No exit code says why.
    return next(filter(None, map(_exit_status, rows)), 0)


def cancel(args: Namespace) -> None:
    client, deadline = signed_in(), Deadline(args.timeout)
    # The latest first, or each would start in the moment after the one before it was cancelled.
    asked = sorted(_find_all(client, args.jobs), key=_age, reverse=True)
    with each_of(asked, lambda row: _subject(client, row).cancel(row)) as rows:
        for row in reversed(rows):
            if is_to_wait(args):
                row = _outlast(client, row, deadline, narrator(args, _of_cancelled))
            output.result(args, row, _of_cancelled(row))


def logs(args: Namespace) -> None:
    client = signed_in()
    if args.index is None:
        row = lookup.session_job_or_sweep(client.api, args.target)
    else:
        row = lookup.sweep(client.api, args.target, to_read=True)
    if lookup.is_sweep(row):
        row = _one_of_sweep(client, row, args.index)
    follow = bool(args.follow or args.timeout)
    with detaching(f"See `gsharectl show {row['id']}`."):
        if job_id := row["id"] if lookup.is_job(row) else row["job"]:
            say = narrator(args, wording.of_job)
            pieces = client.jobs.logs(job_id, follow=follow, timeout=args.timeout, on_wait=say)
        else:
            pieces = client.sessions.logs(row, follow=follow, timeout=args.timeout)
        for text in pieces:
            output.log(args, text)


def _find_all(client: Client, texts: list[str], *, to_read: bool = False) -> list[Job | Sweep]:
    return [cast(Job | Sweep, lookup.job_or_sweep(client.api, text, to_read=to_read)) for text in texts]


def _subject(client: Client, row: Job | Sweep) -> Jobs | Sweeps:
    return client.sweeps if lookup.is_sweep(row) else client.jobs


def _outlast(client: Client, row: Job | Sweep, deadline: Deadline, say: OnWait) -> Job | Sweep:
    return _subject(client, row).wait(row, timeout=deadline, on_wait=say) if row["state"] in UNFINISHED else row


def _age(row: Mapping[str, Any]) -> str:
    return str(row["id"].partition("_")[2])


def _described(row: Job | Sweep) -> str:
    return wording.of_sweep(cast(Sweep, row)) if lookup.is_sweep(row) else wording.of_job(cast(Job, row))


def _of_cancelled(row: Job | Sweep) -> str:
    return f"{wording.job_label(row)} is being cancelled." if row["state"] in UNFINISHED else _described(row)


def _one_of_sweep(client: Client, sweep: Row, index: int | None) -> Row:
    if index is None:
        raise Failure(Exit.USAGE, f"Say which job's log with --index. See `gsharectl results {sweep['id']}`.")
    if not (found := client.sweeps.jobs(sweep, index=index)):
        raise Failure(Exit.NOT_FOUND, f"It has no index {index}. See `gsharectl results {sweep['id']}`.")
    return dict(found[0])


def _teller_of_giving_way(client: Client, args: Namespace) -> Callable[[Job], None]:
    """The time is its session's, which is asked once for each change in the job."""
    seen: set[object] = set()

    def tell(job: Job) -> None:
        stage = job["attempt"], job["state"], job["phase"]
        if args.json or stage in seen or job["state"] not in UNFINISHED:
            return
        seen.add(stage)
        with suppress(Failure):  # The job is submitted, and a wait outlasts an outage.
            session = client.sessions.get(job["session"])
            if session["job"] == job["id"] and (news := wording.giving_way(session)) and news not in seen:
                seen.add(news)
                output.remark(news)

    return tell


def _exit_status(row: Mapping[str, Any]) -> int:
    if row["state"] == "succeeded":
        return 0
    code = row.get("exit_code") or 0
    return code if row["state"] == "failed" and code in range(1, 256) else Exit.ENDED_OTHERWISE


def _table(args: Namespace, rows: Sequence[Job | Sweep]) -> None:
    def cells(row: Job | Sweep) -> list[object]:
        name = row["name"] if len(row["name"]) <= 48 else row["name"][:45] + "..."
        if lookup.is_sweep(row):
            progress = wording.progress(cast(Sweep, row))
            return [row["id"], row["state"], None, None, output.money(row["cost"]), f"{name}  ({progress})"]
        job = cast(Job, row)
        spent = [output.duration(job["running_seconds"]), output.money(job["cost"])]
        note = (wording.place(job) or job["reason"]).rstrip(".") if job["phase"] == "waiting" else ""
        return [job["id"], job["state"], job["exit_code"], *spent, f"{name}  ({note})" if note else name]

    output.table(args, rows, map(cells, rows), "ID STATE EXIT TIME COST NAME")
