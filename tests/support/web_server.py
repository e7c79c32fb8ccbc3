"""A server on loopback that answers as it is told, and remembers what it was asked."""

import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        status, body, headers = self.server.answer(self.path)
        body = body if isinstance(body, bytes) else body.encode()
        with suppress(OSError):  # The client has given up.
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def web_server(answer, *, pem=None, host="127.0.0.1", port=0):
    """`answer` turns a path into a status, a body and headers. `pem` is a file with a certificate and its key."""
    with ThreadingHTTPServer((host, port), _Handler) as server:
        if pem:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(pem)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.answer, server.requests = answer, []
        server.url = f"{'https' if pem else 'http'}://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        try:
            yield server
        finally:
            server.shutdown()
