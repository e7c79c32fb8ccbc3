"""Who gets in, and for how long."""

import json
from datetime import timedelta
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
import requests
import websocket
from django.utils import timezone

from apps.accounts.services import issue_token, revoke_token
from apps.fleet.services import operators
from apps.sessions.models import SessionShare
from apps.sessions.services import lifecycle
from tests.support.visiting import Browser, base_of
from tests.support.world import fresh

CLOSED = (websocket.WebSocketConnectionClosedException, ConnectionError)


@pytest.fixture
def bob(world):
    return world.person("bob")


def share(session, user, port=0):
    return SessionShare.objects.create(
        session=session, user=user, port=port, expires_at=timezone.now() + timedelta(hours=1)
    )


def program(user, base):
    client = Browser()
    client.token, secret = issue_token(user, name="script", actor=user)
    client.base, client.headers["Authorization"] = base, f"Bearer {secret}"
    return client


def through(replica, browser):
    """As a load balancer would send it."""
    cookie = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
    headers = {"Host": urlsplit(browser.base).netloc, "Cookie": cookie}
    return requests.get(f"http://127.0.0.1:{replica.port}/api", headers=headers, timeout=60).status_code


def test_link_works_once_and_a_look_at_it_does_not_use_it_up(scene, session):
    link = scene.link(session)

    assert Browser().head(link).status_code == 401
    assert Browser().open(link).json()["target"] == "/lab"
    again = Browser().open(link)
    assert (again.status_code, "works once" in again.text) == (403, True)


@pytest.mark.parametrize(
    "elsewhere", ["https://evil.example/", "@evil.example", "//evil.example/", "/\r\nSet-Cookie: a"]
)
def test_link_cannot_be_made_to_lead_elsewhere(scene, session, elsewhere):
    link = scene.link(session).replace("next=%2Flab", urlencode({"next": elsewhere}))

    assert Browser().open(link, allow_redirects=False).headers["Location"].startswith(base_of(link))


def test_stranger_is_sent_to_the_console_and_a_program_is_told_to_bring_a_token(scene, browser, settings):
    page = Browser().get(f"{browser.base}lab?a=b", headers={"Accept": "text/html"}, allow_redirects=False)
    call = Browser().get(f"{browser.base}api")

    onward = urlsplit(page.headers["Location"])
    assert page.headers["Location"].startswith(f"{settings.PUBLIC_URL}/open/?")
    assert parse_qs(onward.query) == {"address": [f"{browser.base.removeprefix('http:')}lab?a=b"]}
    assert (call.status_code, "API token" in call.text) == (401, True)


def test_jupyters_token_opens_nothing(session, browser):
    secret = session.runs.get().secret

    assert (
        Browser().get(f"{browser.base}api?token={secret}", headers={"Authorization": f"token {secret}"}).status_code
        == 401
    )


def test_neither_link_nor_cookie_opens_another_address(scene, alice, session, browser):
    other, link = base_of(scene.link(scene.start(alice, name="other"))), scene.link(session)

    assert Browser().get(link.replace(browser.base, other)).status_code == 403
    assert Browser().get(f"{other}api", cookies=dict(browser.cookies)).status_code == 401


def test_share_of_a_port_gives_nothing_else(scene, session, browser, bob):
    share(session, bob, scene.web.port)
    guest = scene.visit(session, bob, scene.web.port)
    scene.app.asked.clear()

    for path in ("lab", f"proxy/{scene.app.port}/api", "../lab"):
        assert guest.call("GET", path).json()["server"] == "web"
    assert Browser().get(f"{browser.base}api", cookies=dict(guest.cookies)).status_code == 401
    assert program(bob, browser.base).call("GET", "api").status_code == 403
    assert scene.app.asked == []


def test_colleagues_program_calls_a_shared_port_and_its_token_stays_with_the_gateway(scene, session, bob):
    script = program(bob, base_of(scene.link(session, port=scene.web.port)))
    assert script.call("GET", "v1/models").status_code == 403

    share(session, bob, scene.web.port)
    seen = script.call("GET", "v1/models").json()
    questions = len(scene.site.requests)

    assert (seen["server"], "Authorization" in seen["headers"]) == ("web", False)
    assert script.call("GET", "v1/models").ok
    assert len(scene.site.requests) == questions
    revoke_token(script.token, actor=bob)
    scene.gateway.check()
    assert script.call("GET", "v1/models").status_code == 403


def test_ended_visit_loses_its_open_connections_and_nobody_elses_does(scene, session, browser, bob):
    given = share(session, bob)
    guest = scene.visit(session, bob)

    with (
        guest.websocket("echo") as theirs,
        browser.websocket("echo") as owners,
        guest.call("GET", "flood", stream=True) as download,
    ):
        assert (theirs.recv(), owners.recv()) == ("hello", "hello")
        given.delete()
        scene.gateway.check()

        with pytest.raises(CLOSED):
            theirs.recv()
        with pytest.raises(requests.RequestException):
            sum(1 for _ in zip(download.iter_content(2**20), range(200), strict=False))
        owners.send("still here")
        assert owners.recv() == "still here"
    assert guest.call("GET", "api").status_code == 401


def test_pause_closes_connections_while_the_pod_is_still_there(scene, alice, session, browser):
    with browser.websocket("echo") as channel:
        channel.recv()
        lifecycle.pause(fresh(session), actor=alice)
        scene.gateway.check()

        with pytest.raises(CLOSED):
            channel.recv()


def test_tab_whose_visit_has_ended_is_told_to_wait_and_not_that_its_kernel_died(scene, session, browser):
    session.runs.get().visits.all().delete()
    scene.gateway.check()

    kernel, saving = browser.call("GET", "api/kernels/1"), browser.call("PUT", "api/contents/a.ipynb")

    assert (kernel.status_code, saving.status_code) == (424, 401)
    assert "Keep this tab" in saving.json()["message"]
    assert scene.visit(session, browser=browser).call("GET", "api/kernels/1").ok


def test_browser_that_entered_through_one_replica_is_known_to_another(scene, session):
    other = scene.add_replica()

    assert through(other, scene.visit(session)) == 200


def test_dead_cookie_is_asked_about_once(scene, browser):
    before = len(scene.site.requests)

    for _ in range(3):
        assert Browser().get(f"{browser.base}api", cookies={"gshare_visit": "stale"}).status_code == 401

    assert len(scene.site.requests) == before + 1


def test_without_the_control_plane_those_who_are_in_stay_for_15_minutes_and_nobody_enters(
    scene, alice, session, browser
):
    other, link, script = scene.add_replica(), scene.link(session), program(alice, browser.base)
    assert script.call("GET", "api").ok
    scene.site.fail("POST", *[502] * 20)

    with browser.websocket("echo") as channel:
        channel.recv()
        for replica in (scene.gateway, other):
            replica.now = 15 * 60 - 1
            replica.check()
        channel.send("in")
        assert (channel.recv(), through(other, browser), script.call("GET", "api").status_code) == ("in", 200, 200)
        assert (Browser().open(link).status_code, program(alice, browser.base).call("GET", "api").status_code) == (
            503,
            503,
        )

        scene.gateway.now += 2
        scene.gateway.check()
        with pytest.raises(CLOSED):
            channel.recv()
    assert (browser.call("GET", "api").status_code, script.call("GET", "api").status_code) == (503, 503)

    scene.site.faults.clear()
    scene.gateway.check()
    assert browser.call("GET", "api").ok


def test_a_browser_whose_link_found_the_control_plane_away_tries_again_and_only_here(scene, session):
    link = scene.link(session)
    scene.site.fail("POST", *[502] * 20)

    assert Browser().open(link).headers["Refresh"] == "5; url=/lab"
    assert "Refresh" not in Browser().open(link.replace("next=", "next=%2F")).headers


def test_gateway_whose_token_was_replaced_keeps_nobody_in(scene, browser):
    operators.issue_gateway_token(scene.cluster, actor=None)
    scene.gateway.check()

    assert browser.call("GET", "api").status_code == 503


def test_ssh_needs_a_ticket(browser):
    with browser.websocket(".gshare/ssh") as tunnel:
        tunnel.send("guessed")

        assert "works once" in json.loads(tunnel.recv())["error"]
