"""What the commands of several subjects have in common."""

import os
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable

from gsharectl import amounts
from gsharectl.errors import Failure

Add = Callable[..., ArgumentParser]
JSON_HELP = "print results and errors as JSON"
POSITIONAL_HELP = {
    "url": "gShare's address",
    "target": "a session or a job, by name or id",
    "session": "a name or an id",
    "job": "a name or an id",
    "sweep": "a name or an id",
    "volume": "a name or an id",
    "image": "a name or an id",
    "name": "its name",
    "key": "a name, a fingerprint or an id",
    "reference": "as in ghcr.io/lab/train:1.0",
    "host": "NAME.gshare",
}


def commands_of(parent: ArgumentParser, *, required: bool = True) -> Add:
    """Gives `add(name, handler, summary, *positionals)`. A handler is `module.function` in gsharectl.commands."""
    commands = parent.add_subparsers(metavar="COMMAND", required=required, title="commands")

    def add(name: str, handler: str, summary: str, *positionals: str) -> ArgumentParser:
        if summary:
            parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        else:
            parser = commands.add_parser(name)
        parser.set_defaults(handler=handler, prog=parser.prog)
        parser.add_argument("--json", action="store_true", default=SUPPRESS, help=JSON_HELP)
        for positional in positionals:
            parser.add_argument(positional, metavar=positional.upper(), help=POSITIONAL_HELP[positional])
        return parser

    return add


def size(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("size")
    group.add_argument("--gpu", type=gpu, metavar="AMOUNT", help="a share (1/4, 0.25), whole cards (2), or 0")
    group.add_argument("--model", action="append", help="a GPU model, a word of one (a100), or any; repeat for several")
    group.add_argument("--image", help="a name or an id")
    group.add_argument("--preset", help="CPUs and memory: a name or an id")
    group.add_argument("--spot", action=BooleanOptionalAction, help="pay less, and give way to other work")


def workspace(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("a new workspace")
    group.add_argument("--cluster", help="a name or an id")
    group.add_argument("--group", help="a name, an id or `own` (default: that of your latest session)")
    group.add_argument("--disk", dest="disk_gib", type=positive, metavar="GIB", help="its size")
    group.add_argument(
        "--volume",
        dest="volumes",
        metavar="VOLUME",
        action="append",
        help="a volume to mount, by name or id; repeat for several",
    )


def whom(parser: ArgumentParser, group: str, *, required: bool) -> None:
    either = parser.add_mutually_exclusive_group(required=required)
    either.add_argument("--with", dest="emails", action="append", metavar="EMAIL", help="a person; repeat for several")
    either.add_argument("--group", action="store_true", help=f"{group} as a whole")


def wait(parser: ArgumentParser, until: str) -> None:
    parser.add_argument("-w", "--wait", action="store_true", help=f"wait {until}")
    timeout(parser)


def timeout(parser: ArgumentParser) -> None:
    parser.add_argument("--timeout", type=positive, metavar="SECONDS", help="wait, but no longer than this")


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def moment(text: str) -> str:
    from datetime import datetime

    try:
        return datetime.fromisoformat(text).astimezone().isoformat()
    except (ValueError, OverflowError):
        raise ArgumentTypeError(f"{text!r} is not a time such as 2030-03-11T18:00") from None


def remote_path(text: str) -> str:
    """The shell has made `~/project` a path of this computer, where the session's own home folder was meant."""
    home = os.path.expanduser("~").rstrip("/")  # noqa: PTH111 (pathlib would slow `--help`)
    return "~" + text[len(home) :] if home and f"{text}/".startswith(f"{home}/") else text


def gpu(text: str) -> str:
    try:
        amounts.gpu(text)
    except Failure as failure:
        raise ArgumentTypeError(str(failure).rstrip(".")) from None
    return text
