from playwright.sync_api import expect

from tests.support.server import PASSWORD


def sign_in(page, email):
    page.get_by_label("Email").fill(email)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()


def expect_state(page, state):
    expect(page.locator("#state .badge")).to_have_text(state)
    page.wait_for_load_state()  # Until its scripts have run, a confirmation opens as a page and not as a dialog.


def confirm(page, verb):
    page.get_by_role("link", name=verb, exact=True).click()
    page.get_by_role("dialog").get_by_role("button", name=verb).click()
