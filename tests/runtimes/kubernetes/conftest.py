import socket

import pytest

from tests.runtimes.kubernetes.api_server import serving


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path) as server:
        yield server


@pytest.fixture
def session_domain(server, monkeypatch):
    """A wildcard domain that leads to `server`. No other name resolves, so none is looked up off this machine."""
    real_lookup = socket.getaddrinfo

    def look_up(host, *more, **options):
        if host != "127.0.0.1" and not host.endswith("gpu.test"):
            raise socket.gaierror
        return real_lookup("127.0.0.1", *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return f"*.gpu.test:{server.server_port}"
