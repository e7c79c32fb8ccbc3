"""Prints what each process holds of some cards, a line at a time. It runs apart because a driver can hang or crash."""

import json
import signal
import sys
import time
from contextlib import suppress
from typing import Any

import pynvml

PERIOD_SECONDS = 0.25
HUNG_SECONDS = 10


def holdings(handle: Any) -> dict[int, int]:
    held: dict[int, int] = {}
    # A process that draws, as a simulator does with EGL, is in the second list or in both.
    for listing in (pynvml.nvmlDeviceGetComputeRunningProcesses, pynvml.nvmlDeviceGetGraphicsRunningProcesses):
        with suppress(pynvml.NVMLError, pynvml.NVMLLibraryMismatchError):
            for process in listing(handle):
                held[process.pid] = max(held.get(process.pid, 0), process.usedGpuMemory or 0)
    return held


def main(uuids: list[str]) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.alarm(3 * HUNG_SECONDS)  # Which ends it, and the warden starts another.
    pynvml.nvmlInit()
    handles = {uuid: pynvml.nvmlDeviceGetHandleByUUID(uuid) for uuid in uuids}
    while True:
        signal.alarm(HUNG_SECONDS)
        sys.stdout.write(json.dumps({uuid: holdings(handle) for uuid, handle in handles.items()}) + "\n")
        sys.stdout.flush()
        time.sleep(PERIOD_SECONDS)


if __name__ == "__main__":
    with suppress(pynvml.NVMLError):  # The cluster's probe says what is wrong with a driver or a card.
        main(sys.argv[1:])
