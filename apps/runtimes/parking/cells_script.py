"""Makes JupyterLab hold a cell back while its run is parked, say why, and ask for the cards.

A kernel would otherwise block in its first CUDA call, with no word to anybody. A new kernel starts, and runs no cell.

This file is sent with the pod and runs in JupyterLab's own Python: 3.8 or later, the standard library and Jupyter.
"""

from __future__ import annotations

import asyncio
import json
import socket
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

GLANCE_SECONDS = 0.25  # The helper answers in far less, unless the machine is very busy.
V1 = "v1.kernel.websocket.jupyter.org"


class Message(NamedTuple):
    raw: Any
    header: dict[str, Any]
    is_cell: bool


class Queue:
    """What one browser has sent to one kernel's shell since a cell had to wait."""

    def __init__(self, connection: Any, deliver: Callable[[Any, Any], None]) -> None:
        self.connection = connection
        self.messages: list[Message] = []
        self.task: asyncio.Future[None] | None = None
        self._deliver = deliver

    async def wait(self, helper: socket.socket) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=helper)
        first = self.messages[0]
        try:
            with suppress(OSError, ValueError):  # Without a helper, nobody would ever say when.
                while sentence := json.loads(await reader.readline()):
                    self._send("iopub", "stream", {"name": "stderr", "text": f"gShare: {sentence}\n"}, first)
        finally:
            writer.close()
        self._send("iopub", "clear_output", {"wait": False}, first)

    def release(self, messages: list[Message]) -> None:
        """Cells run although their browser has gone, as they would have from the kernel's own queue."""
        shell = self.connection.channels.get("shell")
        if is_gone := shell is None or shell.closed():
            shell = self.connection.kernel_manager.connect_shell()
            self.connection.channels = {"shell": shell}
        for message in messages:
            self._deliver(self.connection, message.raw)
        if is_gone:
            asyncio.get_running_loop().call_later(60, shell.close)

    def abort(self) -> None:
        if self.task:
            self.task.cancel()
        for cell in (each for each in self.messages if each.is_cell):
            self._send("iopub", "clear_output", {"wait": False}, cell)
            self._send("shell", "execute_reply", {"status": "aborted", "execution_count": None}, cell)
            self._send("iopub", "status", {"execution_state": "idle"}, cell)
        self.release([each for each in self.messages if not each.is_cell])

    def _send(self, channel: str, kind: str, content: dict[str, Any], parent: Message) -> None:
        session = self.connection.session
        message = session.msg(kind, content, parent=parent.header)
        with suppress(Exception):  # The browser has gone.
            if self.connection.subprotocol == V1:
                self.connection.write_message(
                    wire_format().serialize_msg_to_ws_v1(message, channel, session.pack), binary=True
                )
            else:
                self.connection.write_message(session.pack({**message, "channel": channel}).decode())


def wire_format() -> Any:
    return import_module("jupyter_server.services.kernels.connection.base")


def parse(connection: Any, raw: Any) -> Message | None:
    """None unless it is for the shell. What an extension runs silently, to list variables say, is no cell."""
    base = wire_format()
    with suppress(Exception):  # Jupyter has its own way with a broken message.
        if connection.subprotocol == V1:
            channel, parts = base.deserialize_msg_from_ws_v1(raw)
            header = json.loads(parts[0])
            content = json.loads(parts[3]) if header["msg_type"] == "execute_request" else {}
        else:
            message = base.deserialize_binary_message(raw) if isinstance(raw, bytes) else json.loads(raw)
            channel, header, content = message.get("channel") or "shell", message["header"], message["content"]
        is_cell = header["msg_type"] == "execute_request" and content["code"].strip() and not content.get("silent")
        return Message(raw, header, bool(is_cell)) if channel == "shell" else None
    return None


def ask_to_run(address: str) -> socket.socket | None:
    """None if the cell may run now. Otherwise the helper says on this connection when it may."""
    helper = socket.socket(socket.AF_UNIX)
    helper.settimeout(GLANCE_SECONDS)
    with suppress(OSError):
        helper.connect(address)
        helper.sendall(b'{"ask": "wait"}\n')
        try:
            if helper.recv(2, socket.MSG_PEEK) not in (b'""', b""):
                return helper
        except socket.timeout:  # noqa: UP041 - it is no TimeoutError before Python 3.10
            return helper
    helper.close()
    return None


def install(address: str) -> None:
    try:
        from jupyter_server.services.kernels.connection.channels import ZMQChannelsWebsocketConnection
        from jupyter_server.services.kernels.kernelmanager import ServerKernelManager
    except ImportError:
        return  # Jupyter Server 1. Its cells block until the session is resumed from gShare.
    connections: Any = ZMQChannelsWebsocketConnection
    deliver = connections.handle_incoming_message
    queues: dict[Any, Queue] = {}

    async def hold(queue: Queue, helper: socket.socket) -> None:
        await queue.wait(helper)
        queue.release(queues.pop(queue.connection).messages)

    def handle_incoming_message(connection: Any, raw: Any) -> None:
        message = parse(connection, raw)
        if message and connection in queues:
            queues[connection].messages.append(message)
        elif message and message.is_cell and (helper := ask_to_run(address)):
            queue = queues[connection] = Queue(connection, deliver)
            queue.messages.append(message)
            queue.task = asyncio.ensure_future(hold(queue, helper))
        else:
            deliver(connection, raw)

    def aborting_first(method: Any) -> Any:
        def abort_and_call(kernel: Any, *arguments: Any, **named: Any) -> Any:
            for connection in [each for each in queues if each.kernel_manager is kernel]:
                queues.pop(connection).abort()
            return method(kernel, *arguments, **named)

        return abort_and_call

    connections.handle_incoming_message = handle_incoming_message
    for name in ("interrupt_kernel", "restart_kernel", "shutdown_kernel"):
        setattr(ServerKernelManager, name, aborting_first(getattr(ServerKernelManager, name)))
