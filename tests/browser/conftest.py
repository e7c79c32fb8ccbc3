from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.steps import PATIENCE_MS, QUIET_FLAGS, report_policy_violations
from tests.support import needs


@pytest.fixture
def chromium():
    """One for each test, because Django refuses to use the ORM while Playwright's event loop runs."""
    program = needs.program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def open_page(server, chromium):
    """Open gShare in a new window.

    The test fails if that window logs an error, breaks the content security policy or asks another host for anything.
    """
    problems = []

    def on_console(message):
        if message.type == "error":
            problems.append(f"{message.text} at {message.location['url']}")

    def on_request(request):
        if urlsplit(request.url).hostname != "127.0.0.1":
            problems.append(f"A request to {request.url}")

    def open_page(**options):
        context = chromium.new_context(base_url=server.url, **options)
        context.set_default_timeout(PATIENCE_MS)
        report_policy_violations(context, lambda violation: problems.append(violation))
        page = context.new_page()
        page.on("console", on_console)
        page.on("pageerror", problems.append)
        page.on("request", on_request)
        page.goto("/")
        return page

    yield open_page
    assert problems == []
    assert "Traceback" not in server.output()
