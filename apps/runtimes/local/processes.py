"""Finding the processes that belong to a run."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from apps.runtimes.local.run_folder import State

# Set for JupyterLab and inherited from there, it identifies processes that have lost their parent.
RUN_VARIABLE = "SESSION_RUN_ID"

# At any moment a process may vanish, or turn out to be another user's.
OUT_OF_REACH = (psutil.Error, ProcessLookupError, PermissionError)

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Become the parent of any descendant that daemonises. Only Linux can; elsewhere `marked` finds them."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def select(processes: Iterable[psutil.Process], test: Callable[[psutil.Process], object]) -> set[psutil.Process]:
    selected = set()
    for process in processes:
        with suppress(*OUT_OF_REACH):
            if test(process):
                selected.add(process)
    return selected


def alive(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    return select(processes, _is_alive)


def with_descendants(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    """Those of these processes and their descendants that are alive."""
    found: set[psutil.Process] = set()
    for process in alive(processes):
        if process not in found:
            with suppress(*OUT_OF_REACH):
                found.update([process], process.children(recursive=True))
    return alive(found)


def own_descendants() -> set[psutil.Process]:
    return alive(psutil.Process().children(recursive=True))


def marked(run_id: str) -> set[psutil.Process]:
    def is_marked(process: psutil.Process) -> bool:
        return process.uids().real == os.getuid() and process.environ().get(RUN_VARIABLE) == run_id

    return select(select(_by_id(psutil.pids()), is_marked), _is_outside_sandboxes)


def survivors(run_id: str, state: State) -> set[psutil.Process]:
    """A run's living processes, found without its supervisor's help, since it may have none."""
    start_times = dict(state.processes)
    recorded = select(_by_id(start_times), lambda process: process.create_time() == start_times[process.pid])
    # A sandbox has no process outside its tree, and one inside could give itself another run's mark.
    return with_descendants(recorded if state.init_pid else recorded | marked(run_id))


def identify(processes: Iterable[psutil.Process]) -> list[tuple[int, float]]:
    return [(process.pid, process.create_time()) for process in select(processes, psutil.Process.create_time)]


def send(processes: Iterable[psutil.Process], *signals: int) -> None:
    for process in processes:
        with suppress(*OUT_OF_REACH):
            for number in signals:
                process.send_signal(number)  # psutil refuses if the id has passed to another process.


def has_terminal(process: psutil.Process) -> bool:
    """psutil knows only the terminals in the machine's /dev, and a sandbox has its own."""
    if sys.platform != "linux":
        return process.terminal() is not None
    with suppress(FileNotFoundError):
        return Path(f"/proc/{process.pid}/stat").read_bytes().rpartition(b")")[2].split()[4] != b"0"
    return False


def _is_outside_sandboxes(process: psutil.Process) -> bool:
    with suppress(FileNotFoundError):
        return Path(f"/proc/{process.pid}/ns/pid").readlink() == Path("/proc/self/ns/pid").readlink()
    return sys.platform != "linux"


def _is_alive(process: psutil.Process) -> bool:
    # A process shows as a zombie once its main thread has gone, while others may still hold the card.
    return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)


def _by_id(pids: Iterable[int]) -> list[psutil.Process]:
    # Not psutil.process_iter, whose cache can hold the previous owner of an id.
    found = []
    for pid in pids:
        with suppress(*OUT_OF_REACH):
            found.append(psutil.Process(pid))
    return found
