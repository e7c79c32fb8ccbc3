import csv
import email
import email.policy
import re

from tests.support.server import PASSWORD
from tests.support.waiting import wait_for


class Window:
    """A page, and everything that it has shown."""

    def __init__(self, page):
        self.page = page
        self.seen = ""

    def follow(self, *links):
        for name in links:
            self._go(self.page.get_by_role("link", name=name, exact=True))

    def follow_tab(self, name):
        self._go(self.page.locator("nav.tabs").get_by_role("link", name=name, exact=True))

    def submit(self, button, fields=None):
        for label, value in (fields or {}).items():
            self.page.get_by_label(label, exact=True).fill(value)
        self._go(self.page.get_by_role("button", name=button, exact=True))

    def download(self, link):
        with self.page.expect_download() as download:
            self.page.get_by_role("link", name=link).click()
        text = download.value.path().read_text(encoding="utf-8-sig")
        self.seen += text
        return list(csv.DictReader(text.splitlines()))

    def _go(self, control):
        self.page.wait_for_load_state()
        with self.page.expect_event("load"):
            control.click()
        self.seen += self.page.content()


def accept_invitation(server, window, address):
    def link():
        for path in (server.data_dir / "mail").glob("*"):
            mail = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
            if mail["To"] == address and (found := re.search(r"(http\S+\?key=\S+)\s", mail.get_content())):
                return found[1]
        return None

    window.page.goto(wait_for(link, interval=1, what=f"the invitation to {address}"))
    window.submit("Accept invitation", {"Password": PASSWORD, "Password again": PASSWORD})
