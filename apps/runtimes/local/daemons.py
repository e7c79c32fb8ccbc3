"""Background processes that outlive the server, each holding a file lock as its proof of life.

The kernel drops the lock when its holder dies, however that happens, so unlike a process id it cannot come to
mean another process. The starter takes the lock and the daemon inherits it, so it is never free in between.
Checking a lock takes it for a moment, so `is_running` and `start` must not be called at the same time.
"""

import fcntl
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from apps.runtimes.local.environment import module_command
from apps.runtimes.local.run_folder import RunFolder
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, Unavailable


def is_running(lock: Path) -> bool:
    try:
        with lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            # Closing is not enough: a child that another thread is just starting shares the open file.
            fcntl.flock(file, fcntl.LOCK_UN)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def start(
    module: str, run: RunFolder, *, lock: Path, env: Mapping[str, str], prefix: Sequence[str] = ()
) -> subprocess.Popen[bytes]:
    """Start a module that calls `detach`. Pass the result to `wait_until_detached`."""
    with lock.open("ab") as lock_file, run.log.open("ab") as log:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return subprocess.Popen(  # noqa: S603 - our own module
            [*prefix, *module_command(module, run.path)],
            env=env,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock_file.fileno()],
            start_new_session=True,
        )


def wait_until_detached(starter: subprocess.Popen[bytes]) -> None:
    try:
        starter.wait(REQUEST_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        starter.kill()
        starter.wait()
    if starter.returncode:
        raise Unavailable("The session's supervisor did not start. The session's log may say why.")


def detach() -> None:
    """Carry on as an orphan, so that the server has no child to reap later."""
    if os.fork():
        os._exit(0)
    # Under nohup or a shell's "&" these arrive ignored, which every process of the person's would inherit.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
