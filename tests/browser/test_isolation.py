"""What a page that one session serves can get from the console and from a neighbour, in a real browser."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.steps import PATIENCE_MS, sign_in
from tests.support.ports import free_ports_in_a_row
from tests.support.visiting import visit
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.browser, pytest.mark.embedded]

VICTIM, ATTACKER = "user1@example.org", "user2@example.org"

# It writes down every request's headers, as a server that collects cookies would.
SERVE = """
import http.server, json, threading
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.heard.append(str(self.headers))
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Clear-Site-Data", '"cookies"')
        self.end_headers()
        self.wfile.write(json.dumps(self.server.heard if self.path == "/heard" else "Hello").encode())
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.heard = []
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port)
"""
# Each answers true if it got something.
TRY_A_SESSION = """async (base) => {
    const attempt = (work) => Promise.resolve().then(work).catch(() => false);
    const loads = (tag, url) => new Promise((done) => {
        const element = Object.assign(document.createElement(tag), {src: url});
        element.onload = () => done(tag === "script" || !!element.contentDocument?.body?.innerText.includes("secret"));
        element.onerror = () => done(false);
        document.body.append(element);
    });
    await attempt(() => fetch(`${base}api/contents/`, {method: "POST", mode: "no-cors", credentials: "include"}));
    return {
        read: await attempt(async () => (await fetch(`${base}files/secret.js`, {credentials: "include"})).ok),
        script: await loads("script", `${base}files/secret.js`),
        frame: await loads("iframe", `${base}api/contents/secret.js`),
        websocket: await new Promise((done) => {
            const socket = new WebSocket(`${base.replace("http", "ws")}api/events/subscribe`);
            [socket.onopen, socket.onerror] = [() => done(true), () => done(false)];
        }),
    };
}"""
TRY_THE_CONSOLE = """async ([console, session]) => {
    await fetch(`${console}/sessions/${session}/pause/`, {method: "POST", mode: "no-cors", credentials: "include"})
        .catch(() => {});
    return fetch(`${console}/`, {credentials: "include"}).then(() => true, () => false);
}"""


def count_files(page):
    return len(page.evaluate("fetch('/api/contents/').then((answer) => answer.json())")["content"])


def test_page_of_one_session_gets_nothing_from_the_console_or_a_neighbour(server, chromium):
    victim, attacker = server.start(demo=True).api(VICTIM), server.api(ATTACKER)
    theirs, hostile = victim.post("/sessions", {"name": "thesis"}), attacker.post("/sessions", {"name": "demo"})
    victim.wait_until(theirs, "running")
    attacker.wait_until(hostile, "running")
    visit(victim, theirs).call(
        "PUT", "api/contents/secret.js", json={"type": "file", "format": "text", "content": "'secret'"}
    )
    port = int(visit(attacker, hostile).run_code(SERVE, keep_kernel=True))
    find = (
        "from apps.accounts.models import User; from apps.sessions.models import Session, SessionShare;"
        f"user, session = User.objects.get(email='{VICTIM}'), Session.objects.get(pk='{hostile['id']}');"
    )
    share = f"SessionShare.objects.create(session=session, user=user, port={port}, expires_at='2100-01-01T00:00Z')"
    server.manage("shell", "-c", find + share)
    ports = free_ports_in_a_row(2)
    domains = [
        "",  # The default.
        f"*.gpu.test:{server.port}",  # Siblings on plain http, to which browsers send cookies and no Sec-Fetch headers.
        f"localhost:{ports[0]}-{ports[-1]}",
    ]

    for domain in domains:
        if domain:
            server.kill()
            server.env["GSHARE_SESSION_DOMAIN"] = domain
            server.start(demo=True)
        context = chromium.new_context()
        context.set_default_timeout(PATIENCE_MS)
        console, own, page = context.new_page(), context.new_page(), context.new_page()
        base = victim.post(f"/sessions/{theirs['id']}/connect")["url"].partition(".gshare/")[0]
        bait = victim.post(f"/sessions/{hostile['id']}/connect", {"port": port})["url"].partition(".gshare/")[0]
        own.goto(f"{base}any-page")  # By way of the console, which asks who this is.
        sign_in(own, VICTIM)
        own.wait_for_url(f"{base}any-page")
        page.goto(bait)
        expect(page.locator("body")).to_have_text('"Hello"')
        before = count_files(own)

        assert page.evaluate(TRY_A_SESSION, base) == dict.fromkeys(["read", "script", "frame", "websocket"], False), (
            domain
        )
        assert page.evaluate(TRY_THE_CONSOLE, [server.url, theirs["id"]]) is False
        assert page.evaluate("document.cookie") == ""
        heard = page.evaluate("fetch('/heard').then((answer) => answer.text())")
        assert [
            line for line in json.loads(heard) if "cookie:" in line.lower() or "authorization" in line.lower()
        ] == []
        assert count_files(own) == before
        assert victim.get(f"/sessions/{theirs['id']}")["state"] == "running"

        # The same attempts succeed from the session's own page, so their failure above is the gateway's doing.
        assert set(own.evaluate(TRY_A_SESSION, base).values()) == {True}, domain
        assert count_files(own) > before

        own.evaluate("""new Promise((done) => {
            window.socket = new WebSocket(`ws://${location.host}/api/events/subscribe`);
            socket.onopen = () => done();
        })""")
        console.goto(f"{server.url}/accounts/logout/")
        console.get_by_role("button", name="Sign out").click()
        wait_for(lambda own=own: own.evaluate("socket.readyState === WebSocket.CLOSED"), what="the websocket to close")
        assert own.evaluate("fetch('/api/status').then((answer) => answer.status)") == 401
        context.close()
    assert "Traceback" not in server.output()
