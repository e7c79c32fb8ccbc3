"""The gate between a real ingress controller and a real Jupyter.

The controller has to reach this machine's loopback, and serve the classes `traefik` and `nginx`, as the lab's does.
"""

import base64

import pytest
import websocket

from apps.runtimes.kubernetes import objects
from tests.end_to_end.gate import Browser, link_to, signed_in, status_of
from tests.support.cluster import cluster_under_test
from tests.support.jupyter import TIMEOUT_SECONDS, execute
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.embedded]


@pytest.fixture
def cluster():
    return cluster_under_test()


@pytest.fixture
def api(cluster, server, gate):
    server.env |= {"GSHARE_LOCAL_RUNTIME": "off", "GSHARE_DEFAULT_IMAGE": cluster.image}
    api = server.start().api()
    settings = {"session_domain": cluster.session_domain, "session_scheme": cluster.session_scheme}
    registration = {"name": "under-test", "kubeconfig": cluster.kubeconfig_path.read_text(), **settings}
    api.post("/clusters", registration | {"ingress_class": gate, "gate": gate})
    yield api
    for group in api.results("/groups"):
        cluster.client().delete(objects.NAMESPACES, group["namespace"])


@pytest.mark.parametrize("gate", ["traefik", "nginx"])
def test_only_a_fresh_link_or_its_cookie_opens_a_session(cluster, server, api, gate):
    session, other = (api.post("/sessions", {"name": name}) for name in ("work", "other"))
    neighbour, kubernetes = signed_in(api, other), cluster.client()
    namespace = api.get(f"/groups/{session['group']}")["namespace"]
    signed_in(api, session)

    link, browser = link_to(api, session), Browser()
    page = browser.open(link)
    assert (page.status_code, page.url) == (200, f"{browser.base}lab")
    with browser.kernel_socket() as socket:
        assert execute(socket, "print(6 * 7)") == "42\n"
    upload = {"type": "file", "format": "base64", "content": base64.b64encode(bytes(20_000_000)).decode()}
    assert browser.call("PUT", "api/contents/large.bin", json=upload).json()["size"] == 20_000_000

    # Jupyter's own defences against other sites stay on.
    assert browser.post(f"{browser.base}api/kernels", timeout=TIMEOUT_SECONDS).status_code == 403
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        browser.kernel_socket(origin=neighbour.base.rstrip("/"))

    used = Browser().open(link)
    assert (used.status_code, f'href="{server.url}/"' in used.text) == (401, True)
    cookies = browser.cookies.get_dict()
    assert status_of(f"{browser.base}api/status", cookies) == 200
    assert status_of(f"{neighbour.base}api", cookies) == 401
    for service in kubernetes.items(objects.SERVICES, namespace=namespace):
        assert status_of(f"http://{objects.name_of(service)}.{namespace}.svc:8888/api/status") == 403

    api.post(f"/sessions/{other['id']}/terminate")
    api.post(f"/sessions/{session['id']}/pause")
    api.wait_until(session, "paused")
    wait_for(lambda: not kubernetes.items(objects.MIDDLEWARES, namespace=namespace), what="no middleware")
    api.post(f"/sessions/{session['id']}/resume")
    assert signed_in(api, session).call("GET", "api/contents/large.bin?content=0").ok
    assert status_of(f"{browser.base}api", cookies) == 401
    assert "Traceback" not in server.output()
