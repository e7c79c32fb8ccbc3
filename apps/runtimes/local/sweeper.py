"""The daemon that ends what is left of a run whose supervisor was killed."""

import sys
import time
from contextlib import suppress
from pathlib import Path

from apps.runtimes.local import daemons, folders, processes
from apps.runtimes.local.run_folder import RunFolder, State
from apps.runtimes.local.shutdown import Shutdown

POLL_SECONDS = 0.2


def sweep(run: RunFolder) -> None:
    state = run.read_state() or State()
    shutdown = Shutdown(
        run, lambda: processes.survivors(run.run_id, state), app_pid=state.app_pid, init_pid=state.init_pid
    )
    shutdown.carry_out(grace_seconds=run.read_launch().grace_seconds, pause=lambda: time.sleep(POLL_SECONDS))
    with suppress(OSError):
        folders.delete(run.scratch)


if __name__ == "__main__":
    daemons.detach()
    sweep(RunFolder(Path(sys.argv[1])))
