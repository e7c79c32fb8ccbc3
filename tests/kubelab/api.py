"""The cluster's API server, for the lab's own programs. They run on the system's Python, with no packages."""

import json
import ssl
from http.client import HTTPException, HTTPSConnection
from pathlib import Path


class Refused(HTTPException):
    def __init__(self, request, status):
        super().__init__(f"{request}: {status}")
        self.status = status


class Api:
    """Safe to share between threads."""

    def __init__(self, folder, address):
        self._address = address
        self._token = Path(folder, "pki/tokens.csv").read_text().split(",")[0]
        self._tls = ssl.create_default_context(cafile=Path(folder, "pki/ca.crt"))
        self._idle = []  # Kept open: a handshake for each poll would cost a tenth of a core.

    def __call__(self, path, method="GET", body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        url = path if path.startswith("/") else f"/api/v1/{path}"
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = HTTPSConnection(self._address, 6443, context=self._tls, timeout=10)
        try:
            connection.request(method, url, json.dumps(body) if body else None, headers)
            reply = connection.getresponse()
            content = reply.read()
        except (OSError, HTTPException):
            self._idle.clear()  # The server has gone, and the others with it.
            connection.close()
            raise
        self._idle.append(connection)
        if reply.status >= 400:
            raise Refused(f"{method} {path}", reply.status)
        return json.loads(content)


def find(call, path):
    try:
        return call(path)
    except Refused as error:
        if error.status != 404:
            raise
        return None


def annotations(item):
    return item["metadata"].get("annotations", {})


def pod_path(namespace, name):
    return f"namespaces/{namespace}/pods/{name}"
