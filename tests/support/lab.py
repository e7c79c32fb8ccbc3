"""The lab itself, for tests that break things. Any other cluster is only ever used gently."""

import hashlib
import json
import os
import subprocess
import tarfile
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread

from tests.support import needs
from tests.support.server import CHECKOUT
from tests.support.waiting import wait_for

STATE = Path(os.environ.get("KUBELAB_STATE", "/var/lib/kubelab"))


class LabCluster:
    def __init__(self, number):
        if os.environ.get("GSHARE_TEST_KUBELAB") != "true":
            needs.missing("needs the lab: set GSHARE_TEST_KUBELAB=true (see docs/develop/testing.md)")
        self.number = number
        self.name = f"lab{number}"
        self.kubeconfig = STATE / f"c{number}/kubeconfig"

    def register_with(self, server):
        server.manage("register_cluster", self.name, self.kubeconfig)

    def kubectl(self, *arguments, manifest=None, check=True):
        command = ["kubectl", "--kubeconfig", self.kubeconfig, "--request-timeout=20s", *arguments]
        result = subprocess.run(command, input=manifest and json.dumps(manifest), capture_output=True, text=True)
        assert result.returncode == 0 or not check, result.stderr
        return result.stdout

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "-o", "json"))

    def pods_of(self, session):
        return self.get("pods", "-A", "-l", f"gshare.io/session={session['id']}")["items"]

    @contextmanager
    def running(self):
        """Start a control plane for just this long, unless there is one: even an idle one is costly."""
        if self.kubeconfig.exists():
            yield self
            return
        try:
            self._kubelab("up", "0")
            yield self
        finally:
            self._kubelab("down")

    @contextmanager
    def stopped(self, part):
        self._kubelab("stop", part)
        try:
            yield
        finally:
            self._kubelab("start", part)
            wait_for(self._is_whole, timeout=240, interval=1, what=f"{part} to come back")

    @contextmanager
    def slow_registry(self, image):
        """Serve a built image under another name, holding its manifest back until the event is set."""
        may_answer = Event()

        def admits(_authorization):
            may_answer.wait(timeout=25)
            return True

        with self._registry(image, admits):
            yield may_answer

    @contextmanager
    def busy_registry(self, image):
        """As `slow_registry`, but it answers 429 until then."""
        may_answer = Event()
        with self._registry(image, lambda _: may_answer.is_set(), refusal=429):
            yield may_answer

    def private_registry(self, image, *, login):
        return self._registry(
            image, lambda authorization: authorization == f"Basic {b64encode(login.encode()).decode()}"
        )

    @contextmanager
    def _registry(self, image, admits, refusal=401):
        with tarfile.open(STATE / "images" / f"{image.replace('/', '_').replace(':', '_')}.tar") as archive:
            manifest = _manifest_of(archive)

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                if self.do_HEAD():
                    self.wfile.write(manifest)  # The node has every blob already.

            def do_HEAD(self):
                if not admits(self.headers["Authorization"]):
                    self.send_response(refusal)
                    self.send_header("WWW-Authenticate", 'Basic realm="lab"')
                    self.end_headers()
                    return False
                self.send_response(200)
                self.send_header("Content-Type", json.loads(manifest)["mediaType"])
                self.send_header("Content-Length", str(len(manifest)))
                self.send_header("Docker-Content-Digest", f"sha256:{hashlib.sha256(manifest).hexdigest()}")
                self.end_headers()
                return True

        with ThreadingHTTPServer((f"10.7{self.number}.0.1", 5000), Handler) as registry:
            Thread(target=registry.serve_forever, daemon=True).start()
            try:
                yield
            finally:
                registry.shutdown()

    @contextmanager
    def small_disk(self, node, session):
        """Put an empty file system of 1 MiB in place of a paused session's workspace."""
        [claim] = self.get("pvc", "-A", "-l", f"gshare.io/session={session['id']}")["items"]
        folder = STATE / f"c{self.number}/volumes" / claim["spec"]["volumeName"]
        on_node = ["nsenter", "--mount", "--target", (STATE / f"c{self.number}/run/{node}.pid").read_text().split()[0]]
        subprocess.run([*on_node, "mount", "-n", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder], check=True)
        try:
            yield
        finally:
            subprocess.run([*on_node, "umount", "-n", "-c", "--lazy", folder], check=False)

    def _kubelab(self, *arguments):
        env = os.environ | {"KUBELAB_CLUSTER": str(self.number)}
        subprocess.run([CHECKOUT / "tests/kubelab/kubelab", *arguments], env=env, check=True)

    def _is_whole(self):
        listing = self.kubectl("get", "nodes", "-o", "json", check=False)
        nodes = json.loads(listing or "{}").get("items")
        return nodes and all(
            not node["spec"].get("taints") and node["status"]["allocatable"].get("nvidia.com/gpu") == "20"
            for node in nodes
        )


def _manifest_of(archive):
    [contents] = json.load(archive.extractfile("manifest.json"))

    def describe(name, kind):
        digest = f"sha256:{Path(name).stem}"
        return {"mediaType": f"application/vnd.docker.{kind}", "size": archive.getmember(name).size, "digest": digest}

    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
        "config": describe(contents["Config"], "container.image.v1+json"),
        "layers": [describe(name, "image.rootfs.diff.tar") for name in contents["Layers"]],
    }
    return json.dumps(manifest).encode()
