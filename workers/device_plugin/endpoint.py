"""One resource's socket, and keeping the kubelet aware of it.

A kubelet that starts deletes the plugins' sockets, and one that knows a plugin keeps a watch open on it.
So a missing socket and a missing watch are the two signs that it is time to register again.
"""

import hashlib
import logging
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from workers.device_plugin import kubelet_api
from workers.device_plugin.rpc import CallFailed, address_of
from workers.device_plugin.service import Service

logger = logging.getLogger(__name__)

_REGISTER_TIMEOUT_SECONDS = 15  # The kubelet calls back before it answers, and gives that 10 s.
_THREADS = 8  # A watch keeps one.


class Endpoint:
    def __init__(self, service: Service, kubelet_dir: Path, *, watch_due_seconds: float) -> None:
        self.resource = service.resource
        self._service = service
        self._kubelet_socket = kubelet_dir / kubelet_api.REGISTRATION_SOCKET
        # A resource's name can be longer than a socket's whole path may be.
        digest = hashlib.sha256(service.resource.encode()).hexdigest()[:12]
        self._socket = kubelet_dir / kubelet_api.PLUGIN_FOLDER / f"gshare-{digest}.sock"
        self._watch_due_seconds = watch_due_seconds
        self._watch_due_at = -math.inf
        self._server: grpc.Server | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def stay_registered(self) -> None:
        """Raises `CallFailed` while the kubelet is away."""
        with self._lock:
            if self._is_closed:
                return
            is_forgotten = not self._service.is_watched and time.monotonic() >= self._watch_due_at
            if self._server is None or not self._socket.exists():
                self._listen()
                is_forgotten = True
        if is_forgotten:
            self._register()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._stop_listening()

    def _listen(self) -> None:
        self._stop_listening()
        server = grpc.server(ThreadPoolExecutor(_THREADS), self._service.handlers())
        try:
            server.add_insecure_port(address_of(self._socket))  # It replaces one that a crash left behind.
        except RuntimeError as error:
            raise CallFailed(f"no socket can be made at {self._socket}") from error
        server.start()
        self._server = server

    def _stop_listening(self) -> None:
        if self._server:
            self._server.stop(grace=None).wait()
            self._server = None

    def _register(self) -> None:
        self._watch_due_at = -math.inf
        kubelet_api.REGISTER.call(
            self._kubelet_socket,
            timeout_seconds=_REGISTER_TIMEOUT_SECONDS,
            version=kubelet_api.VERSION,
            endpoint=self._socket.name,
            resource_name=self.resource,
            options=kubelet_api.OPTIONS,
        )
        self._watch_due_at = time.monotonic() + self._watch_due_seconds
        logger.info("Registered %s with the kubelet. NICs: %d.", self.resource, len(self._service.devices))
