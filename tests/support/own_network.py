"""Two network namespaces, joined to each other and to nothing else: a machine, and the world around it."""

import ctypes
import os
import socket
import struct
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

from tests.support import needs

MACHINE, MACHINE_V6 = "203.0.113.1", "2001:db8::1"
PUBLIC, OTHER_PUBLIC, PUBLIC_V6 = "203.0.113.10", "203.0.113.20", "2001:db8::10"
PRIVATE, OTHER_PRIVATE, PRIVATE_V6 = "10.20.0.5", "10.30.0.5", "fd12::5"
STUB_RESOLVER = "127.0.0.53"  # As systemd-resolved has it.
PORT, OTHER_PORT = 7000, 7001  # Something listens on both, at every address.
_NETWORK = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def ip(*commands):
    subprocess.run([needs.program("ip"), "-batch", "-"], input="\n".join(commands), text=True, check=True)


@contextmanager
def own_network():
    """This thread is on the machine meanwhile, as is whatever it starts."""
    if os.geteuid():
        needs.missing("making a network takes root")
    with ExitStack() as stack:

        def present():
            descriptor = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
            stack.callback(os.close, descriptor)
            return descriptor

        def new_network():
            assert _libc.unshare(_NETWORK) == 0, os.strerror(ctypes.get_errno())
            ip("link set lo up")
            for port in (PORT, OTHER_PORT):
                listener = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=1024)
                stack.enter_context(listener)
            return present()

        stack.callback(_enter, present())
        world, machine = new_network(), new_network()
        ip(f"link add eth0 type veth peer name eth1 netns /proc/{os.getpid()}/fd/{world}")
        _enter(world)
        ip(
            *(f"address add {address}/24 dev eth1" for address in (PUBLIC, OTHER_PUBLIC, PRIVATE, OTHER_PRIVATE)),
            *(f"address add {address}/64 dev eth1 nodad" for address in (PUBLIC_V6, PRIVATE_V6)),
            "link set eth1 up",
        )
        _enter(machine)
        ip(
            *(f"address add {MACHINE}/24 dev eth0", f"address add {MACHINE_V6}/64 dev eth0 nodad", "link set eth0 up"),
            *(f"route add default via {PUBLIC}", f"route add ::/0 via {PUBLIC_V6}"),
        )
        stack.enter_context(_name_server())
        yield


def _enter(namespace):
    assert _libc.setns(namespace, _NETWORK) == 0, os.strerror(ctypes.get_errno())


@contextmanager
def _name_server():
    """It says that every name is `PUBLIC`."""

    def serve():
        with suppress(OSError):
            while (asked := server.recvfrom(512))[0]:
                query, asker = asked
                question = query[12 : query.index(b"\0", 12) + 5]
                is_for_ipv4 = question.endswith(b"\0\1\0\1")
                answer = struct.pack("!HHHIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(PUBLIC) if is_for_ipv4 else b""
                server.sendto(query[:2] + struct.pack("!5H", 0x8180, 1, is_for_ipv4, 0, 0) + question + answer, asker)

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((STUB_RESOLVER, 53))
        (thread := threading.Thread(target=serve, daemon=True)).start()
        try:
            yield
        finally:
            server.sendto(b"", (STUB_RESOLVER, 53))
            thread.join()
