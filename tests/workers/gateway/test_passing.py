"""What passes through the gateway, and how."""

import gzip
import os
import socket
import time

import pytest
import requests
import websocket

from tests.support.ports import free_port
from tests.support.visiting import Browser
from tests.support.waiting import wait_for
from tests.workers.gateway.scene import PIECE
from workers.gateway import visits

MIB = 2**20
WINDOW = {"Sec-Fetch-Dest": "document", "Sec-Fetch-Site": "same-origin", "Accept": "text/html"}


def test_jupyter_gets_its_token_from_the_gateway_and_the_target_as_it_was_sent(session, browser):
    seen = browser.call("GET", "files/a%2Fb%20c?x=%26&y").json()

    assert (seen["server"], seen["target"]) == ("app", "/files/a%2Fb%20c?x=%26&y")
    assert seen["headers"]["Authorization"] == f"token {session.runs.get().secret}"


def test_port_is_at_the_root_of_its_own_origin_and_never_sees_jupyters_token(scene, session, browser):
    at_port = scene.visit(session, port=scene.web.port)
    seen = at_port.call("GET", "assets/app.js", headers={"Authorization": "Basic its-own"}).json()

    assert at_port.base != browser.base
    assert (seen["server"], seen["target"]) == ("web", "/assets/app.js")
    assert (seen["headers"]["Authorization"], f"http://{seen['headers']['Host']}/") == ("Basic its-own", at_port.base)


def test_window_at_the_proxy_path_goes_on_to_the_ports_origin(scene, session, browser):
    arrived = browser.call("GET", f"proxy/{scene.web.port}/runs?tag=loss", headers=WINDOW)

    assert arrived.url == f"{scene.visit(session, port=scene.web.port).base}runs?tag=loss"
    assert (arrived.json()["server"], arrived.json()["target"]) == ("web", "/runs?tag=loss")


@pytest.mark.parametrize(("rest", "target"), [("/a?b", "/a?b"), ("", "/"), ("?b", "/?b")])
def test_frames_and_programs_are_served_at_the_proxy_path(scene, browser, rest, target):
    answer = browser.call("POST", f"proxy/{scene.web.port}{rest}", data=b"body")

    seen = answer.json()
    assert answer.url == f"{browser.base}proxy/{scene.web.port}{target}"
    assert (seen["server"], seen["target"], seen["size"]) == ("web", target, 4)
    assert "Authorization" not in seen["headers"]


def test_redirect_stays_below_the_proxy_path(scene, browser):
    answer = browser.call("GET", f"proxy/{scene.web.port}/?Location=/login")

    assert answer.headers["Location"] == f"/proxy/{scene.web.port}/login"


def test_server_that_was_told_of_the_proxy_path_works_at_its_own_origin(scene, session):
    at_port = scene.visit(session, port=scene.web.port)

    assert at_port.call("GET", f"proxy/{scene.web.port}/config").json()["target"] == "/config"


def test_port_where_nothing_listens_says_so(scene, session):
    port = free_port()

    page = Browser().open(scene.link(session, port=port), headers={"Accept": "text/html"})

    assert (page.status_code, f"Nothing listens on port {port}" in page.text) == (502, True)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_large_upload_arrives_whole(browser, is_chunked):
    body = (PIECE for _ in range(512)) if is_chunked else PIECE * 512

    assert browser.call("PUT", "upload", data=body).json()["size"] == 32 * MIB


def test_upload_that_broke_off_is_not_sent_again_from_where_it_stopped(scene, browser):
    def slowly():
        for _ in range(5):
            yield PIECE
            time.sleep(0.02)

    assert browser.call("PUT", "stumble", data=slowly()).status_code == 502
    assert scene.app.asked.count("/stumble") == 1


def test_compressed_upload_is_passed_on_as_it_is(browser):
    body = gzip.compress(bytes(MIB))

    assert browser.call("PUT", "upload", data=body, headers={"Content-Encoding": "gzip"}).json()["size"] == len(body)


def test_download_is_read_no_faster_than_the_browser_takes_it(scene, browser):
    def has_stalled():
        before = scene.app.sent_bytes
        time.sleep(0.2)
        assert scene.app.sent_bytes < 64 * MIB
        return 0 < before == scene.app.sent_bytes

    with browser.call("GET", "flood", stream=True) as download:
        wait_for(has_stalled)
        assert len(download.raw.read(80 * MIB)) == 80 * MIB


def test_download_that_was_cut_short_does_not_look_whole(browser):
    with pytest.raises((requests.exceptions.ChunkedEncodingError, requests.ConnectionError)):
        browser.call("GET", "cut")


def test_head_keeps_the_length_and_has_no_body(browser):
    answer = browser.call("HEAD", "file")

    assert (int(answer.headers["Content-Length"]) > 0, answer.content) == (True, b"")
    assert browser.call("GET", "file").ok


def test_websocket_keeps_its_protocol_its_first_words_and_messages_of_any_size(browser):
    large = os.urandom(12 * MIB)

    with browser.websocket("echo", subprotocols=["v1.kernel"]) as channel:
        assert (channel.subprotocol, channel.recv()) == ("v1.kernel", "hello")
        channel.send_binary(large)
        assert channel.recv() == large


def test_websocket_that_the_server_declines_leaves_no_way_past_the_gateway(scene, browser):
    cookie = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
    host = browser.base.split("/")[2]

    with socket.create_connection(("127.0.0.1", scene.gateway.port), 30) as connection:
        upgrade = "Connection: Upgrade\r\nUpgrade: websocket"
        connection.sendall(f"GET /plain HTTP/1.1\r\nHost: {host}\r\nCookie: {cookie}\r\n{upgrade}\r\n\r\n".encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 502")
        connection.sendall(f"GET /next HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n".encode())
        assert not connection.makefile("rb").read().count(b"200 OK")
    assert "/next" not in scene.app.asked


def test_server_cannot_open_a_tunnel_that_nobody_asked_for(browser):
    assert browser.call("GET", "tunnel").status_code == 502


def test_one_run_cannot_take_all_of_the_gateways_connections(scene, alice, browser, monkeypatch):
    monkeypatch.setattr(visits, "MOST_CONNECTIONS", 1)
    neighbour = scene.visit(scene.start(alice, name="other"))

    with browser.websocket("echo"):
        with pytest.raises(websocket.WebSocketBadStatusException, match="429"):
            browser.websocket("echo")
        assert neighbour.call("GET", "api").ok
    wait_for(lambda: browser.call("GET", "api").ok)


def test_run_that_has_taken_over_anothers_address_gets_none_of_its_requests(scene, alice, session):
    session.runs.update(relay_address=scene.start(alice, name="other").runs.get().relay_address)

    assert Browser().open(scene.link(session)).status_code == 502
    assert scene.app.asked == []


def test_link_in_place_of_a_relays_socket_is_not_followed(scene, session, tmp_path):
    (tmp_path / "link").symlink_to(session.runs.get().relay_address)
    session.runs.update(relay_address=str(tmp_path / "link"))

    assert Browser().open(scene.link(session)).status_code == 502
