"""What one origin's page can get from another. tests/browser/test_isolation.py asks Chromium the same."""

import pytest
import websocket

from tests.support.visiting import Browser

NEIGHBOUR = "http://ses-neighbour.gpu.localhost"
PAGE = {"Accept": "text/html"}


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("GET", {"Sec-Fetch-Site": "same-origin"}, 200),
        ("POST", {"Sec-Fetch-Site": "same-origin", "Origin": "null"}, 200),
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}, 403),
        ("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe", **PAGE}, 403),
        ("POST", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document", **PAGE}, 403),
        # Over plain http, browsers send no Sec-Fetch headers.
        ("POST", {"Origin": NEIGHBOUR, **PAGE}, 403),
        ("POST", {"Origin": "null"}, 403),
        ("GET", {"Origin": NEIGHBOUR, **PAGE}, 403),
        ("GET", {"Referer": f"{NEIGHBOUR}/"}, 403),
        ("GET", {"Referer": f"{NEIGHBOUR}/", **PAGE}, 200),
    ],
)
def test_another_origin_may_only_lead_a_window_here(browser, method, headers, status):
    assert browser.call(method, "api/kernels", headers=headers).status_code == status


def test_another_origin_opens_no_websocket(browser):
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        browser.websocket("echo", origin=NEIGHBOUR)


def test_session_sees_its_own_cookies_and_none_of_gshares(browser):
    cookies = {"_xsrf": "a", "gshare8000_session": "b", "__Host-gshare_csrf": "c", "gshare_visit": "planted"}

    assert browser.call("GET", "api", cookies=cookies).json()["headers"]["Cookie"] == "_xsrf=a"


def test_answer_reaches_no_further_than_its_origin(browser):
    sent = [
        ("Set-Cookie", "theme=dark; DOMAIN = gpu.localhost; Path=/"),
        ("Set-Cookie", "gshare8000_session=planted"),
        ("Clear-Site-Data", '"cookies"'),
        ("Cross-Origin-Resource-Policy", "cross-origin"),
        ("Content-Security-Policy", "sandbox"),
    ]

    headers = browser.call("GET", "api", params=sent).headers

    assert (headers["Set-Cookie"], "Clear-Site-Data" in headers) == ("theme=dark; Path=/", False)
    assert headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert headers["Content-Security-Policy"] == "sandbox, frame-ancestors 'self'"


def test_under_paths_each_session_and_port_has_cookies_of_its_own(scene, alice):
    scene.serve_under(f"gpu.localhost:{scene.gateway.port}", allow_shared_origin=True)
    first, second, browser = scene.start(alice), scene.start(alice, name="other"), Browser()
    bases = [scene.visit(*place, browser=browser).base for place in [[first], [second], [first, None, scene.web.port]]]

    planted = browser.get(bases[0], params={"Set-Cookie": "sid=secret; Path=/"}).headers["Set-Cookie"]

    seen = [browser.get(f"{base}x", cookies={"messages": "the console's"}).json() for base in bases]
    assert planted.endswith("; HttpOnly")
    assert [each["headers"].get("Cookie") for each in seen] == ["sid=secret", None, None]
    assert [each["target"] for each in seen] == [f"/s/{first.pk}/x", f"/s/{second.pk}/x", "/x"]
