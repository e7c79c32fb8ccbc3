"""Reaching a session through a gateway, as a browser does: with cookies, and never with the app's token."""

import socket
from contextlib import closing
from urllib.parse import urlsplit

import requests
import websocket
from requests.adapters import HTTPAdapter

from tests.support.jupyter import TIMEOUT_SECONDS, execute


def is_local_name(url):
    return urlsplit(url).hostname.endswith(".localhost")


class _LoopbackNames(HTTPAdapter):
    """Browsers resolve names under `localhost` themselves, and libc may not."""

    def send(self, request, **options):
        if not is_local_name(request.url):
            return super().send(request, **options)
        parts, sent = urlsplit(request.url), request.copy()
        sent.url = request.url.replace(parts.hostname, "127.0.0.1", 1)
        sent.headers.setdefault("Host", parts.netloc)
        response = super().send(sent, **options)
        response.url, response.request = request.url, request
        return response


class Browser(requests.Session):
    def __init__(self):
        super().__init__()
        self.trust_env = False
        self.mount("http://", _LoopbackNames())

    def request(self, method, url, **options):
        return super().request(method, url, **{"timeout": TIMEOUT_SECONDS} | options)

    def open(self, link, **options):
        self.base = base_of(link)
        return self.get(link, **options)

    def call(self, method, path, **options):
        return self.request(method, self.base + path, **options)

    def websocket(self, path, **options):
        """As a context manager."""
        url = self.base + path
        cookie = self.prepare_request(requests.Request("GET", url)).headers.get("Cookie")
        if is_local_name(url):
            options["socket"] = socket.create_connection(("127.0.0.1", urlsplit(url).port), TIMEOUT_SECONDS)
        address = f"ws{url.removeprefix('http')}"
        return closing(websocket.create_connection(address, cookie=cookie, timeout=TIMEOUT_SECONDS, **options))

    def kernel_socket(self, kernel=None, **options):
        """To a new kernel, unless its id is given."""
        self.kernel = kernel or self.call("POST", "api/kernels").json()["id"]
        return self.websocket(f"api/kernels/{self.kernel}/channels", **options)

    def run_code(self, code, *, keep_kernel=False):
        """Run it in a new kernel, and return what it printed."""
        try:
            with self.kernel_socket() as channels:
                return execute(channels, code)
        finally:
            if not keep_kernel:
                self.call("DELETE", f"api/kernels/{self.kernel}")


def base_of(link):
    return link.partition(".gshare/enter")[0]


def link_to(api, session, **choice):
    return api.post(f"/sessions/{session['id']}/connect", choice)["url"]


def visit(api, session, **choice):
    """A browser that has followed a link into a running session, or into one of its ports."""
    browser = Browser()
    entered = browser.open(link_to(api, session, **choice), allow_redirects=False)
    assert entered.status_code == 302, entered.text
    return browser
