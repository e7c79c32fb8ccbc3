"""An HTTPS server on loopback that answers as it is told, for the faults a real cluster will not stage."""

import json
import ssl
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.runtimes.kubernetes.credentials import CLIENT, SERVER, document


@dataclass(frozen=True)
class Reply:
    code: int
    body: dict | bytes = b""
    headers: dict = field(default_factory=dict)
    seconds_before_headers: float = 0
    seconds_between_bytes: float = 0


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    authorization: str | None
    has_certificate: bool


def failure(code, message="no", **details):
    return Reply(code, {"kind": "Status", "message": message, "details": details})


def listing(*items):
    return Reply(200, {"kind": "List", "items": list(items)})


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        path = urlsplit(self.path).path
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        has_certificate = bool(self.connection.getpeercert())
        self.server.requests.append(Request(self.command, path, self.headers["Authorization"], has_certificate))
        # Unless told otherwise, nothing exists and every write is accepted.
        usual = failure(404, name="any") if self.command == "GET" else Reply(201, sent)
        if self.command == "GET" and "/namespaces/" in path and path.endswith("/pods"):
            usual = listing()
        reply = self.server.replies.get(f"{self.command} {path}", usual)
        with suppress(OSError):  # The client has given up.
            self.send(reply(self.path) if callable(reply) else reply)

    do_GET = do_POST = do_PATCH = do_DELETE = answer  # noqa: N815

    def send(self, reply):
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.server.closing.wait(reply.seconds_before_headers)
        self.send_response(reply.code)
        for name, value in {"Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in [bytes([byte]) for byte in body] if reply.seconds_between_bytes else [body]:
            self.wfile.write(piece)
            self.server.closing.wait(reply.seconds_between_bytes)

    def log_message(self, *_):
        pass


class ApiServer(ThreadingHTTPServer):
    """`replies` maps "GET /path" to a `Reply`, or to a function from the path and query to one."""

    request_queue_size = 128  # Past the usual five, a connection waits seconds for its next try.

    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.replies, self.requests, self.closing = {}, [], threading.Event()

    def kubeconfig(self, *, cluster=None, user=None):
        return json.dumps(document(cluster={"server": self.url} | (cluster or {}), user=user))


@contextmanager
def serving(folder):
    pem = folder / "server.pem"
    pem.write_text(SERVER.certificate + SERVER.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    tls.load_verify_locations(cadata=CLIENT.certificate)
    tls.verify_mode = ssl.CERT_OPTIONAL
    with ApiServer(tls) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
