"""Whether a run's JupyterLab has begun to answer."""

from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException


def answers(port: int, base_path: str) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=2)
    with closing(connection), suppress(OSError, HTTPException):
        connection.request("GET", f"{base_path}api")
        return connection.getresponse().status == HTTPStatus.OK
    return False
