from playwright.sync_api import expect

from tests.support.server import PASSWORD

QUIET_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    # Whatever a page asks for, nothing leaves this machine.
    "--host-resolver-rules=MAP *localhost 127.0.0.1, MAP *.gpu.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE_MS = 90_000  # JupyterLab is slow to start on a busy machine.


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


def open_jupyterlab(page):
    with page.context.expect_page() as new_tab:
        page.get_by_role("button", name="Open JupyterLab").click()
    return new_tab.value


def run_in_new_notebook(lab, code):
    lab.locator(".jp-LauncherCard[data-category='Notebook']").first.click()
    # A cell that is run before its kernel is there is silently dropped.
    expect(lab.get_by_role("button", name="Python 3 | Idle")).to_be_visible()
    cell = lab.locator(".jp-Notebook .cm-content").first
    cell.fill(code)
    cell.press("Shift+Enter")
    return lab.locator(".jp-OutputArea-output")


def save_notebook(lab):
    """Unsaved, it names no kernel, and the next JupyterLab would open with a dialog that asks for one."""
    lab.keyboard.press("ControlOrMeta+s")
    lab.get_by_role("dialog").get_by_role("button", name="Rename").click()
    expect(lab.locator(".jp-mod-dirty")).to_have_count(0)


def report_policy_violations(context, report):
    """In every tab of this window, whatever the content security policy blocks."""
    context.expose_function("reportViolation", report)
    context.add_init_script(
        """addEventListener("securitypolicyviolation", (event) =>
            reportViolation(`${event.effectiveDirective} blocked ${event.blockedURI} on ${event.documentURI}`))"""
    )
