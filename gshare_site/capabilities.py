"""Giving up the right to low ports that systemd grants. Runs would inherit it, and bubblewrap refuses to start so."""

import ctypes
import os
import sys

_VERSION_3 = 0x20080522  # _LINUX_CAPABILITY_VERSION_3


def give_up() -> None:
    """Each thread has its own, so this comes before any thread that starts a run. Root's are left alone."""
    if sys.platform != "linux" or os.geteuid() == 0:
        return
    header = (ctypes.c_uint32 * 2)(_VERSION_3, 0)
    none = (ctypes.c_uint32 * 6)()  # Effective, permitted and inheritable, in two halves. The ambient ones follow.
    ctypes.CDLL(None).capset(header, none)  # Only a seccomp filter refuses this, and the sandbox's probe then says so.
