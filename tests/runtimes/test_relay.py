import json
import socket
import threading

import pytest

from apps.runtimes import relay_script
from tests.support.relays import CREDENTIAL, RELAY_LOCK

pytestmark = pytest.mark.quick


@pytest.fixture(scope="module")
def relay():
    listener = socket.create_server(("127.0.0.1", 0))
    relay = relay_script.Relay(**vars(RELAY_LOCK), app_port=lambda: None, environment={})
    threading.Thread(target=relay.serve, args=[listener], daemon=True).start()
    return listener.getsockname()


def greet(relay, line):
    connection = socket.create_connection(relay, 30)
    connection.sendall(line + b"\n")
    return connection, connection.recv(relay_script.ANSWER_BYTES, socket.MSG_WAITALL)


def hello(**fields):
    return json.dumps({"credential": CREDENTIAL} | fields).encode()


@pytest.mark.parametrize(
    "line",
    [
        hello(port=1, credential=RELAY_LOCK.digest),
        hello(port=1, credential=RELAY_LOCK.countersign),
        hello(port=1, credential=None),
        b"GET / HTTP/1.1\r",
        b"[" * 5000,
        b"\xff",
    ],
    ids=range(6),
)
def test_stranger_hears_nothing_and_takes_no_place_for_good(relay, line):
    for _ in range(relay_script.MOST_STRANGERS // 4):
        connection, answer = greet(relay, line)
        connection.close()
        assert answer == b""


@pytest.mark.parametrize("host", relay_script.LOOPBACK)
def test_either_side_hanging_up_ends_the_other(relay, host):
    if host == "::1" and not socket.has_dualstack_ipv6():
        pytest.skip("This machine has no IPv6.")
    with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
        for leaver in (0, 1):
            gateway, answer = greet(relay, hello(port=listener.getsockname()[1]))
            ends = [gateway, listener.accept()[0]]
            with ends.pop(leaver) as leaving:
                leaving.sendall(b"last words")
            with ends[0] as staying, staying.makefile("rb") as rest:
                assert (json.loads(answer), rest.read()) == ({"countersign": RELAY_LOCK.countersign}, b"last words")
