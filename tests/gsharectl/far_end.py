"""The server's end of a tunnel: one websocket, with no buffers and no threads of its own to hide a deadlock."""

import base64
import hashlib
import json
import socket
import ssl
import struct

from websocket import ABNF

from tests.runtimes.kubernetes.credentials import self_signed

HOST_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43
TIMEOUT_SECONDS = 60
SERVER = self_signed("ses-1.localhost")  # And 127.0.0.1.


class FarEnd:
    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(TIMEOUT_SECONDS)
        self.host, self.tls = "127.0.0.1", None
        self.connection = self.incoming = None

    @property
    def url(self):
        return f"{'wss' if self.tls else 'ws'}://{self.host}:{self.listener.getsockname()[1]}/one-time"

    def use_tls(self, folder):
        """Returns the file that a client must trust."""
        (pem := folder / "server.pem").write_text(SERVER.certificate + SERVER.key)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(pem)
        return pem

    def accept(self):
        self.connection = self.listener.accept()[0]
        self.connection.settimeout(TIMEOUT_SECONDS)
        if self.tls:
            self.connection = self.tls.wrap_socket(self.connection, server_side=True)
        self.incoming = self.connection.makefile("rb")
        lines = [line.decode().strip() for line in iter(self.incoming.readline, b"\r\n")]
        self.headers = dict(line.split(": ", 1) for line in lines[1:])

    def greet(self, **greeting):
        self.accept()
        digest = hashlib.sha1(f"{self.headers['Sec-WebSocket-Key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode())
        self.connection.sendall(
            b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: %s\r\n\r\n" % base64.b64encode(digest.digest())
        )
        self.first_message = self.receive()
        self.send(json.dumps(greeting or {"host_key": HOST_KEY}).encode(), ABNF.OPCODE_TEXT)

    def send(self, data, opcode=ABNF.OPCODE_BINARY, *, is_last=True):
        self.connection.sendall(ABNF(int(is_last), 0, 0, 0, opcode, 0, data).format())

    def receive(self, unmask=ABNF.mask):
        if not (header := self.incoming.read(2)):
            return ABNF.OPCODE_CLOSE, b""
        if (length := header[1] & 127) > 125:
            size = ">H" if length == 126 else ">Q"
            (length,) = struct.unpack(size, self.incoming.read(struct.calcsize(size)))
        return header[0] & 15, unmask(self.incoming.read(4), self.incoming.read(length))

    def close(self):
        for resource in filter(None, (self.incoming, self.connection, self.listener)):
            resource.close()
