"""axe-core and the content security policy on every page: `make check-pages`."""

import os
import re
from urllib.parse import urlencode

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.conf import settings
from django.urls import reverse

from tests.browser.steps import report_policy_violations
from tests.browser.tour import candidates, page_templates, templates_of
from tests.site.scene import Scene

pytestmark = [pytest.mark.soak, pytest.mark.browser, pytest.mark.embedded]

PATHS = os.environ.get("GSHARE_TEST_PATHS", ".")
CSRF_TOKEN = "a" * 32
FIND = """async (options) => {
    await Promise.all(document.getAnimations().filter((each) => each instanceof CSSTransition).map((e) => e.finished));
    const { violations } = await axe.run({ ...options, preload: false, resultTypes: ["violations"] });
    return violations.filter(({ impact }) => ["serious", "critical"].includes(impact)).flatMap(({ id, nodes }) =>
        nodes.slice(0, 10).map((node) => `${id}: ${node.html.slice(0, 150)} ${node.failureSummary}`));
}"""
COLOUR_RULES = {"runOnly": ["color-contrast", "link-in-text-block"]}  # All that a theme changes.


@pytest.fixture
def tour(live_server, transactional_db, world):
    """Made before the browser starts, since Django refuses to use the ORM after."""
    scene = Scene(world)
    scene.sign_everyone_in()
    pages, shown = [], set()
    for visit in candidates(scene):
        if re.search(PATHS, visit.path) and visit not in pages and (templates := templates_of(scene, visit)):
            pages.append(visit)
            shown |= templates
    cookies = {
        caller: {name: cookie.value for name, cookie in client.cookies.items()}
        for (caller, sends_token), client in scene.clients.items()
        if not sends_token
    }
    return cookies, pages, sorted(page_templates() - shown) if PATHS == "." else []


def test_no_page_has_a_serious_fault_or_breaks_the_policy(live_server, tour, chromium):
    (cookies, pages, left_out), count = tour, 0
    faults = [f"No visit shows {name}. Add one to tests/browser/tour.py." for name in left_out]
    url = live_server.url.replace("localhost", "127.0.0.1")
    context = chromium.new_context(base_url=url, reduced_motion="reduce")
    report_policy_violations(context, lambda violation: faults.append(violation))
    page = context.new_page()
    for visit in pages:
        method, path = visit.method, visit.path
        context.clear_cookies()
        jar = cookies[visit.caller] | {settings.CSRF_COOKIE_NAME: CSRF_TOKEN}
        context.add_cookies([{"name": name, "value": value, "url": url} for name, value in jar.items()])
        page.emulate_media(color_scheme="light")
        assert load(page, url + path, visit).status < 500, path
        if path == reverse("api:docs"):
            page.locator(".opblock-post .opblock-summary-control").first.click()
            page.locator(".responses-wrapper").wait_for()
        page.evaluate(AXE_SCRIPT)
        found = [f"light: {fault}" for fault in page.evaluate(FIND, {})]
        page.emulate_media(color_scheme="dark")
        found += [f"dark: {fault}" for fault in page.evaluate(FIND, COLOUR_RULES)]
        for fault in found:
            faults.append(" ".join(f"{method} {path}, {fault}".split()))
            print(faults[-1])
        count += 1
    print(f"{count} pages")
    assert count
    assert faults == []


def load(page, url, visit):
    def as_form(route):
        headers = route.request.headers | {"content-type": "application/x-www-form-urlencoded"}
        form = urlencode(visit.body | {"csrfmiddlewaretoken": CSRF_TOKEN}, doseq=True)
        route.continue_(method="POST", headers=headers, post_data=form)

    if visit.html:
        policy = page.request.get(reverse("account_login")).headers["content-security-policy"]
        headers = {"content-type": "text/html; charset=utf-8", "content-security-policy": policy}
        page.route(url, lambda route: route.fulfill(body=visit.html, headers=headers), times=1)
    elif visit.method == "POST":
        page.route(url, as_form, times=1)
    return page.goto(url)
