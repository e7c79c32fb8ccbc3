"""JupyterLab, the terminal and VS Code of a session on a real cluster, in a real browser."""

from playwright.sync_api import expect, sync_playwright

from tests.browser.steps import PATIENCE_MS, QUIET_FLAGS
from tests.support import needs
from tests.support.cluster import cluster_under_test
from tests.support.visiting import link_to
from tests.support.waiting import wait_for

APPS = ["jupyterlab", "terminal", "vscode"]

WEB_SERVER = """
import asyncio, tornado.web, tornado.websocket

class Page(tornado.web.RequestHandler):
    def get(self):
        self.write("loss curves")

class Echo(tornado.websocket.WebSocketHandler):
    def on_message(self, message):
        self.write_message(message.upper())

async def main():
    tornado.web.Application([("/", Page), ("/live", Echo)]).listen(6006, "127.0.0.1")
    await asyncio.Event().wait()

asyncio.run(main())
"""


def offer_every_app(api):
    [image] = api.results("/images")
    api.patch(f"/images/{image['id']}", {"apps": APPS})


def use_every_app(api, session):
    program = needs.program("chromium", "chromium-browser", "google-chrome")
    hosts = cluster_under_test().session_domain.partition(":")[0]
    flags = [f"{flag}, EXCLUDE {hosts}" if "host-resolver-rules" in flag else flag for flag in QUIET_FLAGS]
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=flags) as browser:

        def open_alone(app):
            """In a window without cookies, so that each link has to let it in by itself."""
            page = browser.new_page()
            page.set_default_timeout(PATIENCE_MS)
            page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: heard.append(str(frame))))
            page.goto(link_to(api, session, app=app))
            return page

        heard = []
        terminal = open_alone("terminal")
        # The terminal is a canvas, so its prompt is looked for on the wire. Playwright hears only while it waits.
        wait_for(lambda: terminal.wait_for_timeout(100) or "jovyan@" in "".join(heard), what="the prompt")
        terminal.locator(".xterm-screen").click()
        terminal.keyboard.type('echo "user base $(python3 -m site --user-base)" > made-by-$(id -u).txt\n')

        code = open_alone("vscode")
        code.get_by_role("treeitem", name="made-by-1000.txt").click()
        expect(code.locator(".monaco-editor .view-lines").first).to_contain_text("user base /home/jovyan/.local")

        expect(open_alone("jupyterlab").locator(".jp-DirListing")).to_contain_text("made-by-1000.txt")
