"""What a newcomer meets after `make run`."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import expect_state
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.browser, pytest.mark.embedded, pytest.mark.unmigrated]

PHONE = {"width": 360, "height": 740}
NEW_PASSWORD = "a phrase of my own"


def tab_to(target):
    expect(target).to_be_visible()
    for _ in range(40):
        target.page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"Tab never reached {target}")


def type_into(field, text):
    tab_to(field)
    field.page.keyboard.type(text)


def expect_heading(page, heading):
    """The page has arrived, and fits the screen."""
    expect(page.get_by_role("heading", level=1)).to_have_text(heading)
    page.wait_for_load_state()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_newcomer_replaces_the_printed_password_and_starts_a_session_by_keyboard_on_a_phone(server, open_page):
    del server.env["GSHARE_BOOTSTRAP_ADMIN_PASSWORD"]
    server.env["CUDA_VISIBLE_DEVICES"] = ""  # The same story on a machine that has cards.
    server.start()
    email, password = wait_for(lambda: re.search(r"Sign in as (\S+) with password (\S+)", server.output())).groups()
    page = open_page(viewport=PHONE)
    press = page.keyboard.press

    expect_heading(page, "Sign in")
    expect(page.get_by_text("simulated")).to_have_count(0)
    type_into(page.get_by_label("Email"), email)
    type_into(page.get_by_label("Password"), password)
    press("Enter")

    expect_heading(page, "Choose your own password")
    type_into(page.get_by_label("Current password"), password)
    type_into(page.get_by_label("New password", exact=True), NEW_PASSWORD)
    type_into(page.get_by_label("New password (again)"), NEW_PASSWORD)
    press("Enter")

    expect_heading(page, "Sessions")
    tab_to(page.get_by_role("link", name="Skip to content"))
    press("Enter")
    press("Tab")
    expect(page.get_by_role("link", name="New session", exact=True)).to_be_focused()
    press("Enter")

    expect_heading(page, "New session")
    expect(page.get_by_text("this session is CPU only")).to_be_visible()
    expect(page.get_by_text("on gShare’s own machine")).to_be_visible()
    tab_to(page.get_by_role("button", name="Start session"))
    press("Enter")

    expect_heading(page, "Session 1")
    terminate = page.get_by_role("link", name="Terminate")
    tab_to(terminate)
    expect_state(page, "Running")
    expect(terminate).to_be_focused()
    expect(page.get_by_role("button", name="Open JupyterLab")).to_be_visible()
    expect_heading(page, "Session 1")

    page.goto("/admin/")
    expect(page.get_by_text("1 running")).to_be_visible()
    tab_to(page.get_by_role("navigation", name="Admin").get_by_role("link", name="Monitoring"))
    press("Enter")
    expect_heading(page, "Monitoring")
    expect(page.get_by_text("There is no such card here.")).to_be_visible()  # Said only once it has measured.

    tab_to(page.get_by_text("Hardware", exact=True))
    press("Enter")
    tab_to(page.get_by_role("link", name="Clusters"))
    press("Enter")
    expect_heading(page, "Clusters")
    page.get_by_role("link", name="Skip to main content").press("Enter")
    tab_to(page.get_by_role("button", name="1 node"))
    press("Enter")
    expect(page.locator(".opened-row").get_by_role("cell", name="ready", exact=True)).to_be_visible()

    def has_doctors_finding():
        page.goto("/admin/")
        return page.locator("#concerns").get_by_role("link", name="Mail", exact=True).count()

    wait_for(has_doctors_finding)
    expect_heading(page, "Overview")
