"""Makes the NVIDIA driver's calls for the helper, apart from it because a driver can hang or crash its caller.

Each line of input is a call's name and arguments, as JSON. Each answer is the driver's result code, and a value.

This file is sent with the pod and runs in the image's Python: standard library only, 3.8 or later.
"""

from __future__ import annotations

import ctypes
import json
import signal
import sys
from contextlib import suppress
from typing import Any

MIB = 2**20
NOT_FOUND = 500  # CUDA's code for a name that it lacks.


class Library:
    """HAMi's library takes over `dlsym`. Its `cuInit` would put a context on the card, and its NVML shows the share."""

    def __init__(self, name: str) -> None:
        self._library = ctypes.CDLL(name)
        try:
            self._dlsym = ctypes.CDLL("libdl.so.2").dlsym  # Looked up in that library alone, this is the real one.
        except OSError:
            self._dlsym = ctypes.CDLL(None).dlsym
        self._dlsym.argtypes, self._dlsym.restype = [ctypes.c_void_p, ctypes.c_char_p], ctypes.c_void_p

    def call(self, name: str, *arguments: Any) -> int:
        if not (address := self._dlsym(self._library._handle, name.encode())):
            return NOT_FOUND
        return int(ctypes.CFUNCTYPE(ctypes.c_int)(address)(*arguments))


class Calls:
    def start(self) -> tuple[int, None]:
        """Without persistence mode, only a caller that has called `cuInit` can restore. That takes no memory."""
        try:
            self._cuda, self._nvml = Library("libcuda.so.1"), Library("libnvidia-ml.so.1")
        except OSError:
            return NOT_FOUND, None
        self._nvml.call("nvmlInit_v2")
        return self._cuda.call("cuInit", 0), None

    def state(self, pid: int) -> tuple[int, int]:
        state = ctypes.c_int()
        return self._cuda.call("cuCheckpointProcessGetState", pid, ctypes.byref(state)), state.value

    def act(self, action: str, pid: int, timeout_ms: int) -> tuple[int, None]:
        """Every action takes 64 bytes that are zero, but for the timeout in Lock's first four."""
        arguments = (ctypes.c_uint * 16)(timeout_ms)
        return self._cuda.call(f"cuCheckpointProcess{action}", pid, arguments), None

    def memory(self, uuid: str) -> tuple[int, list[int]]:
        """Its total, free and used MiB."""
        card, figures = ctypes.c_void_p(), (ctypes.c_ulonglong * 3)()
        result = self._nvml.call("nvmlDeviceGetHandleByUUID", uuid.encode(), ctypes.byref(card))
        return result or self._nvml.call("nvmlDeviceGetMemoryInfo", card, figures), [each // MIB for each in figures]


def main() -> None:
    # A pod's process 1 blocks SIGTERM, and would take a child that does for one with work to save.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    calls = Calls()
    with suppress(OSError), open(0, "wb", buffering=0, closefd=False) as answers:  # A library may print to stdout.
        for line in sys.stdin:
            name, *arguments = json.loads(line)
            answers.write(json.dumps(getattr(calls, name)(*arguments)).encode() + b"\n")


if __name__ == "__main__":
    main()
