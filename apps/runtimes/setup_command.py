"""Asking a run for a setup command, and reading how that ended. `setup_script` is the part inside the run."""

import json
from contextlib import suppress
from importlib import resources
from typing import NamedTuple

from apps.runtimes import setup_script
from apps.runtimes.jupyter_script import SETUP_VARIABLE

_SOURCE = resources.files("apps.runtimes").joinpath("setup_script.py").read_text("utf-8")


class Ending(NamedTuple):
    exit_code: int
    output: str  # Its end, if it failed.


def variables(command: str, *, digest: str, edition: int) -> dict[str, str]:
    """For a spec's `environment`. It waits for this edition of the starter files, and succeeds once for a digest."""
    return {SETUP_VARIABLE: f"{_SOURCE}\nmain({command!r}, {digest!r}, {edition})\n"}


def ending_in(log: str) -> Ending | None:
    """Anything in the run can write to its log, which misleads only its owner."""
    _, found, rest = log.rpartition(setup_script.ENDED)
    with suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
        ending = json.loads(rest.partition("\n")[0] if found else "")
        return Ending(int(ending["exit_code"]), str(ending["output"]).encode(errors="replace").decode())
    return None
