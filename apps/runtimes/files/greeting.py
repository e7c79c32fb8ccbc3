"""The control plane's own way into a file server. `relay_script.py` describes the greeting."""

import hmac
import json
from contextlib import suppress
from http.client import HTTPConnection

from apps.runtimes.files.protocol import Connection
from apps.runtimes.protocol import Unavailable
from apps.runtimes.relay_script import ANSWER_BYTES


def greet(connection: Connection, credential: str, countersign: str) -> HTTPConnection:
    """It takes the connection over. The server says nothing more until it is asked, so no buffer swallows anything."""
    with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
        connection.sendall(json.dumps({"credential": credential, "port": 0}).encode() + b"\n")
        with connection.makefile("rb") as incoming:
            if hmac.compare_digest(json.loads(incoming.read(ANSWER_BYTES))["countersign"], countersign):
                http = HTTPConnection("files")
                http.sock, http.auto_open = connection, 0
                return http
    connection.close()
    raise Unavailable("The file server does not answer yet.")
