"""From a plan to bubblewrap's command line."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from apps.runtimes.local.sandbox import programs, system_calls
from apps.runtimes.local.sandbox.plan import Plan
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS


@contextmanager
def command(plan: Plan, argv: Sequence[str]) -> Iterator[tuple[list[str], list[int]]]:
    """Give the command, and the descriptors that it has to inherit."""
    descriptors: list[int] = []

    def in_memory(content: bytes) -> str:
        file = files.enter_context(programs.file_in_memory())
        file.write(content)
        file.seek(0)
        descriptors.append(file.fileno())
        return str(file.fileno())

    with ExitStack() as files:
        arguments = [*plan.arguments, "--seccomp", in_memory(system_calls.program())]
        for path, text in plan.files.items():
            arguments += ["--perms", "0555", "--file", in_memory(text.encode()), path]
        arguments += ["--remount-ro", "/dev", "--remount-ro", "/"]
        listed = in_memory(b"".join(os.fsencode(argument) + b"\0" for argument in arguments))
        yield [programs.find("bwrap") or "bwrap", "--args", listed, "--", *argv], descriptors


def run(plan: Plan, argv: Sequence[str]) -> subprocess.CompletedProcess[bytes]:
    """Run a short command, with no network."""
    with command(plan, argv) as ([program, *arguments], descriptors):
        return subprocess.run(  # noqa: S603 - our own command
            [program, "--die-with-parent", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            pass_fds=descriptors,
            env={"PATH": os.environ.get("PATH", os.defpath)},
            timeout=REQUEST_TIMEOUT_SECONDS,
        )
