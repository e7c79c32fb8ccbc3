"""The session image's apps, on a real cluster and in a real browser."""

from urllib.parse import urlsplit

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from tests.browser.steps import PATIENCE_MS, QUIET_FLAGS
from tests.support import needs
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.browser, pytest.mark.embedded]

APPS = ["jupyterlab", "terminal", "vscode"]


@pytest.fixture
def domain(cluster):
    """One that puts sessions under paths, which is the harder case for an app."""
    return cluster.session_domain.replace("*", "apps")


@pytest.fixture
def browser(domain):
    program = needs.program("chromium", "chromium-browser", "google-chrome")
    host = domain.partition(":")[0]
    flags = [f"{flag}, EXCLUDE {host}" if "host-resolver-rules" in flag else flag for flag in QUIET_FLAGS]
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield browser
        browser.close()


@pytest.fixture
def links(api, domain):
    """For each app, the link to one running session."""
    [registered], [image] = api.results("/clusters"), api.results("/images")
    api.patch(f"/clusters/{registered['id']}", {"session_domain": domain, "allow_shared_origin": True})
    api.patch(f"/images/{image['id']}", {"apps": APPS})
    session = api.wait_until(api.post("/sessions", {"name": "apps"}), "running")
    return {app: api.post(f"/sessions/{session['id']}/connect", {"app": app})["url"] for app in APPS}


def open_alone(browser, url):
    """In a window without cookies, so that each link has to sign in by itself."""
    page = browser.new_page()
    page.set_default_timeout(PATIENCE_MS)
    page.goto(url)
    return page


def test_the_terminal_and_vs_code_share_a_home_behind_the_token(links, browser):
    for link in links.values():
        refused = requests.get(link.partition("?")[0], allow_redirects=False, timeout=30)
        assert urlsplit(refused.headers["Location"]).path.endswith("/login")

    terminal, output = browser.new_page(), []
    terminal.on("websocket", lambda socket: socket.on("framereceived", lambda frame: output.append(str(frame))))
    terminal.goto(links["terminal"], timeout=PATIENCE_MS)
    # The terminal is a canvas, so its prompt is looked for on the wire. Playwright hears only while it waits.
    wait_for(lambda: terminal.wait_for_timeout(100) or "jovyan@" in "".join(output), what="the prompt")
    terminal.locator(".xterm-screen").click()
    terminal.keyboard.type('echo "user base $(python3 -m site --user-base)" > made-by-$(id -u).txt\n')

    code = open_alone(browser, links["vscode"])
    code.get_by_role("treeitem", name="made-by-1000.txt").click()
    expect(code.locator(".monaco-editor .view-lines").first).to_contain_text("user base /home/jovyan/.local")

    expect(open_alone(browser, links["jupyterlab"]).locator(".jp-DirListing")).to_contain_text("made-by-1000.txt")
