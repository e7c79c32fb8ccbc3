"""The SSH stream over a websocket. Neither direction ever waits for the other."""

import json
import os
import select
import socket
import ssl
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar
from urllib.parse import urlsplit

from gsharectl import credentials
from gsharectl.errors import Exit, Failure

try:
    import websocket
except ImportError:
    raise Failure(Exit.THIS_COMPUTER, "SSH needs one more package: pip install websocket-client") from None

ANSWER_SECONDS = 60
CLOSE_SECONDS = 5
MAX_MESSAGE_BYTES = 256 * 1024
Frame = websocket.ABNF
T = TypeVar("T")
_POSSIBLE_CAUSES = (
    "The session may have stopped, your share or your token may have ended, or gShare or the network may have been "
    "interrupted. Connect again to find out."
)
_BROKEN = (OSError, ValueError, websocket.WebSocketException)


class Tunnel:
    def __init__(self, url: str, ticket: str) -> None:
        options: dict[str, Any] = {"suppress_origin": True, "redirect_limit": 0, "skip_utf8_validation": True}
        if credentials.is_loopback(url):
            options["http_no_proxy"] = ["*"]
        try:
            if (urlsplit(url).hostname or "").endswith(".localhost"):
                options["socket"] = _dial_loopback(url)
            self._websocket = websocket.create_connection(url, ANSWER_SECONDS, **options)
            self._websocket.send(ticket)
            greeting = json.loads(self._websocket.recv())
        except _BROKEN as error:
            # Neither the address nor the answer's headers, which may hold a secret.
            reason = f"HTTP {code}" if (code := getattr(error, "status_code", None)) else error
            if isinstance(error, json.JSONDecodeError):
                reason = "it did not answer as gShare does"
            raise Failure(Exit.UNREACHABLE, f"Cannot open a tunnel to {urlsplit(url).hostname}: {reason}.") from None
        if isinstance(greeting, dict) and "error" in greeting:
            raise Failure(Exit.REFUSED, str(greeting["error"]))
        self.host_key: object = greeting.get("host_key") if isinstance(greeting, dict) else None
        self._is_closing = False
        self._pings: SimpleQueue[bytes] = SimpleQueue()
        self._ended: SimpleQueue[BaseException | None] = SimpleQueue()

    def relay(self, source: int, sink: int) -> None:
        """Until either side ends."""
        self._websocket.sock = _SharedSocket(self._websocket.sock)  # type: ignore[arg-type,assignment]  # Duck-typed.
        self._start(lambda: self._send_from(source))
        self._start(lambda: self._receive_into(sink))
        self._start(self._answer_pings)
        if (error := self._ended.get()) is not None and not self._is_closing:
            # The library's own words for a hang-up would only repeat ours.
            is_hang_up = isinstance(error, websocket.WebSocketConnectionClosedException)
            detail = "" if is_hang_up else f" ({error})"
            raise Failure(Exit.UNREACHABLE, f"The connection to the session was lost{detail}. {_POSSIBLE_CAUSES}")

    def _start(self, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except Exception as error:  # Whatever it is, ssh must not be left waiting.
                self._ended.put(error)
            else:
                self._ended.put(None)

        threading.Thread(target=run, daemon=True).start()

    def _send_from(self, source: int) -> None:
        with suppress(*_BROKEN):  # The receiver has what the server sent before it went, and says why.
            while data := os.read(source, MAX_MESSAGE_BYTES):
                self._websocket.send_frame(_Binary(data))
            self._is_closing = True  # ssh has finished, so however the server hangs up, nothing is lost.
            self._websocket.send_close()
        threading.Event().wait(CLOSE_SECONDS)

    def _receive_into(self, sink: int) -> None:
        # Frames and not messages: for those the library answers a ping itself, and would stop reading while the
        # sender holds its lock.
        receive: Callable[[], Any] = self._websocket.recv_frame
        while (frame := receive()).opcode != Frame.OPCODE_CLOSE:
            if frame.opcode == Frame.OPCODE_PING:
                self._pings.put(frame.data)
            elif frame.opcode in (Frame.OPCODE_BINARY, Frame.OPCODE_CONT):
                rest = memoryview(frame.data)
                try:
                    while rest:
                        rest = rest[os.write(sink, rest) :]
                except BrokenPipeError:
                    return

    def _answer_pings(self) -> None:
        while True:
            payload = self._pings.get()
            with suppress(*_BROKEN):
                self._websocket.pong(payload)


def _dial_loopback(url: str) -> socket.socket:
    """Names under localhost mean this computer (RFC 6761), but many resolvers would ask DNS about them."""
    parts = urlsplit(url)
    is_secure = parts.scheme == "wss"
    connection = socket.create_connection(("localhost", parts.port or (443 if is_secure else 80)), ANSWER_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if is_secure:
        return ssl.create_default_context().wrap_socket(connection, server_hostname=parts.hostname)
    return connection


class _Binary(websocket.ABNF):
    """Masks by table, in half the time that the library takes with big integers."""

    def __init__(self, payload: bytes) -> None:
        super().__init__(fin=1, opcode=Frame.OPCODE_BINARY)
        self._payload = payload

    def format(self) -> bytes:
        key, masked, size = os.urandom(4), bytearray(self._payload), len(self._payload)
        for lane, byte in enumerate(key):
            masked[lane::4] = masked[lane::4].translate(_xor_table(byte))
        # RFC 6455, 5.2: the last frame of a binary message, masked, with its length in the shortest form.
        if size < 126:
            return struct.pack("!BB", 0x82, 0x80 | size) + key + masked
        if size < 2**16:
            return struct.pack("!BBH", 0x82, 0x80 | 126, size) + key + masked
        return struct.pack("!BBQ", 0x82, 0x80 | 127, size) + key + masked


@cache
def _xor_table(key: int) -> bytes:
    return bytes(byte ^ key for byte in range(256))


class _SharedSocket:
    """OpenSSL allows one thread at a time in a connection, so calls take turns and all waiting is done outside."""

    def __init__(self, inner: socket.socket) -> None:
        inner.setblocking(False)
        self._inner = inner
        self._lock = threading.Lock()

    def recv(self, size: int) -> bytes:
        return self._when_ready(lambda: self._inner.recv(size), is_reading=True)

    def send(self, data: bytes) -> int:
        return self._when_ready(lambda: self._inner.send(data), is_reading=False)

    def gettimeout(self) -> None:
        """ssh's own keep-alives notice a dead connection."""

    def close(self) -> None:
        """Left to the end of the process, since another thread may be using it."""

    def _when_ready(self, call: Callable[[], T], *, is_reading: bool) -> T:
        while True:
            try:
                with self._lock:
                    return call()
            except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError) as error:
                must_read = (
                    is_reading if isinstance(error, BlockingIOError) else isinstance(error, ssl.SSLWantReadError)
                )
            # Not for ever: with TLS the other thread may take in what this one is waiting for.
            select.select([self._inner] if must_read else [], [] if must_read else [self._inner], [], 1)
