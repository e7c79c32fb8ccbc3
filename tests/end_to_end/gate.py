"""Reaching a session through its cluster's gate, as a browser does."""

from contextlib import closing

import requests
import websocket

from tests.support.jupyter import TIMEOUT_SECONDS
from tests.support.waiting import wait_for


class Browser(requests.Session):
    """It has cookies, and never the app's secret."""

    def open(self, link):
        self.base = base_of(link)
        return self.get(link, timeout=TIMEOUT_SECONDS)

    def call(self, method, path, **options):
        headers = {"X-XSRFToken": self.cookies["_xsrf"]}
        return self.request(method, self.base + path, headers=headers, timeout=TIMEOUT_SECONDS, **options)

    def kernel_socket(self, **options):
        kernel = self.call("POST", "api/kernels").json()["id"]
        address = f"ws{self.base.removeprefix('http')}api/kernels/{kernel}/channels"
        cookie = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        return closing(websocket.create_connection(address, cookie=cookie, timeout=TIMEOUT_SECONDS, **options))


def base_of(link):
    return link.partition("login?")[0]


def status_of(url, cookies=None):
    return requests.get(url, cookies=cookies, timeout=TIMEOUT_SECONDS).status_code


def link_to(api, session):
    api.wait_until(session, "running")
    link = api.post(f"/sessions/{session['id']}/connect")["url"]
    # The controller learns of a ready pod a moment after gShare does.
    wait_for(lambda: status_of(f"{base_of(link)}api") == 401, what="the gate to be in place")
    return link


def signed_in(api, session):
    def attempt():
        browser = Browser()
        return browser if browser.open(link_to(api, session)).ok else None

    return wait_for(attempt, what="the route to the pod")
