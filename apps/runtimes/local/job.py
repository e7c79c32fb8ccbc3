"""The process that becomes a run's job."""

import os
import signal
import sys
from pathlib import Path

from apps.runtimes.local import environment, relay
from apps.runtimes.local.run_folder import RunFolder

if __name__ == "__main__":
    run = RunFolder(Path(sys.argv[1]))
    environment.enter_workspace(launch := run.read_launch())
    relay.start_beside(run)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a pipeline would inherit that.
    os.execv("/bin/sh", launch.job or [])  # noqa: S606 - running the person's command is the point
