"""Requests, over a connection of their own and over one that is kept."""

import gzip
import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from apps.core import http
from apps.core.parallel import CallFailed
from tests.runtimes.kubernetes.credentials import SERVER
from tests.support.web_server import web_server

pytestmark = pytest.mark.embedded

WHOLE = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"


@pytest.fixture(params=[False, True], ids=["once", "keep_alive"])
def ask(request):
    return lambda url, **options: http.request(url, **{"seconds": 30, "keep_alive": request.param} | options).body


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
        assert [http.request(url, keep_alive=True).body for _ in range(4)] == [b"{}"] * 4


def test_an_answer_that_trickles_is_cut_off(ask):
    def trickle(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n")
        for _ in range(1000):
            connection.sendall(b" ")
            time.sleep(0.01)

    with scripted(trickle) as url, pytest.raises(CallFailed, match="did not answer in time"):
        ask(url, seconds=0.2)


def test_an_answer_that_is_cut_short_is_no_answer(ask):
    def break_off(connection):
        connection.recv(2**16)
        connection.sendall(WHOLE[:-1])

    with scripted(break_off) as url, pytest.raises(CallFailed, match="broke off"):
        ask(url)


def test_a_private_ca_is_trusted_only_where_it_was_given(ask, tmp_path):
    (pem := tmp_path / "server.pem").write_text(SERVER.certificate + SERVER.key)
    with web_server(lambda path: (200, "{}", {}), pem=pem) as server:
        assert ask(server.url, certificate_authority=SERVER.certificate) == b"{}"
        with pytest.raises(CallFailed, match="not trusted"):
            ask(server.url)


def test_a_request_that_may_have_had_an_effect_is_not_sent_again():
    with scripted(answer(0), answer(1)) as url, pytest.raises(CallFailed, match="broke off"):
        http.request(url, b"news")


@pytest.mark.parametrize(("pack", "headers"), [(bytes, {}), (gzip.compress, {"Content-Encoding": "gzip"})])
def test_an_answer_is_measured_once_it_is_unpacked(ask, pack, headers):
    with web_server(lambda path: (200, pack(bytes(1000)), headers)) as server:
        assert ask(server.url, max_bytes=1000)
        with pytest.raises(http.TooLarge):
            ask(server.url, max_bytes=999)
