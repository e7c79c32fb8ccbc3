"""Asking a sandbox what it is doing. What answers may be a person's own program."""

import socket
import time
from pathlib import Path

from apps.runtimes.local import socket_files
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, Unavailable

MAX_ANSWER_BYTES = 64 * 1024


def ask(path: Path, question: bytes) -> bytes:
    answer, deadline = b"", time.monotonic() + REQUEST_TIMEOUT_SECONDS
    try:
        with socket.socket(socket.AF_UNIX) as connection, socket_files.short_path(path) as address:
            connection.settimeout(REQUEST_TIMEOUT_SECONDS)
            connection.connect(address)
            connection.sendall(question)
            while len(answer) < MAX_ANSWER_BYTES:
                connection.settimeout(max(deadline - time.monotonic(), 0.001))
                if not (more := connection.recv(MAX_ANSWER_BYTES)):
                    break
                answer += more
    except OSError:
        raise Unavailable("The session's apps did not answer in time.") from None
    return answer
