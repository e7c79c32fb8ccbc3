"""A real OpenID Connect provider on loopback, and a browser's trip to it."""

import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import quote

import requests

from tests.pages.reading import visit
from tests.support.server import free_port
from tests.support.waiting import serving_until_killed

LOGIN = "/accounts/login/"
TOKEN_SECONDS = 10**9  # It keeps the real time, and the tests' clock is years ahead.


@contextmanager
def running_provider():
    url = f"http://127.0.0.1:{(port := free_port())}"
    options = ["--port", str(port), "--token-max-age", str(TOKEN_SECONDS), "--require-nonce", "true"]
    process = subprocess.Popen([sys.executable, "-m", "oidc_provider_mock", *options], stderr=subprocess.DEVNULL)
    with serving_until_killed(process, f"{url}/.well-known/openid-configuration"):
        yield Provider(url)


class Provider:
    def __init__(self, url):
        self.url = url

    def leave(self, browser, path=LOGIN):
        """Press the button on the sign-in page."""
        return browser.post("/accounts/sso/", {"next": visit(browser, path).answers.get("next", "")})

    def answer(self, address, **form):
        """Fill in the provider's page, and return where it sends the browser."""
        return requests.post(address, form, allow_redirects=False, timeout=60).headers["Location"]

    def sign_in(self, browser, subject="s-1", *, path=LOGIN, **changes):
        """A claim that is None is left out."""
        claims = {"email": "student@example.org", "email_verified": True} | changes
        claims = {name: value for name, value in claims.items() if value is not None}
        requests.put(f"{self.url}/users/{quote(subject)}", json=claims, timeout=60).raise_for_status()
        browser.cookies.clear()
        return browser.get(self.answer(self.leave(browser, path).url, sub=subject), follow=True)
