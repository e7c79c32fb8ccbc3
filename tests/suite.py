"""`make test`: two lanes side by side, each once on SQLite and once on PostgreSQL with Redis.

Tests on a cluster take turns and mostly wait. The rest fill those waits, at a lower priority.
"""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from pytest import ExitCode  # noqa: PT013

PYTEST = [sys.executable, "-m", "pytest"]
ON_PRODUCTION_STACK = [sys.executable, "-m", "tests.support.production_stack"]


def run_lane(arguments, *, prefix=(), output=None):
    return [
        subprocess.call([*prefix, *command, *arguments], stdout=output, stderr=output)
        for command in (PYTEST, [*ON_PRODUCTION_STACK, *PYTEST])
    ]


def main(arguments):
    with tempfile.TemporaryFile("w+") as log, ThreadPoolExecutor() as pool:
        on_cluster = pool.submit(run_lane, ["--lane", "cluster", *arguments], output=log)
        codes = run_lane(["--lane", "machine", "--numprocesses", "2", *arguments], prefix=["nice"])
        print("\nThe tests on a cluster:", flush=True)
        codes += on_cluster.result()
        log.seek(0)
        print(log.read())
    # With -k or a path, some of the four runs have nothing to do.
    return max((code for code in codes if code != ExitCode.NO_TESTS_COLLECTED), key=abs, default=codes[0])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
