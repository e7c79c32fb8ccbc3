from gsharectl.parser import options
from gsharectl.parser.options import Add


def declare(add: Add) -> None:
    run = add("run", "jobs.run", "run a command as a job")
    run.usage = "%(prog)s [options] -- COMMAND [ARGUMENT ...]"
    run.set_defaults(rest=[])
    # Each flag that describes the job has the `dest` of its key in `client.orders.JobOrder`.
    run.add_argument("--in", dest="session", metavar="SESSION", help="use this paused session's files, not new ones")
    run.add_argument("--name", help="a name for the job")
    run.add_argument(
        "--cwd",
        type=options.remote_path,
        metavar="DIR",
        help="where to run: absolute, or relative to the session's home",
    )
    run.add_argument("--requeue", action="store_true", help="run it again after a drain or a node fault")
    run.add_argument("--rm", action="store_true", help="terminate the new workspace when the job ends")
    options.size(run)
    options.workspace(run)
    options.wait(run, "until it ends, and exit with its code")
    run.add_argument("-f", "--follow", action="store_true", help="as --wait, and print its output")

    jobs = add("jobs", "jobs.list_", "list your jobs, oldest first")
    jobs.add_argument("--in", dest="session", metavar="SESSION", help="only this session's")
    jobs.add_argument(
        "--state",
        choices=["queued", "running", "succeeded", "failed", "cancelled", "interrupted"],
        help="only those in this state",
    )
    wait = add("wait", "jobs.wait", "wait for jobs, and exit with the code of the first that did not succeed")
    wait.add_argument("jobs", metavar="JOB", nargs="+", help=options.POSITIONAL_HELP["job"])
    options.timeout(wait)
    cancel = add("cancel", "jobs.cancel", "cancel jobs")
    cancel.add_argument("jobs", metavar="JOB", nargs="+", help=options.POSITIONAL_HELP["job"])
    options.wait(cancel, "until they have stopped")
    logs = add("logs", "jobs.logs", "print the output of a job or a session", "target")
    logs.add_argument("-f", "--follow", action="store_true", help="keep printing until it ends")
    options.timeout(logs)
