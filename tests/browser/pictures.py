"""`make pictures`: follows docs/tutorial.md on a real demo, and photographs its steps into docs/images."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import confirm, expect_state, open_jupyterlab, run_in_new_notebook, save_notebook
from tests.support.server import CHECKOUT
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.browser, pytest.mark.embedded, pytest.mark.unmigrated]

IMAGES = CHECKOUT / "docs/images"
WIDTH = 1200
USER = "user1@example.org"
A100, T4 = "Simulated A100 40GB", "Simulated T4 16GB"
CELL = """from pathlib import Path

Path("result.txt").write_text(f"The answer is {6 * 7}")
print(Path("result.txt").read_text())"""


def photograph(page, name, *, down_to):
    """The top of the page, to a little below that element."""
    page.evaluate("scrollTo(0, 0)")
    page.mouse.move(0, 0)
    box = down_to.bounding_box()
    clip = {"x": 0, "y": 0, "width": WIDTH, "height": box["y"] + box["height"] + 14}
    page.screenshot(path=IMAGES / f"{name}.png", clip=clip, full_page=True, animations="disabled")


def test_the_tutorial(server, open_page):
    del server.env["GSHARE_BOOTSTRAP_ADMIN_PASSWORD"]
    server.start(demo=True)
    password = wait_for(lambda: re.search(rf"Sign in as {USER} .*with password (\S+)", server.output()))[1]
    page = open_page(viewport={"width": WIDTH, "height": 700})
    page.get_by_label("Email").fill(USER)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()

    page.get_by_role("link", name="New session", exact=True).click()
    page.get_by_label("Name").fill("First notebook")
    page.wait_for_load_state()
    page.get_by_role("radio", name="1/2").check()
    expect(page.locator("#verdict")).to_have_text(re.compile(r"0\.50 credits/h\s+Starts now"))
    photograph(page, "new-session", down_to=page.get_by_role("group", name="Share", exact=True))
    page.get_by_role("button", name="Start session").click()

    expect_state(page, "Running")
    photograph(page, "running", down_to=page.locator("#figures"))

    lab = open_jupyterlab(page)
    output = run_in_new_notebook(lab, CELL)
    expect(output).to_have_text("The answer is 42")
    save_notebook(lab)
    expect(lab.locator(".jp-DirListing-item", has_text="result.txt")).to_be_visible()
    photograph(lab, "notebook", down_to=lab.locator(".jp-Cell").last)
    lab.close()

    confirm(page, "Pause")
    expect_state(page, "Paused")
    page.get_by_role("link", name="Wallet").click()
    expect(page.locator("#held")).to_have_text("0.00")
    expect(page.locator("#runs [data-label=Cost]")).to_have_count(1)
    photograph(page, "wallet", down_to=page.locator("#runs"))

    page.get_by_role("link", name="Sessions", exact=True).click()
    page.get_by_role("button", name="Resume").click()
    lab = open_jupyterlab(page)
    lab.locator(".jp-DirListing-item", has_text="result.txt").dblclick()
    expect(lab.locator(".jp-FileEditor .cm-content")).to_have_text("The answer is 42")
    lab.close()

    page.get_by_role("link", name="Sessions", exact=True).click()
    page.get_by_role("link", name="First notebook").click()
    expect_state(page, "Running")
    confirm(page, "Terminate")
    expect_state(page, "Terminated")

    fill_the_home_page(server.api(USER))
    page.goto("/")
    photograph(page, "home", down_to=page.locator("main .columns"))


def fill_the_home_page(api):
    """With sessions that are paused, running and queued, for the README's picture."""

    def start(name, state, **gpu):
        return api.wait_until(api.post("/sessions", {"name": name, "gpu": gpu}), state)

    paused = start("Tokenizer experiments", "running", offering=T4, share=0.125)
    api.post(f"/sessions/{paused['id']}/pause")
    api.wait_until(paused, "paused")
    start("Fine-tune ResNet", "running", offering=A100, share=0.25)
    start("Evaluate checkpoints", "running", offering=T4, count=1)
    start("Pretraining run", "queued", offering=A100, count=2)
