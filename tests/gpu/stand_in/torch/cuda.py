import os
from pathlib import Path

CARD_BYTES, CONTEXT_MIB = 40 * 2**30, 400
_queued, _state = [], {"is_started": False, "fraction": 1.0, "bytes": 0}
_name = os.open("/proc/self/comm", os.O_WRONLY)
_driver = (Path.home() / "nvidiactl").open("w")


class OutOfMemoryError(RuntimeError):
    pass


def _lazy_call(call):
    _queued.append(call)


def init():
    if not _state["is_started"]:
        _state["is_started"] = True
        for call in _queued:
            call()


def device_count():
    return len(list(filter(None, os.environ["CUDA_VISIBLE_DEVICES"].split(","))))


def set_per_process_memory_fraction(fraction, device=None):
    init()
    _state["fraction"] = fraction


def synchronize():
    pass


def use(*, size=0, load=0):
    init()
    if _state["bytes"] + size > _state["fraction"] * CARD_BYTES:
        raise OutOfMemoryError
    _state["bytes"] += size
    os.write(_name, f"gpu:{CONTEXT_MIB + _state['bytes'] // 2**20}:{load}".encode())
