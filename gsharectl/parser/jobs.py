from argparse import ArgumentTypeError, BooleanOptionalAction

from gsharectl.parser import options, sweeps
from gsharectl.parser.options import Add


def declare(add: Add) -> None:
    run = add("run", "jobs.run", "run a command as a job, or as a sweep of jobs")
    run.usage = "%(prog)s [options] -- COMMAND [ARGUMENT ...]"
    run.set_defaults(rest=[], parser=run)
    run.add_argument("--file", help="a YAML file with these flags as its fields, and `command`; flags override it")
    # Each flag that describes the job has the `dest` of its key in `client.orders.JobOrder`.
    run.add_argument("--in", dest="session", metavar="SESSION", help="use this paused session's files, not new ones")
    run.add_argument("--name", help="a name for the job")
    run.add_argument("--workdir", metavar="DIR", help="run in a copy of this folder, less what .gitignore names")
    run.add_argument("--setup", metavar="SCRIPT", help="run this first, once, and again only when its inputs change")
    run.add_argument(
        "--setup-input",
        dest="setup_inputs",
        action="append",
        metavar="PATH",
        help="a file, folder or pattern that the setup depends on; repeat for several",
    )
    run.add_argument(
        "--cwd",
        type=options.remote_path,
        metavar="DIR",
        help="where to run: absolute, or relative to the copy of --workdir, or else to the session's home",
    )
    run.add_argument("--requeue", action="store_true", help="run it again after a drain or a node fault")
    run.add_argument(
        "--rm",
        action=BooleanOptionalAction,
        help="terminate the new workspace when the job ends; with --workdir, this is the default",
    )
    run.add_argument(
        "--env", type=variable, action="append", metavar="NAME=VALUE", help="set a variable; repeat for several"
    )
    run.add_argument("--time", metavar="LIMIT", help="stop it after this long: 90m, 2h, or as in Slurm, 1:30:00")
    run.add_argument("--after", action="append", metavar="JOB", help="wait until this job or sweep has succeeded")
    run.add_argument("--after-any", action="append", metavar="JOB", help="wait until it has ended, however that was")
    sweeps.shape(run)
    options.size(run)
    options.workspace(run)
    options.wait(run, "until it ends, and exit with its code")
    run.add_argument("-f", "--follow", action="store_true", help="as --wait, and print its output")

    jobs = add("jobs", "jobs.list_", "list your jobs and sweeps, oldest first")
    whose = jobs.add_mutually_exclusive_group()
    whose.add_argument("--in", dest="session", metavar="SESSION", help="only this session's")
    whose.add_argument("--sweep", help="the jobs of this sweep")
    jobs.add_argument(
        "--state",
        choices=["queued", "running", "succeeded", "failed", "cancelled", "interrupted"],
        help="only those in this state",
    )
    wait = add("wait", "jobs.wait", "wait for jobs or sweeps, and exit with the code of the first that did not succeed")
    wait.add_argument("jobs", metavar="JOB", nargs="+", help=options.POSITIONAL_HELP["job"])
    options.timeout(wait)
    cancel = add("cancel", "jobs.cancel", "cancel jobs or sweeps")
    cancel.add_argument("jobs", metavar="JOB", nargs="+", help=options.POSITIONAL_HELP["job"])
    options.wait(cancel, "until they have stopped")
    logs = add("logs", "jobs.logs", "print the output of a job or a session", "target")
    logs.add_argument("--index", type=int, metavar="N", help="for a sweep, which of its jobs")
    logs.add_argument("-f", "--follow", action="store_true", help="keep printing until it ends")
    options.timeout(logs)


def variable(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not (name and has_value):
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value
