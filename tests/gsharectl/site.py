"""The real API on a loopback port, behind a proxy that fails on request."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from django.db import connections
from django.test import Client

LOST_ANSWER = "carry it out, and hang up"


class Site(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.faults = []
        self.canned = {}

    def fail(self, method, *faults):
        """The next requests with this method get these: LOST_ANSWER or a status."""
        self.faults += [(method, fault) for fault in faults]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        site.requests.append((self.command, self.path, body))
        fault = site.faults.pop(0)[1] if site.faults and site.faults[0][0] == self.command else None
        if isinstance(fault, int):
            self.answer(fault, b"<html>A proxy's page</html>", Location=f"{site.url}/elsewhere")
        elif canned := site.canned.get(self.path.removeprefix("/api/v1")):
            self.answer(*canned if isinstance(canned, tuple) else (200, canned))
        else:
            headers = {
                name: self.headers[name] for name in ("Authorization", "Idempotency-Key") if name in self.headers
            }
            response = Client().generic(self.command, self.path, body, "application/json", headers=headers)
            if fault != LOST_ANSWER:
                relayed = {name: value for name, value in response.items() if name == "Retry-After"}
                self.answer(response.status_code, response.content, **relayed)

    do_POST = do_PATCH = do_PUT = do_DELETE = do_GET  # noqa: N815

    def answer(self, status, content, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    """It shares the test's transaction. That is safe because the test waits while it answers."""
    connection = connections["default"]

    def serve():
        connections["default"] = connection
        site.serve_forever(poll_interval=0.005)

    with Site() as site:
        connection.inc_thread_sharing()
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield site
        finally:
            site.shutdown()
            thread.join()
            connection.dec_thread_sharing()
