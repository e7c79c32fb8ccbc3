"""The extender that a real kube-scheduler named hami-scheduler asks to fit and to bind each pod that wants a card."""

import json
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Lock, Thread

from tests.kubelab.api import Api, find, pod_path
from tests.kubelab.hami import fitting, node_lock, plugin

NAME = "hami-scheduler"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
RATE_FILE = "hami-qps"
RAISED_QPS = 100  # HAMi's own default is 5.


class Throttled:
    """All of the scheduler's requests share one bucket, which holds two seconds' worth."""

    def __init__(self, call, rate_file):
        self._call, self._rate_file, self._lock, self._empty_at = call, rate_file, Lock(), 0.0

    def __call__(self, *request):
        with self._lock:
            now = time.monotonic()
            self._empty_at = due = max(self._empty_at, now - 2) + 1 / self._rate()
        time.sleep(max(0, due - now))
        return self._call(*request)

    def _rate(self):
        try:
            return float(self._rate_file.read_text())
        except (OSError, ValueError):
            return RAISED_QPS


class Extender:
    def __init__(self, api, rate_file):
        self._api = api  # For what HAMi has in its caches, and for the plugin, which has a bucket of its own.
        self._call = Throttled(api, rate_file)

    def filter(self, arguments):
        pod, failed = arguments["Pod"], {}
        fitted = self._api(f"pods?labelSelector={fitting.NODE}")["items"]
        others = [each for each in fitted if each["metadata"]["uid"] != pod["metadata"]["uid"]]
        for name in arguments["NodeNames"]:
            node = self._api(f"nodes/{name}")
            try:
                if plugin.Switches.of(node).refuses:
                    raise fitting.Unfit(fitting.UNREGISTERED)
                devices = fitting.fit(pod, node, others)
            except fitting.Unfit as objection:
                failed[name] = str(objection)
                continue
            notes = {fitting.NODE: name, fitting.ALLOCATED: devices, fitting.TO_ALLOCATE: devices}
            self._write(pod, annotations=notes | {"hami.io/vgpu-time": _unix_time()}, labels={fitting.NODE: name})
            self._record(pod, "FilteringSucceed", f"find fit node({name})")
            return {"NodeNames": [name]}
        self._record(pod, "FilteringFailed", f"no available node, {len(failed)} nodes do not meet")
        return {"FailedNodes": failed}

    def bind(self, arguments):
        holder, name = (arguments["PodNamespace"], arguments["PodName"]), arguments["Node"]
        pod = self._api(pod_path(*holder))
        binding = {"metadata": {"name": holder[1], "uid": arguments["PodUID"]}, "target": {"name": name}}
        try:
            node_lock.acquire(self._call, name, holder)
            self._write(pod, annotations={plugin.BIND_PHASE: "allocating", "hami.io/bind-time": _unix_time()})
            self._call(f"{pod_path(*holder)}/binding", "POST", binding)
        except (node_lock.Contended, OSError, HTTPException) as error:
            node_lock.release(self._call, name, holder)
            self._record(pod, "BindingFailed", str(error))
            return {"Error": str(error)}
        self._record(pod, "BindingSucceed", f"Successfully binding node [{name}] to {'/'.join(holder)}")
        _in_background(self._hurry_plugin, name)
        return {}

    def _hurry_plugin(self, name):
        """A real one is called by the kubelet, and the add-ons' loop would hold each lock for half a second."""
        node = self._api(f"nodes/{name}")
        for _ in range(20):
            time.sleep(0.04)
            if not plugin.allocate(self._api, node):
                return

    def _write(self, pod, **metadata):
        self._call(pod_path(pod["metadata"]["namespace"], pod["metadata"]["name"]), "PATCH", {"metadata": metadata})

    def _record(self, pod, reason, message):
        about = {key: pod["metadata"][key] for key in ("namespace", "name", "uid")}
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        event = {
            "metadata": {"name": f"{about['name']}.{time.time_ns():x}"},
            "involvedObject": {"kind": "Pod", "apiVersion": "v1", **about},
            "type": "Warning" if reason.endswith("Failed") else "Normal",
            "source": {"component": NAME},
            "reason": reason,
            "message": message,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        _in_background(self._call, f"namespaces/{about['namespace']}/events", "POST", event)


def renew_lease(api):
    """In place of kube-scheduler's own election, which would end it whenever a test stops the API server."""
    spec = {"holderIdentity": NAME, "leaseDurationSeconds": 15}
    spec["renewTime"] = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
    if find(api, f"{LEASES}/{NAME}"):
        api(f"{LEASES}/{NAME}", "PATCH", {"spec": spec})
    else:
        api(LEASES, "POST", {"metadata": {"name": NAME}, "spec": spec})


def _unix_time():
    return str(int(time.time()))


def _in_background(work, *arguments):
    def attempt():
        with suppress(OSError, HTTPException):
            work(*arguments)

    Thread(target=attempt, daemon=True).start()


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # Every pod of a class can be binding at once.


def main(folder, address, cluster):
    api = Api(folder, address)
    extender = Extender(api, Path(folder, RATE_FILE))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                answer = {"/filter": extender.filter, "/bind": extender.bind}[self.path](arguments)
            except (OSError, HTTPException) as error:
                answer = {"Error": str(error)}
            self.log_message("%s %s", self.path, answer)
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    Thread(target=Server((f"127.0.7.{cluster}", 9443), Handler).serve_forever, daemon=True).start()
    while True:
        with suppress(OSError, HTTPException):
            renew_lease(api)
        time.sleep(2)


if __name__ == "__main__":
    main(*sys.argv[1:])
