"""What the lab lacks for parking: a scaled HAMi, a driver in its GPU pods, and HAMi's monitor."""

import json
import re
import ssl
import tempfile
from base64 import b64encode
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from apps.runtimes.kubernetes import objects
from tests.gpu.driver import build_stand_ins
from tests.kubelab.hami import fitting, plugin
from tests.runtimes.kubernetes.credentials import SERVER, encoded
from tests.support import lab_hami
from tests.support.cluster import cluster_under_test
from tests.support.waiting import wait_for

NAME = "stand-in-driver"
SCALE = 4
RESERVED_MIB = 300  # What the driver keeps of an empty card.


@contextmanager
def set_up(lab, nodes=("node1",)):
    """Give the cluster's `hami_monitor_url`. It changes HAMi's switches, so nothing else may use the lab meanwhile.

    A webhook mounts the stand-ins for the driver into every new GPU pod, as NVIDIA's container toolkit does the real.
    """
    admin = cluster_under_test().client()
    with ExitStack() as stack:
        folder = build_stand_ins(Path(stack.enter_context(tempfile.TemporaryDirectory())), "ANY_CARD")
        libraries = {path.name: b64encode(path.read_bytes()).decode() for path in folder.iterdir()}
        (folder / "server.pem").write_text(SERVER.certificate + SERVER.key)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "server.pem")
        webhook = stack.enter_context(_serving(lambda body: _mount(admin, libraries, json.loads(body)), tls))
        monitor = stack.enter_context(_serving(lambda _: _metrics(lab, admin)))
        stack.callback(lab.kubectl, "delete", "mutatingwebhookconfiguration", NAME, "--ignore-not-found")
        lab.kubectl("apply", "-f", "-", manifest=_configuration(f"https://127.0.0.1:{webhook}/"))
        for node in nodes:
            stack.enter_context(lab_hami.faulty(lab, node, memory_scaling=SCALE, core_scaling=SCALE))
        trial = ["create", "--dry-run=server", "-o", "json", "-f", "-"]
        wait_for(lambda: NAME in lab.kubectl(*trial, manifest=_trial_pod()), what="the webhook to be called")
        yield f"http://127.0.0.1:{monitor}/metrics"


@contextmanager
def _serving(answer, tls=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = answer(self.rfile.read(int(self.headers.get("Content-Length", 0)))).encode()
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json" if tls else "text/plain")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _configuration(url):
    webhook = {
        "name": f"{NAME}.kubelab.test",
        "clientConfig": {"url": url, "caBundle": encoded(SERVER.certificate)},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "matchConditions": [{"name": "gpu", "expression": "object.spec.schedulerName == 'hami-scheduler'"}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "NoneOnDryRun",
        "failurePolicy": "Ignore",  # Should a test be killed, and leave this behind.
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
    return {**kind, "metadata": {"name": NAME}, "webhooks": [webhook]}


def _trial_pod():
    spec = {"schedulerName": "hami-scheduler", "containers": [{"name": "trial", "image": "none"}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial", "namespace": "default"}, "spec": spec}


def _mount(admin, libraries, review):
    request = review["request"]
    if not request["dryRun"]:
        metadata = {"name": NAME, "namespace": request["namespace"]}
        files = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": libraries}
        admin.overwrite(objects.Resource("v1", "configmaps"), files)
    spec = request["object"]["spec"]
    mounts = [{"name": NAME, "mountPath": f"/usr/lib/{name}", "subPath": name} for name in libraries]
    changes = {
        "/spec/volumes": [*spec.get("volumes", []), {"name": NAME, "configMap": {"name": NAME}}],
        "/spec/containers/0/volumeMounts": [*spec["containers"][0].get("volumeMounts", []), *mounts],
    }
    patch = json.dumps([{"op": "add", "path": path, "value": value} for path, value in changes.items()])
    response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": encoded(patch)}
    return json.dumps({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})


def _metrics(lab, admin):
    """A process of the stand-in says in its name what it holds, and its cgroup names its pod."""
    nodes = [objects.name_of(node) for node in admin.items(objects.NODES)]
    cards = [lab_hami.card_uuid(lab, node, index) for node in nodes for index in range(plugin.CARDS_PER_NODE)]
    used_mib, pods = dict.fromkeys(cards, RESERVED_MIB), admin.items(objects.PODS, labels=fitting.NODE)
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if held := re.match(r"\d+ \(gpu:(\d+):\d+\) [^Z]", (process / "stat").read_text(errors="replace")):
                cgroups = (process / "cgroup").read_text()
                for pod in (each for each in pods if each["metadata"]["uid"] in cgroups):
                    used_mib[objects.annotation(pod, fitting.ALLOCATED).lstrip(";").partition(",")[0]] += int(held[1])
    return "".join(
        f'hami_host_gpu_memory_used_bytes{{device_uuid="{uuid}"}} {mib * 2**20}\n'
        f'hami_host_gpu_utilization_ratio{{device_uuid="{uuid}"}} 0\n'
        for uuid, mib in used_mib.items()
    )
