"""axe-core and the content security policy on every page of the table of routes: `make check-pages`."""

import os
import re
from urllib.parse import urlencode

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.conf import settings
from django.urls import reverse

from tests.browser.steps import report_policy_violations
from tests.site.scene import ROUTES, Scene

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


def visits(scene):
    """Each page once, as the least of those who may see it. A form that answers 200 has come back with errors."""
    for route in ROUTES:
        is_for_people = route.name == "api:docs" or ":" not in route.name or route.name.startswith("admin:")
        callers = [caller for caller, status in route.expected.items() if status == "200"]
        if is_for_people and callers and route.name != "admin:logout":
            path = reverse(route.name, args=scene.arguments[route.about])
            yield callers[0], route.method, path, scene.bodies.get(route.name, {})
    yield "super", "GET", "/", {}
    yield "owner", "GET", "/nowhere", {}
    yield "owner", "GET", reverse("admin:index"), {}
    yield "anon", "POST", reverse("account_login"), {}


@pytest.fixture
def tour(live_server, transactional_db, world):
    """Made before the browser starts, since Django refuses to use the ORM after."""
    scene = Scene(world)
    scene.sign_everyone_in()
    cookies = {
        caller: {name: cookie.value for name, cookie in client.cookies.items()}
        for (caller, sends_token), client in scene.clients.items()
        if not sends_token
    }
    return cookies, [visit for visit in visits(scene) if re.search(PATHS, visit[2])]


def test_no_page_has_a_serious_fault_or_breaks_the_policy(live_server, tour, chromium):
    (cookies, pages), faults, count = tour, [], 0
    url = live_server.url.replace("localhost", "127.0.0.1")
    context = chromium.new_context(base_url=url, reduced_motion="reduce")
    report_policy_violations(context, lambda violation: faults.append(violation))
    page = context.new_page()
    for caller, method, path, body in pages:
        context.clear_cookies()
        jar = cookies[caller] | {settings.CSRF_COOKIE_NAME: CSRF_TOKEN}
        context.add_cookies([{"name": name, "value": value, "url": url} for name, value in jar.items()])
        if method == "GET" and not is_page(context.request.get(path)):
            continue
        page.emulate_media(color_scheme="light")
        assert load(page, method, url + path, body).status < 500, path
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


def is_page(response):
    """Not a download, nor a part that htmx puts into a page."""
    return response.body().lstrip().lower().startswith(b"<!doctype html")


def load(page, method, url, body):
    def as_form(route):
        headers = route.request.headers | {"content-type": "application/x-www-form-urlencoded"}
        form = urlencode(body | {"csrfmiddlewaretoken": CSRF_TOKEN}, doseq=True)
        route.continue_(method="POST", headers=headers, post_data=form)

    if method == "POST":
        page.route(url, as_form, times=1)
    return page.goto(url)
