"""A real API server takes the policy, and real programs take the proxy and the bundle. Traffic stays in the pod."""

import json
from dataclasses import replace
from ipaddress import ip_network

import pytest

from apps.runtimes.egress import SessionNetwork
from apps.runtimes.kubernetes import manifests, objects
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from tests.runtimes.contract import new_job, run_job, start
from tests.runtimes.kubernetes.credentials import self_signed
from tests.support.jupyter import run_code

pytestmark = [pytest.mark.cluster, pytest.mark.embedded]

SITE = self_signed("site.test")
NETWORK = SessionNetwork(
    only_internet=True,
    allowed_ranges=(ip_network("10.0.0.0/8"), ip_network("fd12::/32")),
    blocked_ranges=(ip_network("10.244.0.0/16"),),
    http_proxy="http://me:p%24ss@127.0.0.1:3128",
    ca_bundle=SITE.certificate,
)
# A proxy that plays every site too. Each program runs as sshd starts a command: by the login shell, with no variables.
VISITS = """
import json, os, runpy, socketserver, ssl, subprocess, threading

open("/tmp/site.pem", "w").write(os.environ["SITE"])
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/tmp/site.pem")
visits = []

class Proxy(socketserver.BaseRequestHandler):
    def handle(self):
        if b"Basic bWU6cCRzcw==" not in self.request.recv(4096):  # git sends it only when asked.
            self.request.sendall(b"HTTP/1.1 407 Who\\r\\nProxy-Authenticate: Basic\\r\\nConnection: close\\r\\n\\r\\n")
            return
        self.request.sendall(b"HTTP/1.1 200 OK\\r\\n\\r\\n")
        with tls.wrap_socket(self.request, server_side=True) as site:
            visits.append(site.recv(4096).decode().split("/")[1])
            site.sendall(b"HTTP/1.1 404 Not Found\\r\\nContent-Length: 0\\r\\n\\r\\n")

threading.Thread(target=socketserver.TCPServer(("127.0.0.1", 3128), Proxy).serve_forever, daemon=True).start()
runpy.run_path("/run/gshare/relay.py")["prepare_ssh"](__import__("os").environ)
for command in [
    "curl https://site.test/curl/",
    "git ls-remote https://site.test/git/",
    "pip download --retries 0 --disable-pip-version-check --index-url https://site.test/pip/ x",
    "python3 -c \\"import requests; requests.get('https://site.test/requests/')\\"",
    "NODE_USE_ENV_PROXY=1 /opt/code-server/bin/node -e \\"require('https').get('https://site.test/node/')\\"",
]:
    shell = "/run/gshare/shell"
    subprocess.run([shell, "-c", command], env={"SHELL": shell}, capture_output=True, timeout=40)
print(json.dumps(visits))
"""


@pytest.fixture(scope="module")
def config(cluster):
    return replace(cluster.config(), network=NETWORK)


@pytest.fixture(scope="module")
def runtime(config):
    return KubernetesRuntime(config)


def test_programs_in_an_ssh_shell_go_through_the_proxy_and_trust_the_site(runtime, make_spec):
    spec = make_spec(environment={"SITE": SITE.certificate + SITE.key})

    visits = json.loads(run_code(start(runtime, spec), spec.secret, VISITS))

    assert visits == ["curl", "git", "pip", "requests", "node"]


def test_a_job_also_trusts_public_authorities_and_the_policy_follows_the_setting(runtime, config, admin, make_spec):
    spec = make_spec(job=new_job('echo "$https_proxy"; grep -c BEGIN "$SSL_CERT_FILE"'))

    def stored_policy():
        return admin.find(objects.NETWORK_POLICIES, "gshare-sessions", namespace=spec.ref.workspace.namespace)["spec"]

    _, printed = run_job(runtime, spec)

    proxy, authorities = printed.split()
    assert (proxy, int(authorities) > 50) == (NETWORK.http_proxy, True)
    assert stored_policy() == manifests.network_policy(spec.ref.workspace.namespace, config)["spec"]
    admin.overwrite(
        objects.NETWORK_POLICIES,
        manifests.network_policy(spec.ref.workspace.namespace, replace(config, network=SessionNetwork())),
    )
    assert (stored_policy()["policyTypes"], stored_policy().get("egress")) == (["Ingress"], None)
