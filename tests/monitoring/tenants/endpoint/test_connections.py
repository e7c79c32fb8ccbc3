"""The connections over which stores are asked."""

import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from apps.runtimes import web
from apps.runtimes.protocol import Unavailable
from tests.runtimes.kubernetes.credentials import SERVER
from tests.support.web_server import web_server

pytestmark = pytest.mark.embedded

WHOLE = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"


def ask(url, seconds=30, **options):
    return web.exchange(f"{url}/", headers={}, seconds=seconds, max_bytes=2**20, **options).body


@contextmanager
def scripted(*conversations):
    """A server that accepts one connection for each of these functions, and no more."""

    def serve():
        for converse in conversations:
            with listener.accept()[0] as connection, suppress(OSError):
                converse(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def answer(times):
    def converse(connection):
        for _ in range(times):
            connection.recv(2**16)
            connection.sendall(WHOLE)
        connection.recv(2**16)  # Then hang up on the next request.

    return converse


def test_a_connection_is_kept_and_replaced_unnoticed_when_it_turns_out_dead():
    with scripted(answer(3), answer(1)) as url:
        assert [ask(url) for _ in range(4)] == [b"{}"] * 4


def test_an_answer_that_trickles_is_cut_off():
    def trickle(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n")
        for _ in range(1000):
            connection.sendall(b" ")
            time.sleep(0.01)

    with scripted(trickle) as url, pytest.raises(Unavailable, match="did not answer in time"):
        ask(url, seconds=0.2)


def test_an_answer_that_is_cut_short_is_no_answer():
    def break_off(connection):
        connection.recv(2**16)
        connection.sendall(WHOLE[:-1])

    with scripted(break_off) as url, pytest.raises(Unavailable, match="broke off"):
        ask(url)


def test_a_private_ca_is_trusted_only_where_it_was_given(tmp_path):
    (pem := tmp_path / "server.pem").write_text(SERVER.certificate + SERVER.key)
    with web_server(lambda path: (200, "{}", {}), pem=pem) as server:
        assert ask(server.url, certificate_authority=SERVER.certificate) == b"{}"
        with pytest.raises(Unavailable, match="not trusted"):
            ask(server.url)
