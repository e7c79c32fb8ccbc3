"""Loopback servers on either side of the operator. Each can stop, and start again on the same port."""

import base64
import ipaddress
import json
import socket
import ssl
import threading
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.ports import free_port

CLUSTER_ID = "clu_" + "0" * 26


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.answer(self)

    def do_POST(self):
        self.do_GET()

    def reply(self, status, document=None):
        body = b"" if document is None else json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def send_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


class Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def process_request(self, request, client_address):
        self.connections.append(request)  # Not in the request's own thread, which may begin only after a stop.
        super().process_request(request, client_address)


class LoopbackServer:
    port = None
    tls = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def url(self):
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    def start(self):
        self.port = self.port or free_port()  # One that nothing else is given while this is stopped.
        server = self._server = Listener(("127.0.0.1", self.port), Handler)
        server.answer, server.connections = self.answer, []
        if self.tls:
            server.socket = self.tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in self._server.connections:
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)


class FakeControlPlane(LoopbackServer):
    def __init__(self):
        self.node_selector = ""
        self.failure = None  # A status and a body, to answer everything with.
        self.failed_requests = Counter()  # By route.
        self.reports = []
        self.hints = []

    def answer(self, request):
        route = request.path.removeprefix(f"/internal/operator/{CLUSTER_ID}/")
        if failure := self.failure:
            self.failed_requests[route] += 1
            return request.reply(*failure)
        if route == "settings":
            return request.reply(200, {"node_selector": self.node_selector})
        if route == "report":
            self.reports.append(json.loads(request.body))
        else:
            self.hints += json.loads(request.body)["run_ids"]
        return request.reply(204)


class FakeApiServer(LoopbackServer):
    """Lists and watches as Kubernetes does, with selectors of one `key=value` or `key!=value`."""

    def __init__(self, folder):
        self.token = "first-token"
        self.certificate, self.tls = _self_signed(folder)
        self.objects = {"nodes": {}, "pods": {}, "leases": {}}
        self.history = []  # Of (plural, event). An event's version is its position, from 1.
        self.oldest_version = 0
        self.watches = []  # The plural and version of each watch that was asked for.
        self.epoch = 0  # A watch ends when this changes.
        self.changed = threading.Condition()

    def kubeconfig(self):
        cluster = {"server": self.url, "certificate-authority-data": base64.b64encode(self.certificate).decode()}
        return json.dumps(
            {
                "contexts": [{"name": "fake", "context": {"cluster": "fake", "user": "fake"}}],
                "clusters": [{"name": "fake", "cluster": cluster}],
                "users": [{"name": "fake", "user": {"token": self.token}}],
            }
        )

    def put(self, plural, item):
        with self.changed:
            name = item["metadata"]["name"]
            kind = "MODIFIED" if name in self.objects[plural] else "ADDED"
            self.objects[plural][name] = self._announce(plural, kind, item)

    def delete(self, plural, item):
        with self.changed:
            self._announce(plural, "DELETED", self.objects[plural].pop(item["metadata"]["name"]))

    def bookmark(self, plural):
        with self.changed:
            self._announce(plural, "BOOKMARK", {"metadata": {}})

    def compact(self):
        with self.changed:
            self.oldest_version = len(self.history)
            self.end_watches()

    def end_watches(self):
        with self.changed:
            self.epoch += 1
            self.changed.notify_all()

    def stop(self):
        super().stop()
        self.end_watches()

    def answer(self, request):
        url = urlsplit(request.path)
        query, plural = dict(parse_qsl(url.query)), url.path.rpartition("/")[2]
        selector = query.get("labelSelector", "")
        if request.headers["Authorization"] != f"Bearer {self.token}":
            request.reply(401, _status(401, "Unauthorized", "Unauthorized"))
        elif plural == "kube-system":
            request.reply(200, {"kind": "Namespace", "metadata": {"name": plural, "uid": "the-uid"}})
        elif query.get("watch"):
            self._watch(request, plural, selector, int(query["resourceVersion"]))
        else:
            with self.changed:
                items = [item for item in self.objects[plural].values() if _matches(item, selector)]
                metadata = {"resourceVersion": str(len(self.history))}
            request.reply(200, {"kind": "List", "metadata": metadata, "items": items})

    def _announce(self, plural, kind, item):
        item = item | {"metadata": item["metadata"] | {"resourceVersion": str(len(self.history) + 1)}}
        self.history.append((plural, {"type": kind, "object": item}))
        self.changed.notify_all()
        return item

    def _watch(self, request, plural, selector, version):
        with self.changed:
            request.send_response(200)
            request.send_header("Transfer-Encoding", "chunked")
            request.end_headers()
            self.watches.append((plural, version))
            for event in self._events(plural, selector, version):
                line = json.dumps(event).encode() + b"\n"
                request.send_chunk(line[:20])  # A chunk need not end where an event does.
                request.send_chunk(line[20:])
            request.send_chunk(b"")

    def _events(self, plural, selector, version):
        if version < self.oldest_version:
            yield {"type": "ERROR", "object": _status(410, "Expired", f"too old resource version: {version}")}
            return
        epoch = self.epoch
        while epoch == self.epoch:
            for about, event in self.history[version:]:
                if about == plural and (event["type"] == "BOOKMARK" or _matches(event["object"], selector)):
                    yield event
            version = len(self.history)
            self.changed.wait()


def _matches(item, selector):
    key, _, value = selector.partition("=")
    has_value = item["metadata"].get("labels", {}).get(key.removesuffix("!")) == value
    return not selector or has_value != key.endswith("!")


def _status(code, reason, message):
    failure = {"status": "Failure", "message": message, "reason": reason, "code": code}
    return {"kind": "Status", "apiVersion": "v1", "metadata": {}, **failure}


def _self_signed(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=kubernetes")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "server.pem").write_bytes(certificate + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    return certificate, context
