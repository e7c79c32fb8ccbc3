"""The command line, with a module for each subject. It imports no command, so that help is answered at once."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from importlib import import_module

from gsharectl import __version__
from gsharectl.errors import Exit, Failure
from gsharectl.parser import options

# The modules of this package that have a `declare(add)`, in the order of `--help`.
SUBJECTS = (
    "account",
    "sessions",
    "jobs",
    "sweeps",
    "bookings",
    "templates",
    "files",
    "volumes",
    "catalog",
    "ssh",
    "sharing",
    "personal",
    "completion",
)
_ENVIRONMENT_HELP = (
    "GSHARE_URL and GSHARE_TOKEN override the stored login, which is in gsharectl/ under XDG_CONFIG_HOME (~/.config). "
    "What --workdir has sent is noted in gsharectl/ under XDG_CACHE_HOME (~/.cache)."
)


class _Parser(ArgumentParser):
    def error(self, message: str) -> None:  # type: ignore[override]  # NoReturn would cost the import of typing.
        raise Failure(Exit.USAGE, f"{message}. See `{self.prog} --help`.")


def build_parser() -> ArgumentParser:
    description = "Use gShare from a terminal."
    parser = _Parser(prog="gsharectl", description=description, epilog=_ENVIRONMENT_HELP, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"gsharectl {__version__}", help="print the version")
    parser.add_argument("--json", action="store_true", help=options.JSON_HELP)
    add = options.commands_of(parser)
    for subject in SUBJECTS:
        import_module(f"{__name__}.{subject}").declare(add)
    return parser


def parse(own: list[str], rest: list[str]) -> Namespace:
    parser = build_parser()
    try:
        args, unknown = parser.parse_known_args(own or ["--help"])
        if unknown:
            raise _not_understood(args, unknown, has_rest=bool(rest))
    except Failure:
        with suppress(Failure):  # As in `cp -- -name thesis:`, all of its arguments may follow the dashes.
            if rest and "rest" not in (args := parser.parse_args([*own, "--", *rest])):
                return args
        raise
    if "rest" in args:
        args.rest = rest
    elif rest:
        args = parser.parse_args([*own, "--", *rest])
    return args


def _not_understood(args: Namespace, unknown: list[str], *, has_rest: bool) -> Failure:
    words = " ".join(unknown)
    if args.handler == "jobs.run" and not (has_rest or unknown[0].startswith("-")):
        return Failure(Exit.USAGE, f"Put the command last, after `--`, as in `gsharectl run [options] -- {words}`.")
    return Failure(Exit.USAGE, f"unrecognized arguments: {words}. See `{args.prog} --help`.")
