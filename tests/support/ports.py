"""Ports for servers that bind them later.

One from `bind(0)` could meanwhile go to any other process. These lie below the range that the kernel hands out, and
each test process has a block of its own.
"""

import itertools
import socket
from contextlib import suppress
from functools import cache

BLOCK = 100
FIRST_PORTS = range(20_000, 30_000, BLOCK)


@cache
def _own_block():
    """Listening on its first port keeps other processes out of it, for as long as this one lives."""
    for first in FIRST_PORTS:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", first)), itertools.cycle(range(first + 1, first + BLOCK))
    raise RuntimeError("Every block of ports is taken.")


def free_port():
    _claim, ports = _own_block()
    for port in itertools.islice(ports, BLOCK):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("Every port of this process's block is taken.")


def free_ports_in_a_row(count):
    ports = [free_port()]
    while len(ports) < count:
        port = free_port()
        ports = [*ports, port] if port == ports[-1] + 1 else [port]
    return ports
