"""A seccomp filter for the few system calls that namespaces do not confine, since all runs are one user's."""

import errno
import platform
import struct
from typing import NamedTuple


class _Numbers(NamedTuple):
    architecture: int
    socket: int
    clone: int
    unshare: int
    fallocate: int
    keys: tuple[int, ...]  # add_key, request_key and keyctl


MACHINES = {
    "x86_64": _Numbers(0xC000003E, socket=41, clone=56, unshare=272, fallocate=285, keys=(248, 249, 250)),
    "aarch64": _Numbers(0xC00000B7, socket=198, clone=220, unshare=97, fallocate=47, keys=(217, 218, 219)),
}
_IO_URING_SETUP, _CLONE3 = 425, 435
_X32_CALLS = 0x40000000
_CLONE_NEWUSER = 0x10000000
_AF_VSOCK = 40
_PUNCH_HOLE = 0x02
MOST_RESERVED_BYTES = 256 * 2**20  # NCCL reserves its far smaller shared memory this way, and has no other.

_LOAD, _RETURN, _IF_EQUAL, _IF_ABOVE, _IF_AT_LEAST, _IF_ANY_BIT = 0x20, 0x06, 0x15, 0x25, 0x35, 0x45
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16  # Offsets in `struct seccomp_data`.
_SECOND_ARGUMENT, _FOURTH_ARGUMENT, _UPPER_HALF = 24, 40, 4
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000


def program() -> bytes:
    """In classic BPF, as `bwrap --seccomp` takes it."""
    numbers = MACHINES[platform.machine()]
    absent = _step(_RETURN, _FAIL | errno.ENOSYS)
    steps = [_step(_LOAD, _ARCHITECTURE), _step(_IF_EQUAL, numbers.architecture, skip_if_so=1), absent]
    steps += [_step(_LOAD, _NUMBER), _step(_IF_AT_LEAST, _X32_CALLS, skip_if_not=1), absent]
    # The kernel's keyrings are the server's. The other two would get round the checks below, and programs do without.
    for number in (*numbers.keys, _IO_URING_SETUP, _CLONE3):
        steps += [_step(_IF_EQUAL, number, skip_if_not=1), absent]
    # In a user namespace of its own, a run could mount its cgroup and lift its limits.
    steps += _refused(numbers.clone, _IF_ANY_BIT, _CLONE_NEWUSER)
    steps += _refused(numbers.unshare, _IF_ANY_BIT, _CLONE_NEWUSER)
    # A virtual machine's sockets belong to no network namespace.
    steps += _refused(numbers.socket, _IF_EQUAL, _AF_VSOCK)
    steps += _without_large_reservations(numbers.fallocate)
    return b"".join([*steps, _step(_RETURN, _ALLOW)])


def _refused(number: int, test: int, first_argument: int) -> list[bytes]:
    return [
        _step(_IF_EQUAL, number, skip_if_not=4),
        _step(_LOAD, _FIRST_ARGUMENT),
        _step(test, first_argument, skip_if_not=1),
        _step(_RETURN, _FAIL | errno.EPERM),
        _step(_RETURN, _ALLOW),
    ]


def _without_large_reservations(fallocate: int) -> list[bytes]:
    """One call could take the whole disk before it is measured. libc then writes the room, which is seen in time."""
    return [
        _step(_IF_EQUAL, fallocate, skip_if_not=8),
        _step(_LOAD, _SECOND_ARGUMENT),
        _step(_IF_ANY_BIT, _PUNCH_HOLE, skip_if_so=5),
        _step(_LOAD, _FOURTH_ARGUMENT + _UPPER_HALF),
        _step(_IF_EQUAL, 0, skip_if_not=2),
        _step(_LOAD, _FOURTH_ARGUMENT),
        _step(_IF_ABOVE, MOST_RESERVED_BYTES, skip_if_not=1),
        _step(_RETURN, _FAIL | errno.EOPNOTSUPP),
        _step(_RETURN, _ALLOW),
    ]


def _step(code: int, value: int, *, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_so, skip_if_not, value)
