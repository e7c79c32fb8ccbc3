"""Starting the helper for parking, in a local run's relay."""

import os
from collections.abc import Callable

from apps.runtimes.local.run_folder import RunFolder
from apps.runtimes.parking import driver_script, orders
from apps.runtimes.parking.helper_script import Helper
from apps.runtimes.parking.processes_script import Driver, Processes, every_pid


def start(run: RunFolder, *, supervisor_pid: int) -> Helper | None:
    launch = run.read_launch()
    if launch.cards is None:
        return None
    find_pids = every_pid if launch.is_in_sandbox else _descendants_of(supervisor_pid)
    driver = Driver(driver_script.__file__, dict(os.environ))
    helper = Helper(Processes(driver, launch.cards, launch.share_mib, find_pids))
    try:
        helper.start(orders.address_of(run.run_id))
    except OSError:
        return None  # Parking then fails for want of an answer, but the run can be entered.
    return helper


def _descendants_of(supervisor_pid: int) -> Callable[[], list[int]]:
    from apps.runtimes.local.limits.members import Members  # A sandbox does without psutil, and starts sooner.

    members = Members(supervisor_pid)

    def find_pids() -> list[int]:
        members.look()
        return [process.pid for process in members.living]

    return find_pids
