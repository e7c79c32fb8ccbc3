from argparse import Namespace

from gsharectl import lookup, orders, output, watching
from gsharectl.api import Api, Row
from gsharectl.errors import Exit, Failure
from gsharectl.watching import UNFINISHED, Watcher


def run(args: Namespace) -> int:
    if not args.rest:
        raise Failure(Exit.USAGE, "Put the command after `--`, as in `gsharectl run --gpu 1 -- python train.py`.")
    if args.session and (args.rm or args.cluster or args.group or args.disk or args.volume):
        raise Failure(Exit.USAGE, "--rm, --cluster, --group, --disk and --volume are for a new workspace, not --in.")
    api = Api.signed_in()
    job = api.post("/jobs", _order(api, args))
    if not (args.follow or watching.is_asked_for(args)):
        output.result(args, job, job["id"])
        return 0
    with watching.detaching(f"See `gsharectl logs -f {job['id']}` and `gsharectl cancel {job['id']}`."):
        watcher = Watcher(api, args)
        if args.json:
            output.as_json(job)  # At once, so that a script has the id whatever happens to the wait.
        elif args.follow:
            output.remark(job["id"])  # Stdout is the job's.
        else:
            output.result(args, job, job["id"])
        if args.follow:
            watcher.print_job(job["id"], follow=True)
        job = watcher.outlast(job, UNFINISHED, at_once=args.follow)
    if args.json:
        output.as_json(job)
    else:
        output.remark(watching.describe_job(job))
    return _exit_status(job)


def list_(args: Namespace) -> None:
    api = Api.signed_in()
    whose = {"session": lookup.session(api, args.session)["id"]} if args.session else {"owner": api.me["id"]}
    _table(args, sorted(api.rows("/jobs", state=args.state, **whose), key=lambda job: job["id"]))


def wait(args: Namespace) -> int:
    api = Api.signed_in()
    watcher = Watcher(api, args)
    with watching.detaching("See `gsharectl jobs`."):
        jobs = [lookup.job(api, text) for text in args.jobs]  # All first, so that a typing mistake shows at once.
        jobs = [watcher.outlast(job, UNFINISHED, at_once=job is not jobs[0]) for job in jobs]
    _table(args, jobs)
    return next(filter(None, map(_exit_status, jobs)), 0)


def cancel(args: Namespace) -> None:
    api = Api.signed_in()
    job = api.post(f"/jobs/{lookup.job(api, args.job)['id']}/cancel")
    if watching.is_asked_for(args):
        job = Watcher(api, args).outlast(job, UNFINISHED)
    is_stopping = job["state"] in UNFINISHED
    output.result(args, job, f"{job['id']} is being cancelled." if is_stopping else watching.describe_job(job))


def logs(args: Namespace) -> None:
    api = Api.signed_in()
    row = lookup.session_or_job(api, args.target)
    follow = bool(args.follow or args.timeout)
    watcher = Watcher(api, args, is_patient=follow)
    with watching.detaching(f"See `gsharectl show {row['id']}`."):
        if job_id := _job_to_read(api, row, args.target):
            watcher.print_job(job_id, follow=follow)
        else:
            watcher.print_session(row, follow=follow)


def _job_to_read(api: Api, row: Row, target: str) -> str | None:
    if lookup.is_job(row) or row["job"]:
        return str(row.get("job") or row["id"])
    if row["name"] != target or row["state"] in ("queued", "starting", "running"):
        return None
    # A job's new workspace takes its name, and the job is what the person means.
    return max((job["id"] for job in api.rows("/jobs", session=row["id"], name=target)), default=None)


def _order(api: Api, args: Namespace) -> Row:
    fields = orders.given(command=args.rest, name=args.name, directory=args.cwd, requeue=args.requeue)
    if args.session:
        # Not sized from the session, which may now have the size of the job before.
        return fields | {"session": lookup.session(api, args.session)["id"]} | orders.size(api, args)
    return fields | {"discard_workspace": args.rm} | orders.size(api, args) | orders.workspace(api, args)


def _exit_status(job: Row) -> int:
    if job["state"] == "succeeded":
        return 0
    is_its_own = job["state"] == "failed" and job["exit_code"] in range(1, 256)
    return job["exit_code"] if is_its_own else Exit.ENDED_OTHERWISE


def _table(args: Namespace, jobs: list[Row]) -> None:
    def cells(job: Row) -> list[object]:
        spent = [output.duration(job["running_seconds"]), output.money(job["cost"])]
        name = job["name"] if len(job["name"]) <= 48 else job["name"][:45] + "..."
        return [job["id"], job["state"], job["exit_code"], *spent, name]

    output.table(args, jobs, map(cells, jobs), "ID STATE EXIT TIME COST NAME")
