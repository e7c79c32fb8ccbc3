import os
import sys
from importlib import import_module

from gsharectl import output
from gsharectl.errors import Exit, Failure
from gsharectl.parser import build_parser, parse


def main(argv: list[str] | None = None) -> int:
    try:
        status = _run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python complains as it flushes at exit.
        return Exit.BROKEN_PIPE
    return status


def _run(argv: list[str]) -> int:
    # What follows `--` belongs to the job or to ssh, even if it looks like one of our options.
    split = argv.index("--") if "--" in argv else len(argv)
    own, rest = argv[:split], argv[split + 1 :]
    try:
        if "_ARGCOMPLETE" in os.environ:  # Set by the shell's completion.
            import_module("gsharectl.commands.completion").complete(build_parser())
        args = parse(own, rest)
        module, function = args.handler.split(".")
        return getattr(import_module(f"gsharectl.commands.{module}"), function)(args) or 0
    except Failure as error:
        failure = error
    except KeyboardInterrupt:
        failure = Failure(Exit.INTERRUPTED, "Interrupted.")
    except BrokenPipeError:
        raise
    except OSError as error:
        failure = Failure(Exit.THIS_COMPUTER, str(error))
    output.complain(failure, as_json="--json" in own)
    return failure.status
