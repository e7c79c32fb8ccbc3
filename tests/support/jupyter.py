"""Drive a real Jupyter server the way a notebook in a browser does."""

import json
import uuid
from contextlib import closing

import requests
import websocket

TIMEOUT_SECONDS = 60


class CodeFailed(AssertionError):
    """The code raised an exception in the kernel."""


def call(method, url, token, path, **options):
    """Make one request of the REST API. `url` is the app's base address, ending in "/"."""
    return requests.request(method, url + path, headers=_signed(token), timeout=TIMEOUT_SECONDS, **options)


def connect(url, token, path):
    """Open a websocket, as a context manager."""
    address = "ws" + url.removeprefix("http") + path
    return closing(websocket.create_connection(address, header=_signed(token), timeout=TIMEOUT_SECONDS))


def run_code(url, token, code, *, keep_kernel=False):
    """Run `code` in a new kernel and return what it printed."""
    response = call("POST", url, token, "api/kernels")
    response.raise_for_status()
    kernel = f"api/kernels/{response.json()['id']}"
    try:
        with connect(url, token, f"{kernel}/channels") as socket:
            return execute(socket, code)
    finally:
        if not keep_kernel:
            call("DELETE", url, token, kernel)


def _signed(token):
    return {"Authorization": f"token {token}"}


def execute(socket, code):
    request_id = uuid.uuid4().hex
    request = {
        "channel": "shell",
        "header": {
            "msg_id": request_id,
            "msg_type": "execute_request",
            "session": request_id,
            "version": "5.3",
        },
        "parent_header": {},
        "metadata": {},
        "content": {"code": code, "silent": False, "allow_stdin": False},
    }
    socket.send(json.dumps(request))
    printed = ""
    while True:
        message = json.loads(socket.recv())
        if message["parent_header"].get("msg_id") != request_id:
            continue
        match message["msg_type"], message["content"]:
            case "stream", {"name": "stdout", "text": text}:
                printed += text
            case "error", {"ename": name, "evalue": value}:
                raise CodeFailed(f"{name}: {value}\nPrinted before that:\n{printed}")
            case "status", {"execution_state": "idle"}:
                return printed
