import socket

import pytest

from apps.runtimes.kubernetes import monitor, pod_usage, routes, runtime
from tests.runtimes.kubernetes.api_server import serving


@pytest.fixture
def server(tmp_path, monkeypatch):
    # A busy machine must not pass for a server that is silent. A test of silence sets its own limit.
    monkeypatch.setattr(monitor, "_SCRAPE_SECONDS", 20)
    monkeypatch.setattr(pod_usage, "_KUBELET_SECONDS", 20)
    monkeypatch.setattr(routes, "_ANSWER_SECONDS", 20)
    monkeypatch.setattr(runtime, "_KUBELET_TIMEOUT_SECONDS", 20)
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
