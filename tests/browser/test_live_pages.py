"""What the scripts add, and that nothing depends on them."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import expect_state, sign_in

pytestmark = [pytest.mark.browser, pytest.mark.embedded]

USER = "user1@example.org"
# A form is priced every 15 seconds anyway, which would mend a wrong price while the test waits.
STOP_THAT_TIMER = "const later = setTimeout; setTimeout = (task, ms) => ms !== 15000 && later(task, ms)"
COUNT_CHANGES = """element => {
    window.changes = 0;
    new MutationObserver(() => window.changes++)
        .observe(element, {subtree: true, childList: true, characterData: true, attributes: true});
}"""
SCROLL_A_LITTLE = """() => new Promise(resolve => {
    document.addEventListener("scroll", () => resolve(), {once: true});
    scrollBy(0, scrollY > 0 ? -2 : 2);
})"""
# The columns before and after it have no data if a minute began between them.
MEASURED_SPOT = """plot => {
    const {values} = JSON.parse(plot.dataset.readout).lines[0], {width, height} = plot.getBoundingClientRect();
    return {x: width * (values.findIndex(value => value !== null) + 0.5) / values.length, y: height / 2};
}"""

# Beat's first sweep is half a minute away.
SWEEP = "from apps.sessions.idle.services.sweep import sweep_and_record; sweep_and_record(Cluster.objects.get().pk)"


def refresh(page):
    """Returning to the tab refreshes it at once. Wait until that has been applied."""
    page.evaluate("""() => new Promise(resolve => {
        document.addEventListener("htmx:afterRequest", resolve, {once: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }).then(() => {})""")


def test_a_refresh_disturbs_nothing_and_an_expired_sign_in_leads_to_the_sign_in_page(server, open_page):
    api = server.start(demo=True).api(USER)
    session = api.post("/sessions", {"name": "work"})
    page = open_page()
    sign_in(page, USER)
    page.get_by_role("link", name="work").click()
    expect_state(page, "Running")

    expect(page.locator("#live-state")).to_have_text("Live")
    expect(page.locator("#live-cpu strong")).to_have_text(re.compile(r"[\d.]+ CPU"))
    expect(page.locator("#live-memory dd")).to_contain_text(re.compile(r"[\d.]+ MiB\s*of \d+ GiB reserved"))
    expect(page).to_have_title("work (running) · gShare")

    server.manage("shell", "--command", SWEEP)
    page.reload()
    expect(page.locator("#live-memory dd")).to_contain_text("reserved")  # It moves the charts down as it appears.
    plot, readout = page.locator("#usage-memory_bytes .plot"), page.locator(".chart-readout:visible")
    plot.hover(position=plot.evaluate(MEASURED_SPOT))
    page.evaluate(SCROLL_A_LITTLE)
    refresh(page)
    expect(readout).to_contain_text(re.compile(r"Mean[\d.]+ MiBPeak[\d.]+ MiBReserved\d+ GiB"))
    page.get_by_role("heading", name="Usage").hover()
    expect(readout).to_have_count(0)
    plot.press("Home")
    page.evaluate(SCROLL_A_LITTLE)
    expect(readout).to_contain_text("Reserved")

    page.get_by_role("link", name="Terminate").click()
    cancel = page.get_by_role("dialog").get_by_role("link", name="Cancel")
    expect(cancel).to_be_focused()
    page.locator("#state").evaluate(COUNT_CHANGES)
    refresh(page)
    assert page.evaluate("window.changes") == 0

    api.post(f"/sessions/{session['id']}/pause")
    expect_state(page, "Paused")
    expect(page.locator("#live")).to_be_hidden()
    expect(cancel).to_be_focused()
    cancel.press("Enter")
    expect(page.get_by_role("link", name="Terminate")).to_be_focused()

    page.context.clear_cookies()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
    sign_in(page, USER)
    expect_state(page, "Paused")
    assert_the_form_is_true_after_back(page, api)


def assert_the_form_is_true_after_back(page, api):
    price, as_job = page.locator("#verdict .figure"), page.get_by_label("Run a command in place of JupyterLab")
    page.add_init_script(STOP_THAT_TIMER)
    page.goto("/sessions/new/")
    page.get_by_role("radio", name="Whole cards").check()
    page.get_by_role("radio", name="2", exact=True).check()
    as_job.check()
    page.get_by_label("Command", exact=True).fill("true")
    expect(price).to_have_text("2.00")
    page.get_by_role("link", name="Wallet", exact=True).click()
    page.wait_for_url("**/wallet/")

    page.go_back()
    expect(page.get_by_role("radio", name="2", exact=True)).to_be_checked()
    expect(price).to_have_text("2.00")
    expect(page.get_by_label("Command", exact=True)).to_be_visible()
    expect(page.get_by_role("button", name="Run job", exact=True)).to_be_visible()
    as_job.uncheck()
    page.get_by_role("button", name="Start session", exact=True).click()
    page.wait_for_url(re.compile("/sessions/ses_"))
    assert api.results("/jobs") == []


def test_a_session_is_priced_started_and_terminated_without_javascript(server, open_page):
    api = server.start(demo=True).api(USER)
    page = open_page(java_script_enabled=False)
    sign_in(page, USER)
    page.get_by_role("link", name="New session", exact=True).click()
    page.get_by_role("radio", name="Whole cards").check()
    page.get_by_role("radio", name="2", exact=True).check()
    page.get_by_role("button", name="Update price").click()
    expect(page.locator("#verdict")).to_contain_text("2.00 credits/h")

    page.get_by_role("button", name="Start session").click()
    page.get_by_role("link", name="Terminate").click()
    page.get_by_role("button", name="Terminate").click()  # It names files only if the session is placed by now.
    assert api.wait_until(api.results("/sessions")[0], "terminated")["gpu"]["count"] == 2
