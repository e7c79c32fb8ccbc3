"""Running `activity_script` in a session, for either runtime: what to start, what to feed it, and what it says."""

import json
from datetime import UTC, datetime, timedelta
from importlib import resources

from apps.runtimes.protocol import Unavailable
from apps.runtimes.usage import Activity

# All else goes in on one line of standard input, which keeps the token out of `ps` and the API server's log.
PYTHON_ARGUMENTS = ("-I", "-S", "-c", "import json; code, args = json.loads(input()); exec(code); main(**args)")

_SOURCE = resources.files(__package__).joinpath("activity_script.py").read_text(encoding="utf-8")


def script_input(**arguments: object) -> bytes:
    return f"{json.dumps([_SOURCE, arguments])}\n".encode()


def parse(output: bytes) -> Activity:
    """The script runs among a person's own programs, so nothing about its output is taken for granted."""
    now = datetime.now(UTC)

    def moment(age_seconds: float | None) -> datetime | None:
        return None if age_seconds is None else now - timedelta(seconds=max(age_seconds, 0))

    try:
        found = json.loads(output)
        return Activity(
            busy_kernels=int(found["busy_kernels"]),
            running_commands=int(found["running_commands"]),
            kernel_at=moment(found["kernel_age"]),
            typed_at=moment(found["typed_age"]),
            saved_at=moment(found["saved_age"]),
            moved_bytes=int(found["moved_bytes"]) % 2**63,  # To fit its column. Only its changes matter.
            gpu_programs=int(found["gpu_programs"]),
        )
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise Unavailable("The session's apps did not say what they are doing.") from None
