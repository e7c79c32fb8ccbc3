"""The command line. It imports no command, so that help and mistakes are answered at once."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable

from gsharectl import __version__
from gsharectl.errors import Exit, Failure


class _Parser(ArgumentParser):
    def error(self, message: str) -> None:  # type: ignore[override]  # NoReturn would cost the import of typing.
        raise Failure(Exit.USAGE, f"{message}. See `{self.prog} --help`.")


Add = Callable[..., ArgumentParser]
_JSON_HELP = "print results and errors as JSON"
_ENVIRONMENT_HELP = (
    "GSHARE_URL and GSHARE_TOKEN override the stored login, which is in gsharectl/ under XDG_CONFIG_HOME (~/.config)."
)
_POSITIONAL_HELP = {
    "url": "gShare's address",
    "target": "a session or a job, by name or id",
    "session": "a name or an id",
    "job": "a name or an id",
    "image": "a name or an id",
    "name": "its name",
    "key": "a name, a fingerprint or an id",
    "reference": "as in ghcr.io/lab/train:1.0",
    "host": "NAME.gshare",
}


def build_parser() -> ArgumentParser:
    description = "Use gShare from a terminal."
    parser = _Parser(prog="gsharectl", description=description, epilog=_ENVIRONMENT_HELP, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"gsharectl {__version__}", help="print the version")
    parser.add_argument("--json", action="store_true", help=_JSON_HELP)
    add = _commands_of(parser)
    for declare in (_account, _sessions, _jobs, _ssh, _sharing, _personal):
        declare(add)
    return parser


def parse(own: list[str], rest: list[str]) -> Namespace:
    parser = build_parser()
    args = parser.parse_args(own or ["--help"])
    if "rest" in args:
        args.rest = rest
    elif rest:
        args = parser.parse_args([*own, "--", *rest])
    return args


def _commands_of(parent: ArgumentParser, *, required: bool = True) -> Add:
    commands = parent.add_subparsers(metavar="COMMAND", required=required, title="commands")

    def add(name: str, handler: str, summary: str, *positionals: str) -> ArgumentParser:
        if summary:
            parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        else:
            parser = commands.add_parser(name)
        parser.set_defaults(handler=handler)
        parser.add_argument("--json", action="store_true", default=SUPPRESS, help=_JSON_HELP)
        for positional in positionals:
            parser.add_argument(positional, metavar=positional.upper(), help=_POSITIONAL_HELP[positional])
        return parser

    return add


def _account(add: Add) -> None:
    add("login", "account.login", "sign in with a token, from a hidden prompt or stdin", "url")
    logout = add("logout", "account.logout", "revoke and forget the token")
    logout.add_argument("--keep-token", action="store_true", help="only forget it, as it is used elsewhere too")
    add("balance", "account.balance", "show your credits")


def _sessions(add: Add) -> None:
    add("list", "sessions.list_", "list your sessions").add_argument(
        "-a", "--all", action="store_true", help="terminated ones too"
    )
    add("show", "sessions.show", "show a session or a job", "target")
    start = add("start", "sessions.start", "start a new session", "name")
    _size(start)
    _workspace(start)
    _wait(start, "until it is running")

    open_ = add("open", "sessions.open_", "open an app or a port in the browser", "target")
    what = open_.add_mutually_exclusive_group()
    what.add_argument("--app", help="one of the session's apps; by default its first")
    what.add_argument("--port", type=_positive, help="a port that something in it listens on")
    open_.add_argument("--path", help="with --port, the page to open")
    open_.add_argument("--print", action="store_true", help="print the secret link and open nothing")
    address = add("address", "sessions.address", "print the plain address of a session or a port", "target")
    address.add_argument("--port", type=_positive, help="by default, that of its apps")

    _wait(add("pause", "sessions.pause", "stop the bill and keep the files", "session"), "until it is paused")
    resume = add("resume", "sessions.resume", "start a paused session, at another size if you give one", "session")
    _size(resume)
    resume.add_argument("--safe-mode", action="store_true", help="have JupyterLab load nothing from the home folder")
    _wait(resume, "until it is running")
    _wait(add("terminate", "sessions.terminate", "end a session", "session"), "until it has ended")
    add("disk", "sessions.disk", "show how full a session's disk is, or grow it", "session").add_argument(
        "--grow", type=_positive, metavar="GIB", help="the workspace's new size"
    )


def _jobs(add: Add) -> None:
    run = add("run", "jobs.run", "run a command as a job")
    run.usage = "%(prog)s [options] -- COMMAND [ARGUMENT ...]"
    run.set_defaults(rest=[])
    run.add_argument("--in", dest="session", metavar="SESSION", help="use this paused session's files, not new ones")
    run.add_argument("--name", help="a name for the job")
    run.add_argument("--cwd", metavar="DIR", help="where to run: absolute, or relative to the session's home")
    run.add_argument("--requeue", action="store_true", help="run it again after a drain or a node fault")
    run.add_argument("--rm", action="store_true", help="terminate the new workspace when the job ends")
    _size(run)
    _workspace(run)
    _wait(run, "until it ends, and exit with its code")
    run.add_argument("-f", "--follow", action="store_true", help="as --wait, and print its output")

    jobs = add("jobs", "jobs.list_", "list your jobs, oldest first")
    jobs.add_argument("--in", dest="session", metavar="SESSION", help="only this session's")
    jobs.add_argument(
        "--state",
        choices=["queued", "running", "succeeded", "failed", "cancelled", "interrupted"],
        help="only those in this state",
    )
    wait = add("wait", "jobs.wait", "wait for jobs, and exit with the code of the first that did not succeed")
    wait.add_argument("jobs", metavar="JOB", nargs="+", help=_POSITIONAL_HELP["job"])
    _timeout(wait)
    _wait(add("cancel", "jobs.cancel", "cancel a job", "job"), "until it has stopped")
    logs = add("logs", "jobs.logs", "print the output of a job or a session", "target")
    logs.add_argument("-f", "--follow", action="store_true", help="keep printing until it ends")
    _timeout(logs)


def _ssh(add: Add) -> None:
    ssh = add("ssh", "ssh.ssh", "open a shell in a session or a running job", "target")
    ssh.usage = "%(prog)s TARGET [-- SSH-OPTION ... COMMAND ...]"
    ssh.set_defaults(rest=[])
    config = add("ssh-config", "ssh.configure", "let ssh, rsync and VS Code reach sessions as NAME.gshare")
    config.add_argument("--print", action="store_true", help="print the configuration and change nothing")
    config.add_argument("-y", "--yes", action="store_true", help="if you have no key uploaded, upload the default one")
    add("tunnel", "ssh.tunnel", "", "host")


def _sharing(add: Add) -> None:
    share = add("share", "sharing.share", "let members of its group into a port, or a whole session", "target")
    share.add_argument("--port", type=_positive, help="without it, they get all of your files and variables there")
    _whom(share, required=True)
    end = share.add_mutually_exclusive_group()
    end.add_argument(
        "--for", dest="hours", type=_hours, metavar="TIME", help="as in 8h or 7d; by default 1d, at most 30d"
    )
    end.add_argument("--until", type=_moment, metavar="WHEN", help="as in 2030-03-11T18:00, in your time zone")
    share.add_argument("-y", "--yes", action="store_true", help="share a whole session without being asked")

    shares = add("shares", "sharing.list_", "list what you share, and what is shared with you")
    shares.add_argument("target", metavar="TARGET", nargs="?", help="only the shares of this session of yours")
    unshare = add("unshare", "sharing.unshare", "end all of a session's shares, or those that you pick")
    unshare.add_argument("target", metavar="TARGET", help="a session or a job, or the id of one share")
    unshare.add_argument("--port", type=_positive, help="only the shares of this port")
    _whom(unshare, required=False)
    add("visits", "sharing.visits", "list who else has entered a session", "target").add_argument(
        "--now", action="store_true", help="only those who are in it now"
    )


def _whom(parser: ArgumentParser, *, required: bool) -> None:
    whom = parser.add_mutually_exclusive_group(required=required)
    whom.add_argument("--with", dest="emails", action="append", metavar="EMAIL", help="a person; repeat for several")
    whom.add_argument("--group", action="store_true", help="the session's group as a whole")


def _personal(add: Add) -> None:
    keys = _commands_of(add("keys", "personal.list_keys", "manage your SSH keys"), required=False)
    keys("list", "personal.list_keys", "list them")
    key = keys("add", "personal.add_key", "upload a public key")
    key.add_argument("file", metavar="FILE", nargs="?", help="by default ~/.ssh/id_*.pub; - is stdin")
    key.add_argument("--name", help="by default the key's comment")
    keys("remove", "personal.remove_key", "remove one by name, fingerprint or id", "key")

    secrets = _commands_of(add("secrets", "personal.list_secrets", "manage your sessions' variables"), required=False)
    secrets("list", "personal.list_secrets", "list their names")
    secrets("set", "personal.set_secret", "set one, from a hidden prompt or stdin", "name").add_argument(
        "--show-in-logs", action="store_true", help="for a value that is no secret"
    )
    secrets("remove", "personal.remove_secret", "remove one", "name")

    images = _commands_of(add("images", "personal.list_images", "list images and manage your own"), required=False)
    images("list", "personal.list_images", "list those that you can use")
    image = images("add", "personal.add_image", "add an image of your own", "name", "reference")
    image.add_argument("--app", action="append", help="an app that it has; repeat for several")
    image.add_argument("--username", help="for the registry; the password comes from a hidden prompt or stdin")
    images("remove", "personal.remove_image", "remove one of your own", "image")


def _size(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("size")
    group.add_argument("--gpu", type=_gpu, metavar="AMOUNT", help="a share (1/4, 0.25), whole cards (2), or 0")
    group.add_argument("--model", action="append", help="a GPU model or a word of one (a100); repeat for several")
    group.add_argument("--image", help="a name or an id")
    group.add_argument("--preset", help="CPUs and memory: a name or an id")


def _workspace(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("a new workspace")
    group.add_argument("--cluster", help="a name or an id")
    group.add_argument("--group", help="a name, an id or `own` (default: that of your latest session)")
    group.add_argument("--disk", type=_positive, metavar="GIB", help="its size")
    group.add_argument("--volume", action="append", help="a volume to mount, by name or id; repeat for several")


def _wait(parser: ArgumentParser, until: str) -> None:
    parser.add_argument("-w", "--wait", action="store_true", help=f"wait {until}")
    _timeout(parser)


def _timeout(parser: ArgumentParser) -> None:
    parser.add_argument("--timeout", type=_positive, metavar="SECONDS", help="wait, but no longer than this")


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _hours(text: str) -> int:
    if not (text.endswith(("h", "d")) and text[:-1].isdecimal()):
        raise ArgumentTypeError(f"{text!r} is neither hours (8h) nor days (7d)")
    return _positive(text[:-1]) * (24 if text.endswith("d") else 1)


def _moment(text: str) -> str:
    from datetime import datetime

    try:
        return datetime.fromisoformat(text).astimezone().isoformat()
    except (ValueError, OverflowError):
        raise ArgumentTypeError(f"{text!r} is not a time such as 2030-03-11T18:00") from None


def _gpu(text: str) -> dict[str, float]:
    """The amount in the API's terms. Empty is no GPU."""
    from fractions import Fraction

    try:
        amount = Fraction(text)
    except (ValueError, ZeroDivisionError):
        amount = Fraction(-1)
    if 0 < amount < 1:
        return {"share": int(amount * 1000) / 1000}
    if amount < 0 or amount.denominator != 1:
        raise ArgumentTypeError(f"{text!r} is neither a share of one card (1/4, 0.25) nor whole cards (2)")
    return {"count": int(amount)} if amount else {}
