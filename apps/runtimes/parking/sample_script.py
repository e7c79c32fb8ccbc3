"""The self-test's job. It writes to a card, waits until it has been parked and restored, and reads the same back.

Unlike the helper, it calls the driver as a person's program does, so through HAMi's library where there is one.

This file runs in the image's Python: standard library only, 3.8 or later. Its argument is a list in JSON: the
helper's address, and the UUID of its card.
"""

from __future__ import annotations

import ctypes
import json
import os
import socket
import sys
import time
from typing import Any

SAMPLE_BYTES = 128 * 2**20
HOLDING, INTACT = "The sample is on ", "The sample is intact."
RESTORE_TURN = 2


def is_restored(address: str) -> bool:
    with socket.socket(socket.AF_UNIX) as helper, helper.makefile() as answer:
        helper.connect(address)
        helper.sendall(b'{"ask": "stage"}\n')
        status = json.loads(answer.readline())
    return bool((status["stage"], status["turn"]) == ("resident", RESTORE_TURN))


def main(address: str, card: str) -> None:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        sys.exit("The NVIDIA driver's libcuda.so.1 is missing.")

    def call(name: str, *arguments: Any) -> None:
        if code := getattr(cuda, name)(*arguments):
            sys.exit(f"The NVIDIA driver gave error {code} for {name}.")

    device, context, pointer = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_ulonglong()
    sample, size = os.urandom(2**20) * (SAMPLE_BYTES // 2**20), ctypes.c_size_t(SAMPLE_BYTES)
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuMemAlloc_v2", ctypes.byref(pointer), size)
    call("cuMemcpyHtoD_v2", pointer, sample, size)
    print(HOLDING + card, flush=True)  # noqa: T201 - the self-test reads this
    while True:
        time.sleep(0.1)
        try:
            if is_restored(address):
                break
        except OSError:
            continue  # The helper starts beside this.
    found = bytearray(SAMPLE_BYTES)
    call("cuMemcpyDtoH_v2", (ctypes.c_char * SAMPLE_BYTES).from_buffer(found), pointer, size)
    if found != sample:
        sys.exit("The GPU memory had changed after the restore.")
    print(INTACT, flush=True)  # noqa: T201


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
