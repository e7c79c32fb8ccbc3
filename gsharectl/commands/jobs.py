from argparse import Namespace

from gsharectl import output
from gsharectl.api import Deadline, Row
from gsharectl.client import Client, lookup, orders
from gsharectl.client.jobs import UNFINISHED, Job
from gsharectl.commands import wording
from gsharectl.commands.common import detaching, each_of, is_to_wait, narrator, order_of, signed_in
from gsharectl.errors import Exit, Failure


def run(args: Namespace) -> int:
    if not args.rest:
        raise Failure(Exit.USAGE, "Put the command after `--`, as in `gsharectl run --gpu 1 -- python train.py`.")
    order = order_of(args, orders.JobOrder)
    orders.check_job(order)
    client = signed_in()
    job = client.jobs.run(args.rest, **order)
    if not (args.follow or is_to_wait(args)):
        output.result(args, job, job["id"])
        return 0
    with detaching(f"See `gsharectl logs -f {job['id']}` and `gsharectl cancel {job['id']}`."):
        deadline, say = Deadline(args.timeout), narrator(args, wording.of_job)
        if args.json:
            output.as_json(job)  # At once, so that a script has the id whatever happens to the wait.
        elif args.follow:
            output.remark(job["id"])  # Stdout is the job's.
        else:
            output.result(args, job, job["id"])
        if args.follow:
            for text in client.jobs.logs(job, follow=True, timeout=deadline, on_wait=say):
                output.log(args, text)
        job = client.jobs.wait(job, timeout=deadline, on_wait=say)
    if args.json:
        output.as_json(job)
    else:
        output.remark(wording.of_job(job))
    return _exit_status(job)


def list_(args: Namespace) -> None:
    _table(args, signed_in().jobs.list(session=args.session, state=args.state))


def wait(args: Namespace) -> int:
    client, deadline, say = signed_in(), Deadline(args.timeout), narrator(args, wording.of_job)
    with detaching("See `gsharectl jobs`."):
        jobs = [client.jobs.get(text) for text in args.jobs]  # All first, so that a typing mistake shows at once.
        jobs = [
            client.jobs.wait(job, timeout=deadline, on_wait=say) if job["state"] in UNFINISHED else job for job in jobs
        ]
    _table(args, jobs)
    return next(filter(None, map(_exit_status, jobs)), 0)


def cancel(args: Namespace) -> None:
    client, deadline = signed_in(), Deadline(args.timeout)
    # The latest first, or each would start in the moment after the one before it was cancelled.
    asked = sorted(map(client.jobs.get, args.jobs), key=lambda job: job["id"], reverse=True)
    with each_of(asked, client.jobs.cancel) as jobs:
        for job in reversed(jobs):
            if is_to_wait(args) and job["state"] in UNFINISHED:
                job = client.jobs.wait(job, timeout=deadline, on_wait=narrator(args, _of_cancelled))
            output.result(args, job, _of_cancelled(job))


def logs(args: Namespace) -> None:
    client = signed_in()
    row = lookup.session_or_job(client.api, args.target)
    follow = bool(args.follow or args.timeout)
    with detaching(f"See `gsharectl show {row['id']}`."):
        if job_id := _job_to_read(client, row, args.target):
            say = narrator(args, wording.of_job)
            pieces = client.jobs.logs(job_id, follow=follow, timeout=args.timeout, on_wait=say)
        else:
            pieces = client.sessions.logs(row, follow=follow, timeout=args.timeout)
        for text in pieces:
            output.log(args, text)


def _of_cancelled(job: Job) -> str:
    return f"{wording.job_label(job)} is being cancelled." if job["state"] in UNFINISHED else wording.of_job(job)


def _job_to_read(client: Client, row: Row, target: str) -> str | None:
    if lookup.is_job(row) or row["job"]:
        return str(row.get("job") or row["id"])
    if row["name"] != target or row["state"] in ("queued", "starting", "running"):
        return None
    # A job's new workspace takes its name, and the job is what the person means.
    return max((job["id"] for job in client.jobs.list(session=row, name=target)), default=None)


def _exit_status(job: Job) -> int:
    if job["state"] == "succeeded":
        return 0
    code = job["exit_code"] or 0
    return code if job["state"] == "failed" and code in range(1, 256) else Exit.ENDED_OTHERWISE


def _table(args: Namespace, jobs: list[Job]) -> None:
    def cells(job: Job) -> list[object]:
        spent = [output.duration(job["running_seconds"]), output.money(job["cost"])]
        name = job["name"] if len(job["name"]) <= 48 else job["name"][:45] + "..."
        return [job["id"], job["state"], job["exit_code"], *spent, name]

    output.table(args, jobs, map(cells, jobs), "ID STATE EXIT TIME COST NAME")
