"""Getting a cgroup of v2 from systemd, as a scope for each run.

Runs cannot live in a cgroup that is delegated to gShare's own service: systemd then fails to restart the service.
"""

import os
import shutil
import subprocess
import time
from functools import lru_cache
from pathlib import Path

from apps.runtimes.local.limits import cgroups

V2_MARK = Path("/sys/fs/cgroup/cgroup.controllers")
SYSTEMD_MARK = Path("/run/systemd/system")
_TRUSTED_SECONDS = 60
_TRIAL_SECONDS = 3


def prefix(name: str, cpu_millis: int) -> list[str]:
    """What to put before a command so that it runs in a scope of its own. Nothing, if there are none to be had."""
    if not (V2_MARK.exists() and SYSTEMD_MARK.exists() and (program := shutil.which("systemd-run"))):
        return []
    command = [program, "--scope", "--quiet", "--collect", "--property=Delegate=yes", "--property=TasksMax=infinity"]
    if uid := os.getuid():  # A system service is not told where its user's manager listens.
        command = ["env", f"XDG_RUNTIME_DIR=/run/user/{uid}", *command, "--user"]
    if not _works(tuple(command), time.monotonic() // _TRUSTED_SECONDS):
        return []
    unit = [f"--unit={cgroups.PREFIX}{name}.scope", f"--property=CPUWeight={cgroups.weight(cpu_millis)}"]
    return [*command, *unit, "--", "env", "-u", "XDG_RUNTIME_DIR"]


@lru_cache(maxsize=1)
def _works(command: tuple[str, ...], _period: float) -> bool:
    try:
        return not subprocess.run([*command, "true"], capture_output=True, timeout=_TRIAL_SECONDS).returncode  # noqa: S603
    except (subprocess.SubprocessError, OSError):
        return False
