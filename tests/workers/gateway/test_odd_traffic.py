"""Servers and clients that a library would not write, as people's own often are."""

import socket
import threading
from contextlib import suppress

import pytest

from apps.accounts.services import issue_token
from tests.support.visiting import Browser
from workers.gateway import listening, proxy


@pytest.fixture
def answering():
    """Start a server that gives these bytes to its first caller, and return its path."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def serve(answer):
            with listener.accept()[0] as connection:
                connection.recv(2**16)
                connection.sendall(answer)

        def start(answer):
            threading.Thread(target=serve, args=[answer], daemon=True).start()
            return f"proxy/{listener.getsockname()[1]}/"

        yield start


def test_bytes_that_are_not_utf8_are_kept_and_hide_nothing_from_the_gateway(browser, answering):
    head = b"Set-Cookie: gsh\xffare_session=x; Do\xffmain=gpu.localhost\r\nX-Old: r\xe9sum\xe9\r\nX-New: caf\xc3\xa9"

    headers = browser.call("GET", answering(b"HTTP/1.0 200 OK\r\n" + head + b"\r\n\r\n")).headers

    assert [word for word in ("gshare_", "Domain") if word in headers["Set-Cookie"]] == []
    assert [headers[name].encode("latin-1").decode() for name in ("X-Old", "X-New")] == ["résumé", "café"]


def test_control_character_in_a_header_does_not_cost_the_answer(browser, answering):
    answer = browser.call("GET", answering(b"HTTP/1.0 200 OK\r\nX-Title: a\x1bb\r\n\r\nbody"))

    assert (answer.headers["X-Title"], answer.text) == ("a b", "body")


@pytest.mark.parametrize("size", [5, 2**21])
def test_page_without_a_type_is_not_turned_into_a_download(browser, answering, size):
    answer = browser.call("GET", answering(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size + b"x" * size))

    assert (answer.headers.get("Content-Type"), len(answer.content)) == (None, size)


def test_server_cannot_steer_an_nginx_in_front(browser):
    assert "X-Accel-Redirect" not in browser.call("GET", "api?X-Accel-Redirect=/internal").headers


def test_http_1_0_client_sees_the_end_of_a_stream(scene, browser, answering):
    path = answering(b"HTTP/1.0 200 OK\r\n\r\n" + bytes(2**21))
    cookie = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
    head = f"GET /{path} HTTP/1.0\r\nHost: {browser.base.split('/')[2]}\r\nCookie: {cookie}\r\nConnection: keep-alive"

    with socket.create_connection(("127.0.0.1", scene.gateway.port), 10) as client, client.makefile("rb") as answer:
        client.sendall(f"{head}\r\n\r\n".encode())
        assert answer.read().endswith(b"\r\n\r\n" + bytes(2**21))


def test_program_that_leaves_out_a_ports_last_slash_arrives(scene, alice):
    scene.serve_under(f"gpu.localhost:{scene.gateway.port}", allow_shared_origin=True)
    address = scene.visit(scene.start(alice), port=scene.web.port).base.removesuffix("/")
    token = issue_token(alice, name="program", actor=alice)[1]

    assert Browser().get(f"{address}?a", headers={"Authorization": f"Bearer {token}"}).json()["target"] == "/?a"


def test_stranger_cannot_make_the_gateway_hold_megabytes_of_headers(scene):
    line = b"X-Filler: " + b"x" * (proxy.MAX_HEAD_BYTES - 100) + b"\r\n"

    def status_with(lines):
        with socket.create_connection(("127.0.0.1", scene.gateway.port), 30) as client, suppress(ConnectionError):
            client.sendall(b"GET /.gshare/alive HTTP/1.1\r\nHost: x\r\n" + line * lines + b"\r\n")
            return client.recv(12)[9:]
        return b""

    assert (status_with(listening.MAX_REQUEST_HEAD_BYTES // len(line)), status_with(100)) == (b"200", b"")
